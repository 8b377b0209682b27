"""Some agents list their skills in the definition of the tool that loads them."""

import re
from typing import Any

from ctxweb.core.gate import Gate, Row
from ctxweb.gate import rows
from ctxweb.gate.skills import SKILL_TOOLS
from ctxweb.protocols.wire import Json, at

NAMES_IN_DESCRIPTION = re.compile(
    r"(?<=Available skills: )[^\n]+(?=\.\s*\Z)|(?<=\(Available: )[^)]+"
)


def named_in(tool: Json) -> list[Row]:
    own = tool.get("function") or tool
    if str(at(own, "name")).lower() not in SKILL_TOOLS:
        return []
    found = NAMES_IN_DESCRIPTION.search(str(own.get("description")))
    names = found[0].split(", ") if found else []
    return [rows.skill(name.strip("'"), name) for name in names]


def unnamed(tool: Json, gate: Gate) -> Json:
    """Without the names of hidden skills, in its description and among its choices."""
    if not (hidden := {row.name for row in gate.hidden(named_in(tool))}):
        return tool

    def names_left(found: re.Match[str]) -> str:
        return ", ".join(n for n in found[0].split(", ") if n.strip("'") not in hidden) or "none"

    def without(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            members = {name: without(name, member) for name, member in value.items()}
            return {name: each for name, each in members.items() if (name, each) != ("enum", [])}
        if key == "enum" and isinstance(value, list):
            return [name for name in value if str(name) not in hidden]
        is_description = key == "description" and isinstance(value, str)
        return NAMES_IN_DESCRIPTION.sub(names_left, value) if is_description else value

    left: Json = without("", tool)
    return left
