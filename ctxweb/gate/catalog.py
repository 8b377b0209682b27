"""All that a request offers the model, one row a thing, and which of it a call uses."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ctxweb.core.gate import Channel, Row
from ctxweb.core.messages import SERVER_SIDE, Part
from ctxweb.core.phrases import phrase
from ctxweb.gate import skills

REFUSED = phrase("Loading it is refused, by name or as a file. You can still invoke it yourself.")
CALLED_BY_SCRIPT = re.compile(r"\btools\.(\w+)\(")
INVOKED = re.compile(r"(?:\A\s*+/(?:skill:)?|(?<!\S)\$|<skill name=\")([\w.:-]{0,99}\w)")


def merged(found: Iterable[Row]) -> list[Row]:
    """A deferred tool is both a name in a list and, once it is loaded, a definition."""
    by_key: dict[str, Row] = {}
    for row in found:
        first = by_key.setdefault(row.key, replace(row, characters=0, tokens=0))
        by_key[row.key] = replace(
            first, characters=first.characters + row.characters, tokens=first.tokens + row.tokens
        )
    return [
        replace(row, note=row.note or REFUSED) if row.channel is Channel.SKILL else row
        for row in told_apart(list(by_key.values()))
    ]


def told_apart(rows: list[Row]) -> Iterator[Row]:
    """Where a name would hide two groups, such as a server and a plugin, each has a longer one."""
    grouped = [row for row in rows if row.other_groups]
    names = {(n, row.other_groups[0]) for row in grouped for n in (row.group, *row.other_groups)}
    kinds = Counter(group for group, _ in names)
    for row in rows:
        if row.other_groups and kinds[row.group] > 1:
            longer, *others = row.other_groups
            yield replace(row, group=longer, other_groups=(row.group, *others))
        else:
            yield row


def used_by(call: Part, rows: Iterable[Row]) -> list[str]:
    """The keys of the tools and skills that a call uses, by name, from a script or as a file."""
    name = call.name.removeprefix(SERVER_SIDE)
    tools = {name, name.removesuffix("_call"), *CALLED_BY_SCRIPT.findall(call.text)}
    tools |= {tool.rpartition("__")[0] for tool in tools}
    loaded = {skills.loaded_by(call)}
    loaded.update(skills.SKILL_FILE.findall(call.text) if "SKILL.md" in call.text else ())
    return [
        row.key
        for row in rows
        if (row.channel is Channel.TOOL and row.name in tools)
        or (
            row.channel is Channel.SKILL and {row.name, row.name.rpartition(":")[2]} & loaded - {""}
        )
    ]


def invoked_by(typed: Part, rows: Iterable[Row]) -> list[str]:
    """The keys of the skills that the person called up, as `/deploy` or `$deploy`."""
    names = set(INVOKED.findall(typed.text))
    skill_rows = (row for row in rows if row.channel is Channel.SKILL)
    return [row.key for row in skill_rows if names & {row.name, row.name.rpartition(":")[2]}]
