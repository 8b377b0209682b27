"""The gate: what a request offers the model, and which of it a session has switched off."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

Selections = Mapping[str, bool]  # by a row's key or by "group:NAME"; false is off


class Channel(StrEnum):
    TOOL = "tool"
    SKILL = "skill"
    SECTION = "section"


# For what belongs to no server, namespace or plugin.
OWN_GROUPS = {
    Channel.TOOL: "Built-in tools",
    Channel.SKILL: "Skills",
    Channel.SECTION: "System prompt",
}


class Row(Struct, frozen=True):
    channel: Channel
    name: str
    group: str
    characters: int
    tokens: int
    critical: bool = False  # switching it off needs a confirmation
    locked: bool = False  # it cannot be named reliably, so it is always on
    mcp: bool = False
    namespace: str = ""  # of a tool. Until it is loaded, the namespace has a row of its own.
    note: str = ""  # why it is locked, or how the agent can still reach it when it is off
    deferred: bool = False  # the model gets its definition only by searching for it
    provider_side: bool = False  # the provider defines it, and the request gives only its type
    # Other names of its group, which hide it too. The first tells a server from a plugin.
    other_groups: tuple[str, ...] = ()

    @property
    def instructs(self) -> bool:
        """Whether it is what an MCP server says about its tools."""
        return self.channel is Channel.SECTION and self.group not in OWN_GROUPS.values()

    @property
    def key(self) -> str:
        return f"{self.channel}:{self.name}"

    @property
    def keys(self) -> tuple[str, ...]:
        """Each of these hides it."""
        namespace = f"tool:{self.namespace}" if self.namespace else self.key
        return self.key, namespace, *(f"group:{name}" for name in (self.group, *self.other_groups))


@dataclass(frozen=True)
class Gate:
    off: frozenset[str] = frozenset()

    @classmethod
    def of(cls, selections: Selections) -> "Gate":
        return cls(frozenset(key for key, on in selections.items() if not on))

    def __bool__(self) -> bool:
        return bool(self.off)

    @property
    def selections(self) -> dict[str, bool]:
        return dict.fromkeys(sorted(self.off), False)

    def hides(self, row: Row) -> bool:
        return not row.locked and not self.off.isdisjoint(row.keys)

    def hidden(self, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if self.hides(row)]
