"""What a page shows when two people have changed one gate or one card of the settings."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.utils.translation import gettext as _


@dataclass(frozen=True)
class Change:
    thing: str
    before: str
    theirs: str
    mine: str
    both: str

    @property
    def clashes(self) -> bool:
        """Whether keeping both still loses what one of them did."""
        return any(side not in (self.before, self.both) for side in (self.theirs, self.mine))


def changes(*sides: Mapping[str, str]) -> list[Change]:
    """The things on which before, theirs, mine and both differ. Clashes come first."""
    things = dict.fromkeys(thing for side in sides for thing in side)
    values = {thing: [side.get(thing, _("none")) for side in sides] for thing in things}
    differing = [Change(thing, *row) for thing, row in values.items() if len(set(row)) > 1]
    return sorted(differing, key=lambda change: not change.clashes)
