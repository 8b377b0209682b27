"""Between a form's flat fields, named like `tiers.0.ratio`, and nested values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 5


@dataclass(frozen=True)
class Field:
    id: str
    name: str
    value: str | bool
    error: str
    focus: bool


def nest(flat: Mapping[str, Any]) -> Any:
    if "" in flat:
        return flat[""]
    groups: dict[str, dict[str, Any]] = {}
    for name, value in flat.items():
        head, _, rest = name.partition(".")
        if rest.count(".") < MAX_DEPTH:
            groups.setdefault(head, {})[rest] = value
    if groups and all(head.isdecimal() for head in groups):
        return [nest(group) for group in groups.values()]
    return {head: nest(group) for head, group in groups.items()}


@dataclass
class Binder:
    """Turns each value into a Field. Each takes its own problem out of `problems`."""

    card: str
    problems: dict[str, str]
    focus: str

    def bind(self, value: Any, name: tuple[str, ...], path: str) -> Any:
        """`path` is the value's place in the document, where a row with a name is under it."""
        if isinstance(value, list):
            return [
                self.bind(row, (*name, str(at)), f"{path}.{row.get('name', at)}")
                for at, row in enumerate(value)
            ]
        if isinstance(value, dict):
            return {
                key: self.bind(inner, (*name, key), path if key == "name" else f"{path}.{key}")
                for key, inner in value.items()
            }
        dotted = ".".join(name)
        error = self.problems.pop(path, "")
        return Field("-".join((self.card, *name)), dotted, value, error, dotted == self.focus)
