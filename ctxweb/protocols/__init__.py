"""One module a wire protocol, behind the interface in `base`."""

from ctxweb.protocols.base import Protocol
from ctxweb.protocols.chat import Chat
from ctxweb.protocols.messages import Messages
from ctxweb.protocols.responses import Responses

PROTOCOLS: dict[str, Protocol] = {each.name: each for each in (Chat(), Messages(), Responses())}


def for_path(path: str) -> Protocol | None:
    """The protocol of a model call or a token-counting call, by the end of its path."""
    path = "/" + path.strip("/")
    if "/threads/" in path:  # OpenAI's Assistants API also ends in /messages
        return None
    return next((each for each in PROTOCOLS.values() if path.endswith(each.paths)), None)
