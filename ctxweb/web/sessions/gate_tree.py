"""The catalog as the gate dialog lists it: in groups, and with what Trim unused goes by."""

import json
from collections import Counter
from dataclasses import dataclass

from django.utils.translation import gettext

from ctxweb.core.gate import OWN_GROUPS, Channel, Row
from ctxweb.gate.rows import PLUGIN

RECALL = ("recall_search", "recall_read")  # seldom used, but every checkpoint points to them
FEWEST_STEPS = 5


@dataclass(frozen=True)
class Member:
    row: Row
    uses: int | None  # None where they cannot be counted
    steps: int  # that offered it

    @property
    def is_judged(self) -> bool:
        return self.uses is not None and self.steps >= FEWEST_STEPS

    @property
    def unused(self) -> bool:
        needed = self.row.critical or self.row.locked or self.row.name.endswith(RECALL)
        return self.is_judged and not self.uses and not needed

    @property
    def loads_deferred(self) -> bool:
        name = self.row.name.lower().replace("_", "")
        return self.row.channel is Channel.TOOL and name.startswith("toolsearch")

    @property
    def keys(self) -> str:
        return json.dumps(self.row.keys)


@dataclass(frozen=True)
class Group:
    name: str
    members: list[Member]

    @property
    def label(self) -> str:
        if self.name.endswith(PLUGIN):
            return gettext("{name} (plugin)").format(name=self.name.removesuffix(PLUGIN))
        return gettext(self.name) if self.name in OWN_GROUPS.values() else self.name

    @property
    def tokens(self) -> int:
        return sum(member.row.tokens for member in self.members)

    @property
    def uses(self) -> int | None:
        counted = [member.uses for member in self.members if member.uses is not None]
        return sum(counted) if counted else None

    @property
    def critical(self) -> bool:
        """Whether it holds a critical row, or is where one would appear later."""
        holds_one = any(member.row.critical for member in self.members)
        return holds_one or self.name == OWN_GROUPS[Channel.TOOL]


def grouped(rows: list[Row], uses: dict[str, int], steps: Counter[str]) -> list[Group]:
    def place(row: Row) -> tuple[int, bool]:
        return list(Channel).index(row.channel), row.group != OWN_GROUPS[row.channel]

    groups: dict[str, Group] = {}
    for row in sorted(rows, key=place):
        # What the provider runs itself may leave no call in the history.
        countable = row.channel is not Channel.SECTION and not row.provider_side
        member = Member(row, uses.get(row.key, 0 if countable else None), steps[row.key])
        groups.setdefault(row.group, Group(row.group, [])).members.append(member)
    return list(groups.values())
