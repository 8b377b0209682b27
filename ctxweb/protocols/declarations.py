"""Tools as Chat, Messages and Responses declare them, and whatever in a request refers to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ctxweb.protocols.wire import Json, at

NONE_LOADED = "No tool was loaded: it is switched off for this session."


@dataclass(frozen=True)
class ToolFilter:
    kept: Callable[[Any], Any]  # what is left of a list of definitions
    hides: Callable[[Json], bool]  # whether a reference names a tool that is off


def definitions(tools: Any) -> list[Json]:
    return tools if isinstance(tools, list) and all(isinstance(t, dict) for t in tools) else []


def changed_fields(fields: Mapping[str, Any], tools: ToolFilter) -> Json:
    changed: Json = {}
    before = fields.get("tools")
    if (after := tools.kept(before)) != before:
        if not after:
            return dict.fromkeys(["tools", "tool_choice", "parallel_tool_calls"])
        if all(tool.get("defer_loading") for tool in after):  # nothing could load them
            after = [{k: v for k, v in tool.items() if k != "defer_loading"} for tool in after]
        changed["tools"] = after
    choice = fields.get("tool_choice")
    if isinstance(choice, dict) and (left := choice_left(choice, tools)) != choice:
        changed["tool_choice"] = left
    return changed


def choice_left(choice: Json, tools: ToolFilter) -> Json | None:
    """Where the tool that was forced is off, the model chooses."""
    if isinstance(nested := choice.get("allowed_tools"), dict):
        left = choice_left(nested, tools)
        return left and choice | {"allowed_tools": left}
    if allowed := definitions(choice.get("tools")):
        allowed = [tool for tool in allowed if not tools.hides(tool)]
        return choice | {"tools": allowed} if allowed else None
    if choice.get("type") in ("auto", "any", "none") or not tools.hides(choice):
        return choice
    options = {key: value for key, value in choice.items() if key != "name"}
    return options | {"type": "auto"} if choice.get("type") == "tool" else None


def hide_in_item(item: Json, tools: ToolFilter) -> bool:
    if item.get("tools"):
        item["tools"] = tools.kept(item["tools"])
        return bool(item["tools"]) or item.get("type") != "additional_tools"
    for block in definitions(item.get("content")):
        holder, key = block, "content"
        if at(block, "content", "tool_references"):  # the provider's own search
            holder, key = block["content"], "tool_references"
        found = definitions(holder.get(key))
        left = [
            each for each in found if each.get("type") != "tool_reference" or not tools.hides(each)
        ]
        if len(left) < len(found):
            said = [{"type": "text", "text": NONE_LOADED}] if holder is block else []
            holder[key] = left or said
    return True
