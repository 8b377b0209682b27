"""The two ways in which a call ends without the provider's answer."""

from ctxweb.core.errors import Refused
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.wire import Json


class ClientLeft(Exception):
    pass


class Refusal(Refused):
    """An answer that ctxweb gives in the provider's place."""

    def __init__(self, status: int, reason: str, body: Json | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = [(b"retry-after", b"2")] if status == 503 else []
        self._body = body

    def body(self, protocol: Protocol | None) -> Json:
        """In the caller's own protocol, so that its client shows the reason."""
        return self._body or (protocol or PROTOCOLS["chat"]).error(self.status, f"ctxweb: {self}")
