"""A request, read: who sent it, why, and the history that it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ctxweb.agents.base import Agent, Purpose, Thread
from ctxweb.core.history import History
from ctxweb.core.messages import Message
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import Json

LONGEST_WORKSPACE = 500


@dataclass(frozen=True)
class Origin:
    """What a request says of itself outside its body."""

    provider: str
    workspace: str = ""
    session_id: str = ""
    path: str = ""  # below the provider's base URL
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sends_key: bool = False
    account: str = ""  # tells one caller's limits from another's, and holds nothing of the key
    login: bool = False  # the key is a subscription's sign-in
    source_id: str = ""  # the session that it asks to have handed over...
    allows_private: bool = False  # ...even if that is another, private provider's


@dataclass(frozen=True)
class Caller:
    agent: str
    workspace: str
    given_id: str
    thread: Thread

    @property
    def anonymous(self) -> bool:
        return not self.given_id and not self.thread.id


@dataclass(frozen=True)
class Preamble:
    """What comes before the history and is never folded: the system prompt and the tools."""

    digest: str
    system: str
    system_tokens: int
    tool_tokens: int
    has_tools: bool
    system_digest: str
    tools_digest: str  # of those that the model sees
    is_marked: bool  # for the provider's cache


@dataclass(frozen=True)
class Conversation:
    request: Request
    agent: Agent
    caller: Caller
    purpose: Purpose
    origin: Origin
    model: str
    preamble: Preamble
    lead: int  # the items at the start that belong to the preamble
    history: History

    @property
    def route(self) -> dict[str, str | bool]:
        """What a session's row needs for a summary by the conversation's own route."""
        return {
            "provider": self.provider,
            "protocol": self.protocol.name,
            "model": self.model,
            "sends_key": self.origin.sends_key,
            "account": self.origin.account,
            "login": self.origin.login,
        }

    @property
    def provider(self) -> str:
        return self.origin.provider

    @property
    def protocol(self) -> Protocol:
        return self.request.protocol

    @property
    def counts_tokens(self) -> bool:
        return bool(self.origin.path) and self.protocol.counts_tokens(self.origin.path.rstrip("/"))

    @property
    def key(self) -> tuple[str, str]:
        """The same for all requests that may be of one session."""
        caller = self.caller
        if caller.anonymous:
            return caller.workspace, self.history.root
        return caller.given_id, caller.thread.id

    def item(self, position: int) -> Json:
        """A fresh copy, free to change."""
        item: Json = self.protocol.item_at(self.request.items, self.lead + position)
        return item

    def message(self, position: int) -> Message:
        return self.agent.sorted(self.protocol.read(self.item(position)))
