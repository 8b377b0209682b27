"""Anthropic's `tool_addition` and `tool_removal` blocks, which change the tools midway."""

from collections.abc import Iterable
from typing import Any

from ctxweb.core.messages import Kind, Part
from ctxweb.protocols import content
from ctxweb.protocols.declarations import ToolFilter
from ctxweb.protocols.wire import Json, at, decode

TYPES = ("tool_addition", "tool_removal")
TOPIC = "tool change "


def definition_in(block: Any) -> Any:
    return at(block, "tool", "definition") if at(block, "type") in TYPES else None


def subject_of(block: Json) -> str:
    tool = definition_in(block) or block.get("tool")
    server = at(tool, "server_name") or at(tool, "mcp_server_name") or ""
    return f"{server}/{at(tool, 'name') or ''}"


def read(block: Json) -> Part:
    """A tool's latest definition holds, and so does the latest word on whether it is offered."""
    bare = {key: value for key, value in block.items() if key != content.MARKER}
    kind = "definition" if definition_in(block) else "offer"
    return content.part(Kind.RECORD, bare, name=f"{TOPIC}{kind} {subject_of(block)}")


def is_change(part: Part) -> bool:
    return part.kind is Kind.RECORD and part.name.startswith(TOPIC)


def still_holding(carried: Iterable[Part]) -> list[Json]:
    """A reference that came before the latest definition would now point at nothing."""
    blocks: list[Json] = []
    for block in (decode(part.text.encode()) for part in carried if is_change(part)):
        if definition_in(block):
            # A whole MCP server's subject is the start of its tools'.
            subject = subject_of(block)
            covers = str.startswith if subject.endswith("/") else str.__eq__
            blocks = [each for each in blocks if not covers(subject_of(each), subject)]
        blocks.append(block)
    return blocks


def is_hidden(block: Json, tools: ToolFilter) -> bool:
    if block.get("type") not in TYPES or not isinstance(tool := block.get("tool"), dict):
        return False
    named = {"name": tool["server_name"]} if tool.get("server_name") else tool.get("definition")
    return tools.hides(named if isinstance(named, dict) else tool)
