"""One module a wire protocol, behind the interface in `base`."""

from collections.abc import Mapping

from ctxweb.protocols.base import Protocol
from ctxweb.protocols.chat import Chat
from ctxweb.protocols.clouds import Bedrock, Vertex
from ctxweb.protocols.gemini import Gemini
from ctxweb.protocols.messages import Messages
from ctxweb.protocols.responses import Responses

PROTOCOLS: dict[str, Protocol] = {
    each.name: each for each in (Chat(), Messages(), Responses(), Gemini(), Vertex(), Bedrock())
}


def for_path(path: str) -> Protocol | None:
    """The protocol of a model call or a token-counting call, by the end of its path."""
    path = "/" + path.strip("/")
    return next((each for each in PROTOCOLS.values() if each.serves(path)), None)


def turned_away(path: str, headers: Mapping[str, str]) -> str:
    """Why ctxweb may not relay this call, if so."""
    return next(filter(None, (each.turns_away(path, headers) for each in PROTOCOLS.values())), "")
