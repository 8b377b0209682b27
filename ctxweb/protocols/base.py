"""What ctxweb needs of a wire protocol. An *item* is one element of a request's history."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxweb.core.messages import Message, Part, Role
from ctxweb.core.usage import Usage
from ctxweb.protocols import content, declarations, models
from ctxweb.protocols.declarations import ToolFilter
from ctxweb.protocols.wire import Json, Raw, as_text, at, decode, number, storable

Fields = Mapping[str, Any]  # a request's top level; values are decoded when they are asked for
Change = Callable[[str], str]
Carried = Sequence[tuple[Role, Part]]

# Tokens on top of a summary's own, since output caps include reasoning.
REASONING_BUDGETS = {
    **{"none": 0, "minimal": 2_048, "low": 4_096, "medium": 8_192},
    **{"high": 16_384, "xhigh": 24_576, "max": 24_576},
}
WINDOW_FIELDS = ("max_input_tokens", "context_window", "context_length", "max_model_len")
OWN_VERSION = re.compile(r"[^/]/v\d\w*(?:/openai)?$")  # .../api/paas/v4, .../v1beta/openai
STATES_USAGE = re.compile(rb'"(?:usage|timings)"\s*:\s*\{')
CACHE_MARKER = re.compile(rb'"(?:cache_control|prompt_cache_breakpoint)": ?\{([^{}]{0,200})\}')
DURATION = re.compile(rb"\b([1-9]\d{0,3})([mh])\b")


@dataclass
class Reply:
    """What has been read of a provider's answer so far."""

    started: bool = False  # it has content, so it can no longer be retried unseen
    complete: bool = False
    cut_off: bool = False
    calls_tool: bool = False
    text: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    model: str = ""  # as the provider names it, where it does
    error: Any = None
    declined_for: str = ""  # why a model gave way to a fallback model
    refusal: str = ""  # why the model, or a filter before it, declined to answer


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
        vendors = ("api.deepseek.com", "api.openai.com", "api.anthropic.com")
        default = reasoning_budget(self.host in vendors or models.reasons_unasked(self.model))
        return self.max_tokens + REASONING_BUDGETS.get(self.effort, default)


def reasoning_budget(effort: Any) -> int:
    return REASONING_BUDGETS.get(str(effort), REASONING_BUDGETS["medium"]) if effort else 0


