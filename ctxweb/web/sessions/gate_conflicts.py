"""Two people changed one gate: what each did, and the two changes together.

A gate is stored as keys, and one tick can rewrite many: ticking one tool of a group that is off
replaces the group's key by the other members'. So it is the ticks that are merged, not the keys.
"""

from collections.abc import Sequence, Set

from django.utils.translation import gettext as _

from ctxweb.core.gate import OWN_GROUPS, Gate, Row
from ctxweb.web import conflict
from ctxweb.web.language import translated


def merge(rows: Sequence[Row], before: Gate, mine: Gate, theirs: Gate) -> Gate:
    off = both(*({row.key for row in side.hidden(rows)} for side in (before, mine, theirs)))
    opened = {key for row in rows if row.key not in off and not row.locked for key in row.keys}
    kept = Gate(frozenset(both(before.off, mine.off, theirs.off) - opened))
    return Gate(kept.off | (off - {row.key for row in kept.hidden(rows)}))


def both(before: Set[str], mine: Set[str], theirs: Set[str]) -> set[str]:
    return set((theirs | (mine - before)) - (before - mine))


def changes(rows: Sequence[Row], before: Gate, theirs: Gate, mine: Gate) -> list[conflict.Change]:
    sides = (before, theirs, mine, merge(rows, before, mine, theirs))
    others = sorted({key for side in sides for key in side.off} - {row.key for row in rows})

    def ticks(gate: Gate) -> dict[str, str]:
        is_off = {row.key: gate.hides(row) for row in rows}
        is_off |= {key: key in gate.off for key in others}
        return {in_words(key): _("off") if off else _("on") for key, off in is_off.items()}

    return conflict.changes(*map(ticks, sides))


def in_words(key: str) -> str:
    kind, _colon, name = key.partition(":")
    if kind == "group":
        group = translated(name) if name in OWN_GROUPS.values() else name
        return _("later members of {group}").format(group=group)
    return _("{kind}:{name}").format(kind=translated(kind), name=name) if name else key
