"""Rows have no ids, and names can be changed. This tells which row of a card is which."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

Row = dict[str, Any]
Key = int | tuple[Any, ...]  # an old row's place in the list, or what a new row is named by


@dataclass(frozen=True)
class Table:
    named_by: tuple[str, ...]  # these fields only make sense together
    sorted_by: str = ""  # without it, people put the rows in order themselves

    def name_of(self, row: Row) -> tuple[Any, ...]:
        return tuple(row.get(field) for field in self.named_by)

    def keyed(self, before: list[Row], after: list[Row]) -> dict[Key, Row]:
        """The rows of `after` in order, each under the key of the row that it was made from."""
        origins: dict[int, int] = {}

        def likeness(old: int, new: int) -> int:
            return sum(before[old].get(field) == value for field, value in after[new].items())

        def pair(fits: Callable[[int, int], bool]) -> None:
            fitting = [p for p in product(range(len(before)), range(len(after))) if fits(*p)]
            for old, new in sorted(fitting, key=lambda p: (-likeness(*p), abs(p[0] - p[1]))):
                if new not in origins and old not in origins.values():
                    origins[new] = old

        def in_one_gap(old: int, new: int) -> bool:
            above_then = max((at for at in origins.values() if at < old), default=None)
            return above_then == origins.get(max((at for at in origins if at < new), default=-1))

        pair(lambda old, new: before[old] == after[new])
        if not self.sorted_by:
            pair(lambda old, new: self.name_of(before[old]) == self.name_of(after[new]))
        pair(lambda old, new: likeness(old, new) > 0 and in_one_gap(old, new))
        if not self.sorted_by:  # a route may have been replaced outright, and moved too
            pair(in_one_gap)
            pair(lambda old, new: True)

        keyed: dict[Key, Row] = {}
        for at, row in enumerate(after):
            name = self.name_of(row)
            repeats = sum(isinstance(key, tuple) and key[:-1] == name for key in keyed)
            keyed[origins.get(at, (*name, repeats))] = row
        return keyed

    def in_order(self, rows: dict[Key, Row], mine: list[Key], theirs: list[Key]) -> list[Row]:
        """In the order of the side that moved a row, with the other's new rows in their places."""
        lead, other = (mine, theirs) if is_reordered(mine) else (theirs, mine)
        order = [key for key in lead if key in rows]
        at = len(order)
        for key in reversed([key for key in other if key in rows]):
            if key in order:
                at = order.index(key)
            else:
                order.insert(at, key)
        if self.sorted_by:  # old rows never pass each other: that is for the rules to refuse
            by_value = sorted(order, key=lambda key: rows[key][self.sorted_by])
            order = order if is_reordered(by_value) else by_value
        return [rows[key] for key in order]


def old_ones(keys: Iterable[Key]) -> list[int]:
    return [key for key in keys if isinstance(key, int)]


def is_reordered(keys: Iterable[Key]) -> bool:
    places = old_ones(keys)
    return places != sorted(places)


def renames(before: dict[str, Any], after: dict[str, Any]) -> dict[str, str]:
    """The old name of each provider or model that has a new one.

    A provider is known by its address alone, so that no key or price passes to another.
    """
    found: dict[str, str] = {}
    gone = [name for name in before if name not in after]
    pairs = list(product(gone, [name for name in after if name not in before]))
    for old, new in sorted(pairs, key=lambda pair: before[pair[0]] != after[pair[1]]):
        fields = ["baseUrl"] if "baseUrl" in before[old] else before[old]
        is_same = any(before[old][field] == after[new].get(field) for field in fields)
        if is_same and new not in found and old not in found.values():
            found[new] = old
    return found


TABLES = {"tiers": Table(("ratio",), sorted_by="ratio"), "models": Table(("provider", "model"))}
