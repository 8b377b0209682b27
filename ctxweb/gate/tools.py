"""Tool definitions in any protocol's shape, and whatever in a request refers to them."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ctxweb.core.gate import Gate, Row
from ctxweb.gate import listings, rows, texts
from ctxweb.gate.rows import Piece
from ctxweb.protocols.base import Fields
from ctxweb.protocols.wire import Json, as_text, at, storable

PLAIN_NAMESPACE = "functions"  # its members are called by their bare names
SCRIPT_TOOL = re.compile(r"^(?:### `([\w.-]++)`|## [^\n]*+)\r?$", re.MULTILINE)
SCRIPTED = "Code mode: its description is hidden, but a script can still call it."
NAMELESS = "It has no name."
NONE_LOADED = "No tool was loaded: it is switched off for this session."


def definitions(tools: Any) -> list[Json]:
    return tools if isinstance(tools, list) and all(isinstance(t, dict) for t in tools) else []


def name_of(tool: Json, namespace: str = "") -> str:
    """Of a definition, a `tool_choice` or a reference. A provider's own tool has only a type."""
    named = tool.get("function") or tool.get("custom") or tool
    keys = ("name", "tool_name", "server_label", "mcp_server_name", "type")
    name = storable(as_text(next(filter(None, (at(named, key) for key in keys)), "")))
    namespace = as_text(tool.get("namespace") or namespace)
    return f"{namespace}__{name}" if namespace not in ("", PLAIN_NAMESPACE) else name


def row_of(tool: Json, namespace: str = "") -> Row:
    own = {key: value for key, value in tool.items() if key != texts.MARKER}
    if listed := described_in(tool):
        own["description"] = rows.without(tool["description"], listed)
    namespace = "" if namespace == PLAIN_NAMESPACE else namespace
    row = rows.tool(name_of(tool, namespace), as_text(own), namespace)
    return row if row.name else replace(row, name="Unnamed tool", locked=True, note=NAMELESS)


def described_in(tool: Json) -> list[Piece]:
    """In code mode, the other tools are sections of one tool's description."""
    text = tool.get("description")
    if tool.get("type") != "custom" or not isinstance(text, str) or "const tools" not in text:
        return []
    return [
        Piece(rows.tool(name, text[start:end], name.rpartition("__")[0], SCRIPTED), start, end)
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


def kept(tools: Any, gate: Gate, namespace: str = "") -> Any:
    def left_of(tool: Json) -> Json | None:
        if tool.get("type") == "namespace":
            members = kept(tool.get("tools"), gate, name_of(tool))
            return tool | {"tools": members} if members or not tool.get("tools") else None
        if gate.hides(row_of(tool, namespace)):
            return None
        hidden = [piece for piece in described_in(tool) if gate.hides(piece.row)]
        description = {"description": rows.without(tool["description"], hidden)} if hidden else {}
        return tool | description

    given = definitions(tools)
    return texts.keeping_markers(given, list(map(left_of, given))) if given else tools


def hides(gate: Gate, reference: Json) -> bool:
    return gate.hides(row_of(reference, as_text(reference.get("namespace") or "")))


def changed_fields(fields: Fields, gate: Gate) -> Json:
    """The top-level fields that change; None for one that goes."""
    changed: Json = {}
    before = fields.get("tools")
    if (after := kept(before, gate)) != before:
        if not after:
            return dict.fromkeys(["tools", "tool_choice", "parallel_tool_calls"])
        if all(tool.get("defer_loading") for tool in after):  # nothing could load them
            after = [{k: v for k, v in tool.items() if k != "defer_loading"} for tool in after]
        changed["tools"] = after
    choice = fields.get("tool_choice")
    if isinstance(choice, dict) and (left := choice_left(choice, gate)) != choice:
        changed["tool_choice"] = left
    return changed


def choice_left(choice: Json, gate: Gate) -> Json | None:
    """Where the tool that was forced is off, the model chooses."""
    if isinstance(nested := choice.get("allowed_tools"), dict):
        left = choice_left(nested, gate)
        return left and choice | {"allowed_tools": left}
    if allowed := definitions(choice.get("tools")):
        allowed = [tool for tool in allowed if not hides(gate, tool)]
        return choice | {"tools": allowed} if allowed else None
    if choice.get("type") in ("auto", "any", "none") or not hides(gate, choice):
        return choice
    options = {key: value for key, value in choice.items() if key != "name"}
    return options | {"type": "auto"} if choice.get("type") == "tool" else None


def hide_in_item(item: Json, gate: Gate) -> bool:
    """Definitions and references inside the history. Returns whether the item is still of use."""
    if item.get("tools"):
        item["tools"] = kept(item["tools"], gate)
        return bool(item["tools"]) or item.get("type") != "additional_tools"
    for block in definitions(item.get("content")):
        holder, key = block, "content"
        if at(block, "content", "tool_references"):  # the provider's own search
            holder, key = block["content"], "tool_references"
        found = definitions(holder.get(key))
        left = [
            each for each in found if each.get("type") != "tool_reference" or not hides(gate, each)
        ]
        if len(left) < len(found):
            said = [{"type": "text", "text": NONE_LOADED}] if holder is block else []
            holder[key] = left or said
    return True