class Protocol(ABC):
    """The methods that have a body hold what Chat, Messages and Responses share."""

    name: str
    paths: tuple[str, ...]  # the model call, then the token-counting call if there is one
    version = "/v1"  # between a base URL and the paths
    envelope = ""  # a field that may hold the whole request
    history_field: str
    system_field = ""
    cap_fields: tuple[str, ...]
    signs_thinking = False
    pairs_by_position = False  # a call may have no id, so an item cannot be read by itself
    states_usage = STATES_USAGE  # finds the events that are worth decoding for it

    # Addresses. A path has no query and no slash at its end.

    def serves(self, path: str) -> bool:
        # OpenAI's Assistants API also ends in /messages.
        return path.endswith(self.paths) and "/threads/" not in path

    def counts_tokens(self, path: str) -> bool:
        return not path.endswith(self.paths[0])

    def prefix_of(self, path: str) -> str:
        """What a caller put before the protocol's own part of a path."""
        return path.removesuffix(self.paths[0])

    def call_url(self, base_url: str, model: str) -> str:
        return f"{base_url}{self.version_after(base_url)}{self.paths[0]}"

    def version_after(self, base_url: str) -> str:
        """Nothing, where the base URL has a version of its own."""
        return "" if OWN_VERSION.search(base_url) else self.version

    def url_for_model(self, url: str, model: str) -> str:
        """A caller's URL, for a call of ctxweb's own to this model."""
        return url

    def models_path(self, host: str) -> str:
        return "/models?limit=1000" if host == "api.anthropic.com" else "/models"

    def windows_listed(self, answer: Any) -> dict[str, int | None]:
        """ChatGPT's backend has `models` with a `slug` each, where others have `data` and `id`."""
        listed = answer if isinstance(answer, list) else at(answer, "data") or at(answer, "models")
        return {
            storable(name): next(filter(None, map(number, map(entry.get, WINDOW_FIELDS))), None)
            for entry in (listed if isinstance(listed, list) else [])
            if isinstance(name := at(entry, "id") or at(entry, "slug"), str)
        }

    def turns_away(self, path: str, headers: Mapping[str, str]) -> str:
        """Why a call may not be relayed at all, whatever its path."""
        return ""

    def unpacked(self, body: bytes, path: str) -> bytes:
        """The request, where this call carries it in another encoding."""
        return body

    def packed(self, body: bytes, path: str) -> bytes:
        return body

    # Reading a request

    def model(self, fields: Fields, path: str) -> str:
        return as_text(fields.get("model") or "")

    @property
    def preamble_fields(self) -> tuple[str, ...]:
        return self.system_field, "tools"

    def system_texts(self, fields: Fields) -> list[str]:
        blocks = content.blocks_of(fields.get(self.system_field))
        return [block["text"] for block in blocks if content.is_text(block)]

    def tools_in(self, holder: Fields) -> Any:
        """The definitions in a request or an item. Each has a name, or a type in its place."""
        return holder.get("tools")

    def is_deferred(self, tool: Any) -> bool:
        """The model sees the definition only once it has asked for it."""
        return bool(at(tool, "defer_loading"))

    def speaker(self, item: Any) -> Role:
        """For the items that open a history, without reading them."""
        role = "system" if at(item, "type") == "additional_tools" else at(item, "role")
        if role in ("system", "developer"):
            return Role.SYSTEM
        return Role.USER if role == "user" else Role.ASSISTANT

    def item_at(self, items: Sequence[Raw], position: int) -> Any:
        """A fresh copy, in the form that the methods below take."""
        return decode(items[position])

    @abstractmethod
    def read(self, item: Json) -> Message:
        """User text comes back as typed and system text as standing; the agent sorts them."""

    def output_cap(self, fields: Fields) -> int:
        return max(number(fields.get(name)) for name in self.cap_fields)

    def cache_seconds(self, fields: Fields, last_items: Iterable[Raw]) -> int | None:
        """How long the request asks to be cached, by its options or its last marker."""
        options = fields.get("prompt_cache_options") or fields.get("cache_control")
        asked = as_text(at(options, "ttl") or fields.get("prompt_cache_retention") or "").encode()
        for marker in (found for raw in last_items for found in CACHE_MARKER.findall(raw)):
            asked = marker if DURATION.search(marker) else b"5m"
        found = DURATION.search(asked.replace(b"in_memory", b"10m"))
        return int(found[1]) * (60 if found[2] == b"m" else 3_600) if found else None

    def hides_history(self, fields: Fields) -> bool:
        """The provider keeps the conversation, and the request holds only what is new."""
        return False

    def compacts_on_server(self, fields: Fields) -> bool:
        """The provider then skips what its own summary covers, and counts only the rest."""
        return '"compact' in as_text(fields.get("context_management") or "")

    def refusal(self, fields: Fields) -> Json | None:
        """The 400 that makes a client give up a mode in which ctxweb would see no history."""
        return None

    def asks_for_compaction(self, fields: Fields, last_item: Raw) -> bool:
        return False

    # Rewriting it. Items are changed in place.

    @abstractmethod
    def fold(self, text: str, carried: Carried, folded: Iterable[Json]) -> list[Json]:
        """The items that stand for the head. `folded` are its first and last few."""

    def fields_after_fold(self, fields: Fields, carried: Carried) -> Json:
        """Top-level fields that must change because the head is gone."""
        return {}

    def edit_system(self, fields: Fields, change: Change) -> Json:
        """Changes each text. Returns the top-level fields that change; None for one that goes."""
        before = fields.get(self.system_field)
        if (after := content.edit_blocks(before, change)) == before:
            return {}
        return {self.system_field: None if content.is_empty(after) else after}

    def edit_texts(self, item: Json, change: Change) -> bool:
        """Changes each text by itself. Returns whether anything is left of the item."""
        if content.is_empty(item.get("content")):
            return True
        item["content"] = content.edit_blocks(item["content"], change)
        return not content.is_empty(item["content"])

    def edit_user_text(self, item: Json, change: Change) -> bool:
        """Changes all the text of a user's message as one. Returns whether it is such a message."""
        if item.get("role") != "user":
            return False
        item["content"] = content.edit_text(item.get("content"), change)
        return True

    def hide_tools(self, fields: Fields, tools: ToolFilter) -> Json:
        """The top-level fields that change; None for one that goes."""
        return declarations.changed_fields(fields, tools)

    def hide_tools_in(self, item: Json, tools: ToolFilter) -> bool:
        """Definitions and references inside the history. Returns whether the item is of use."""
        return declarations.hide_in_item(item, tools)

    @abstractmethod
    def edit_results(self, item: Json, change: Callable[[str, str], str]) -> None:
        """`change` gets each result's call id and text."""

    @abstractmethod
    def results_to_text(self, item: Json, call_ids: Collection[str]) -> None: ...

    @abstractmethod
    def add_text(self, item: Json, text: str) -> bool:
        """Appends inside the item, if it can hold text."""

    def add_line(self, item: Json, line: str) -> bool:
        """Like `add_text`, for a remark that must not read as a new word from the user."""
        return self.add_text(item, line)

    def takes_text(self, last_step: Sequence[Json]) -> bool:
        """Whether anything but results may follow this step of the model."""
        return True

    def binds_thinking(self, fields: Fields, model: str) -> bool:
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

    def needs_callers_body(self, header: str) -> bool:
        """A caller's header that is refused with a body of another make."""
        return False

    @abstractmethod
    def ask(self, question: Question) -> Json: ...

    @abstractmethod
    def ask_after_head(self, body: Json, head: int, instruction: str, max_tokens: int) -> Json:
        """A request as it was sent, cut after `head` items, so that it reads from cache."""

    # Replies

    @abstractmethod
    def absorb(self, reply: Reply, event: Json) -> None:
        """Reads one streamed event, or a whole answer."""

    @abstractmethod
    def answer_in(self, events: Sequence[Json]) -> list[Json]:
        """The items that a reply adds to the history, from its events or from its whole."""

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}
