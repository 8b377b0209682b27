"""What ctxweb needs of a wire protocol. An *item* is one element of a request's history."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxweb.core.messages import Message, Part, Role
from ctxweb.core.usage import Usage
from ctxweb.protocols.wire import Json, Raw, number

Fields = Mapping[str, Any]  # a request's top level; values are decoded when they are asked for
Carried = Sequence[tuple[Role, Part]]

# Tokens on top of a summary's own, since output caps include reasoning.
REASONING_BUDGETS = {
    **{"none": 0, "minimal": 2_048, "low": 4_096, "medium": 8_192},
    **{"high": 16_384, "xhigh": 24_576, "max": 24_576},
}


@dataclass
class Reply:
    """What has been read of a provider's answer so far."""

    started: bool = False  # it has content, so it can no longer be retried unseen
    complete: bool = False
    cut_off: bool = False
    calls_tool: bool = False
    text: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: Any = None


@dataclass(frozen=True)
class Question:
    """A call of ctxweb's own that stands alone."""

    host: str  # some vendors spell the same option their own way
    model: str
    system: str
    text: str
    max_tokens: int
    effort: str

    @property
    def output_cap(self) -> int:
        reasons_unasked = self.host in ("api.deepseek.com", "api.openai.com", "api.anthropic.com")
        default = REASONING_BUDGETS["medium"] if reasons_unasked else 0
        return self.max_tokens + REASONING_BUDGETS.get(self.effort, default)


def reasoning_budget(effort: Any) -> int:
    return REASONING_BUDGETS.get(str(effort), REASONING_BUDGETS["medium"]) if effort else 0


class Protocol(ABC):
    name: str
    paths: tuple[str, ...]  # the model call, then the token-counting call if there is one
    history_field: str
    system_field = ""
    cap_fields: tuple[str, ...]
    signs_thinking = False

    # Reading a request

    @abstractmethod
    def read(self, item: Json) -> Message:
        """User text comes back as typed and system text as standing; the agent sorts them."""

    def output_cap(self, fields: Fields) -> int:
        return max(number(fields.get(name)) for name in self.cap_fields)

    def hides_history(self, fields: Fields) -> bool:
        """The provider keeps the conversation, and the request holds only what is new."""
        return False

    def refusal(self, fields: Fields) -> Json | None:
        """The 400 that makes a client give up a mode in which ctxweb would see no history."""
        return None

    def asks_for_compaction(self, last_item: Raw) -> bool:
        return False

    # Rewriting it. Items are changed in place.

    @abstractmethod
    def fold(self, text: str, carried: Carried, folded: Iterable[Json]) -> list[Json]:
        """The items that stand for the head. `folded` are its first and last few."""

    def fields_after_fold(self, fields: Fields, carried: Carried) -> Json:
        """Top-level fields that must change because the head is gone."""
        return {}

    @abstractmethod
    def edit_results(self, item: Json, change: Callable[[str, str], str]) -> None:
        """`change` gets each result's call id and text."""

    @abstractmethod
    def results_to_text(self, item: Json, call_ids: Collection[str]) -> None: ...

    @abstractmethod
    def add_text(self, item: Json, text: str) -> bool:
        """Appends inside the item, if it can hold text."""

    def takes_text(self, last_step: Sequence[Json]) -> bool:
        """Whether anything but results may follow this step of the model."""
        return True

    def binds_thinking(self, fields: Fields) -> bool:
        """Whether thinking is refused once what precedes it has changed."""
        return False

    def drop_thinking(self, item: Json) -> bool:
        """Returns whether anything is left of the item."""
        return True

    def fields_after_repair(self, fields: Fields, open_turn: Json) -> Json:
        """`open_turn` is the first step of a turn that the model has not finished."""
        return {}

    # Calls of ctxweb's own

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def ask(self, question: Question) -> Json: ...

    @abstractmethod
    def ask_after_head(self, body: Json, head: int, instruction: str, max_tokens: int) -> Json:
        """A request as it was sent, cut after `head` items, so that it reads from cache."""

    # Replies

    @abstractmethod
    def absorb(self, reply: Reply, event: Json) -> None:
        """Reads one streamed event, or a whole answer."""

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}
