"""A row for each tool definition, and what is left of the definitions under a gate."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ctxweb.core.gate import Gate, Row
from ctxweb.core.phrases import phrase
from ctxweb.gate import listings, rows, skill_tool
from ctxweb.gate.rows import Piece
from ctxweb.protocols import content
from ctxweb.protocols.declarations import ToolFilter, definitions
from ctxweb.protocols.wire import Json, as_text, at, storable

PLAIN_NAMESPACE = "functions"  # its members are called by their bare names
SCRIPT_TOOL = re.compile(r"^(?:### `([\w.-]++)`|## [^\n]*+)\r?$", re.MULTILINE)
NAMELESS = phrase("It has no name.")


def name_of(tool: Json, namespace: str = "") -> str:
    """Of a definition, a `tool_choice` or a reference. A provider's own tool has only a type."""
    named = tool.get("function") or tool.get("custom") or tool
    keys = ("name", "tool_name", "server_label", "mcp_server_name", "type")
    name = storable(as_text(next(filter(None, (at(named, key) for key in keys)), "")))
    namespace = as_text(tool.get("namespace") or namespace)
    return f"{namespace}__{name}" if namespace not in ("", PLAIN_NAMESPACE) else name


def row_of(tool: Json, namespace: str = "") -> Row:
    own = {key: value for key, value in tool.items() if key != content.MARKER}
    if listed := described_in(tool):
        own["description"] = rows.without(tool["description"], listed)
    namespace = "" if namespace == PLAIN_NAMESPACE else namespace
    row = rows.tool(name_of(tool, namespace), as_text(own), namespace)
    if tool.get("type") not in (None, "function", "custom"):
        row = replace(row, provider_side=True)
    if tool.get("defer_loading"):  # the provider keeps it out of the prompt
        row = replace(row, deferred=True, characters=0, tokens=0)
    return row if row.name else replace(row, name="Unnamed tool", locked=True, note=NAMELESS)


def described_in(tool: Json) -> list[Piece]:
    """In code mode, the other tools are sections of one tool's description."""
    text = tool.get("description")
    if tool.get("type") != "custom" or not isinstance(text, str) or "const tools" not in text:
        return []
    note = listings.SCRIPTED
    return [
        Piece(rows.tool(name, text[start:end], name.rpartition("__")[0], note), start, end)
        for name, start, end in listings.entries(SCRIPT_TOOL, text, (0, len(text)))
        if name
    ]


def rows_of(tools: Any, namespace: str = "") -> Iterator[Row]:
    for tool in definitions(tools):
        if tool.get("type") == "namespace":
            yield from rows_of(tool.get("tools"), name_of(tool))
        else:
            yield row_of(tool, namespace)
            yield from (piece.row for piece in described_in(tool))
            yield from skill_tool.named_in(tool)


def kept(tools: Any, gate: Gate, namespace: str = "") -> Any:
    def left_of(tool: Json) -> Json | None:
        if tool.get("type") == "namespace":
            members = kept(tool.get("tools"), gate, name_of(tool))
            return tool | {"tools": members} if members or not tool.get("tools") else None
        if gate.hides(row_of(tool, namespace)):
            return None
        hidden = [piece for piece in described_in(tool) if gate.hides(piece.row)]
        description = {"description": rows.without(tool["description"], hidden)} if hidden else {}
        return skill_tool.unnamed(tool | description, gate)

    given = definitions(tools)
    return content.keeping_markers(given, list(map(left_of, given))) if given else tools


def hides(gate: Gate, reference: Json) -> bool:
    return gate.hides(row_of(reference, as_text(reference.get("namespace") or "")))


def filter_of(gate: Gate) -> ToolFilter:
    return ToolFilter(lambda tools: kept(tools, gate), lambda reference: hides(gate, reference))
