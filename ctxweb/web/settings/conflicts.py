"""Two people changed one part of the settings: what each did, and one laid over the other."""

from dataclasses import dataclass
from typing import Any

ABSENT = object()
LABELS = {
    "apiKeyEnv": "key variable",
    "baseUrl": "base URL",
    "contextWindow": "window",
    "everySteps": "steps between reminders",
    "expireIdleDays": "idle days",
    "includeSubagents": "subagents too",
    "maxTokens": "longest summary",
    "reasoningEffort": "effort",
    "retainRatio": "keep",
}
ROW_LABELS = {"tiers": "tier", "models": "route"}


@dataclass(frozen=True)
class Change:
    setting: str
    before: str
    theirs: str
    merged: str


def merge(before: Any, mine: Any, theirs: Any) -> Any:
    """Theirs, with what I changed on top. A row is taken whole, since half a route is none."""
    if mine == before:
        return theirs
    sides = (before, mine, theirs)
    if all(isinstance(side, dict) for side in sides):
        merged = {key: merge(*(side.get(key, ABSENT) for side in sides)) for key in theirs | mine}
        return {key: value for key, value in merged.items() if value is not ABSENT}
    if all(isinstance(side, list) and len(side) == len(mine) for side in sides):
        return [other if own == old else own for old, own, other in zip(*sides, strict=True)]
    return mine


def changes(before: Any, theirs: Any, merged: Any) -> list[Change]:
    sides = [flatten(side, ()) for side in (before, theirs, merged)]
    rows = {
        setting: [side.get(setting, "none") for side in sides]
        for setting in sides[0] | sides[1] | sides[2]
    }
    return [Change(setting, *row) for setting, row in rows.items() if len(set(row)) > 1]


def flatten(value: Any, path: tuple[str, ...]) -> dict[str, str]:
    if isinstance(value, list):
        row_label = ROW_LABELS.get(path[-1], "row") if path else "row"
        return flatten({f"{row_label} {at}": row for at, row in enumerate(value, 1)}, path[:-1])
    if not isinstance(value, dict):
        return {" › ".join(path): in_words(value)}
    flat: dict[str, str] = {}
    for key, inner in value.items():
        flat |= flatten(inner, (*path, LABELS.get(key) or key))
    return flat


def in_words(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value is None else str(value)
