"""Two people changed one part of the settings: what each did, and the two changes together."""

from typing import Any, get_args

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ctxweb.core.config import LawName
from ctxweb.core.config_file import row_name
from ctxweb.web import conflict
from ctxweb.web.language import translated
from ctxweb.web.settings import rows

ABSENT = object()
NEW_NAME = " name"  # no provider, model or setting is called so
LABELS = {
    NEW_NAME: gettext_lazy("new name"),
    "apiKeyEnv": gettext_lazy("key variable"),
    "baseUrl": gettext_lazy("base URL"),
    "byPrice": gettext_lazy("by price"),
    "cacheRead": gettext_lazy("cache read"),
    "cacheSeconds": gettext_lazy("cache lifetime"),
    "cacheWrite": gettext_lazy("cache write"),
    "contextWindow": gettext_lazy("window"),
    "enabled": gettext_lazy("enabled"),
    "everySteps": gettext_lazy("steps between reminders"),
    "expireIdleDays": gettext_lazy("idle days"),
    "includeSubagents": gettext_lazy("subagents too"),
    "input": gettext_lazy("input"),
    "law": gettext_lazy("law"),
    "local": gettext_lazy("local"),
    "maxTokens": gettext_lazy("longest summary"),
    "model": gettext_lazy("model"),
    "models": gettext_lazy("models"),
    "output": gettext_lazy("output"),
    "price": gettext_lazy("price"),
    "private": gettext_lazy("private"),
    "protocol": gettext_lazy("protocol"),
    "provider": gettext_lazy("provider"),
    "ratio": gettext_lazy("ratio"),
    "reasoningEffort": gettext_lazy("effort"),
    "retainRatio": gettext_lazy("keep"),
    "summaries": gettext_lazy("summaries"),
}


def merge(before: Any, mine: Any, theirs: Any) -> Any:
    """Each side's changes, field by field and row by row. Where both changed one, mine wins."""
    mine, theirs = under_old_names(before, mine, theirs), under_old_names(before, theirs, mine)
    return under_new_names(merge_values(before, mine, theirs))


def under_old_names(before: Any, side: Any, other: Any) -> Any:
    """Each renamed provider or model is back under its old name, with the new one as a field."""
    if not all(isinstance(each, dict) for each in (before, side, other)):
        return side
    is_named = all(isinstance(value, dict) for value in (*before.values(), *side.values()))
    own, others = (rows.renames(before, each) if is_named else {} for each in (side, other))
    now_called = {old: new for new, old in others.items()}
    found = {}
    for name, value in side.items():
        old = own.get(name, name)
        if name in other and others.get(name) != old:  # the other has given the name to another
            old = name
        value = under_old_names(before.get(old), value, other.get(now_called.get(old, old)))
        found[old] = value if old == name else value | {NEW_NAME: name}
    return found


def under_new_names(merged: Any) -> Any:
    if not isinstance(merged, dict):
        return merged
    return {
        value.get(NEW_NAME, key) if isinstance(value, dict) else key: under_new_names(value)
        for key, value in merged.items()
        if key != NEW_NAME
    }


def merge_values(before: Any, mine: Any, theirs: Any, *, name: object = "") -> Any:
    if before in (mine, theirs):
        return theirs if mine == before else mine
    if all(isinstance(side, list) for side in (before, mine, theirs)):
        return merge_rows(rows.TABLES[str(name)], before, mine, theirs)
    if isinstance(mine, dict) and isinstance(theirs, dict):
        old = before if isinstance(before, dict) else {}
        merged = {
            key: merge_values(*(side.get(key, ABSENT) for side in (old, mine, theirs)), name=key)
            for key in theirs | mine
        }
        return {key: value for key, value in merged.items() if value is not ABSENT}
    return mine


def merge_rows(table: rows.Table, *sides: list[rows.Row]) -> list[rows.Row]:
    before, mine, theirs = (table.keyed(sides[0], side) for side in sides)
    merged = merge_values(before, mine, theirs)
    for key, row in before.items():
        names = [table.name_of(side[key]) for side in (mine, theirs) if key in side]
        if not (new := [name for name in names if name != table.name_of(row)]):
            continue
        if key in merged:
            merged[key] = merged[key] | dict(zip(table.named_by, new[0], strict=True))
        elif not table.sorted_by:  # I removed the route that they replaced, so theirs is a new one
            merged[key] = theirs[key]
    listed = table.in_order(merged, list(mine), list(theirs))
    # Both may have come by one row, in different ways.
    most = [max(side.count(row) for side in sides) or 1 for row in listed]
    return [row for at, row in enumerate(listed) if listed[:at].count(row) < most[at]]


def changes(before: Any, theirs: Any, mine: Any) -> list[conflict.Change]:
    mine, theirs = under_old_names(before, mine, theirs), under_old_names(before, theirs, mine)
    sides = (before, theirs, mine, merge_values(before, mine, theirs))
    return conflict.changes(*(flatten(labelled(before, side), ()) for side in sides))


def labelled(before: dict[str, Any], side: dict[str, Any]) -> dict[str, Any]:
    """The part with each row under the name that its card gave it before the changes."""
    part = {name: value for name, value in side.items() if not isinstance(value, list)}
    for name, table in rows.TABLES.items():
        if not isinstance(side.get(name), list):
            continue
        keyed = table.keyed(before.get(name, []), side[name])
        for key, row in keyed.items():
            if isinstance(key, int):
                part[translated(row_name(name, key))] = row
            else:
                sentence = _("new tier {name}") if table.sorted_by else _("new route {name}")
                added = sentence.format(name="/".join(map(str, key[:-1])))
                rest = (value for field, value in row.items() if field not in table.named_by)
                part[f"{added} ({key[-1] + 1})" if key[-1] else added] = ", ".join(
                    map(in_words, rest)
                )
        if not table.sorted_by:
            moved = ", ".join(translated(row_name(name, at)) for at in rows.old_ones(keyed))
            part[_("order of the chain")] = moved if rows.is_reordered(keyed) else _("unchanged")
    return part


def flatten(value: Any, path: tuple[str, ...]) -> dict[str, str]:
    if not isinstance(value, dict):
        return {" › ".join(path): in_words(value)}
    flat: dict[str, str] = {}
    for key, inner in value.items():
        is_a_name = isinstance(inner, dict) and key not in ("models", "price")
        flat |= flatten(inner, (*path, key if is_a_name else str(LABELS.get(key, key))))
    return flat


def in_words(value: object) -> str:
    if isinstance(value, bool):
        return _("on") if value else _("off")
    if value in get_args(LawName):
        return translated(str(value))
    return _("none") if value is None else str(value)


def label_of(path: str) -> str:
    key = path.rpartition(".")[2]
    return str(LABELS.get(key, key))
