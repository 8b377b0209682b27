"""An agent that pages through a made-up ledger. Nothing of the user's is sent."""

import secrets
from dataclasses import dataclass, field

import httpx

from ctxweb.core.errors import Refused
from ctxweb.core.messages import Kind
from ctxweb.core.usage import Usage
from ctxweb.protocols import errors
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.dialects import Dialect
from ctxweb.protocols.replies import ReplyReader
from ctxweb.protocols.wire import Json, Unreadable, decode

SPARE_TOOL = "ring_bell"
PAGE = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
TOOLS: list[Json] = [
    {"name": "turn_page", "description": "Returns one page of the ledger.", "parameters": PAGE},
    {"name": SPARE_TOOL, "description": "Tells the clerk of a torn page.", "parameters": PAGE},
]
SYSTEM = (
    "You audit a harbour's ledger. Get its pages with turn_page, one call at a time, and say "
    "little between the calls."
)
TASK = "Go through the ledger from page 1 on, and note the heaviest load on each page."
CARGO = ("salt", "timber", "wool", "slate", "barley", "copper", "tar")
TOKENS_A_ROW = 14


class ProviderRefused(Refused):
    """With the provider's own words."""


def page(number: int, tokens: int) -> str:
    rows = (
        f"The morning barge brought {(7 * number + 31 * row) % 89 + 10} tons of "
        f"{CARGO[(number + row) % len(CARGO)]} to the north quay."
        for row in range(tokens // TOKENS_A_ROW)
    )
    return "\n".join([f"Page {number}", *rows, f"The ledger goes on with page {number + 1}."])


@dataclass
class Agent:
    gateway: httpx.Client
    url: str
    protocol: Protocol
    dialect: Dialect
    key: str = field(repr=False)
    history: list[Json] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    sent: set[Kind] = field(default_factory=set)  # the kinds of part in accepted requests
    last_step: list[Json] = field(default_factory=list)
    # No earlier run's cache may answer for this one.
    system: str = field(default_factory=lambda: f"Audit {secrets.token_hex(4)}. {SYSTEM}")

    def begin(self) -> Usage:
        self.history = [self.dialect.user(TASK)]
        return self.send()

    def go_on(self, tokens: int) -> Usage:
        """Gives the model the next page: as its call's result, or else as a message."""
        text = page(len(self.usages), tokens)
        answers = self.dialect.results(self.last_step, text) or [self.dialect.user(text)]
        self.history += [*self.last_step, *answers]
        return self.send()

    def send(self) -> Usage:
        response = self.gateway.post(
            self.url,
            headers=self.protocol.key_headers(self.key) | self.dialect.headers,
            json=self.dialect.request(self.system, TOOLS, self.history),
        )
        reader = ReplyReader(self.protocol, response.status_code)
        reader.feed(response.content)
        reply = reader.finish()
        if problem := reply.error or reply.refusal:
            raise ProviderRefused(
                f"HTTP {response.status_code}: {errors.message_of(problem, [self.key])}"
            )
        try:
            answer = decode(response.content)
            self.last_step = self.dialect.step(answer) if isinstance(answer, dict) else []
            self.sent |= {p.kind for item in self.history for p in self.protocol.read(item).parts}
        except Unreadable:
            self.last_step = []
        if not self.last_step:
            raise ProviderRefused(
                f"its answer is empty, or not in the {self.protocol.name} protocol"
            )
        self.usages.append(reply.usage)
        return reply.usage
