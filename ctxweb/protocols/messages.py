"""Anthropic's Messages."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ctxweb.core.messages import SERVER_SIDE, Kind, Message, Part, Role
from ctxweb.core.usage import Usage, tier_named
from ctxweb.protocols import content, models, tool_changes
from ctxweb.protocols.base import Carried, Fields, Protocol, Question, Reply, reasoning_budget
from ctxweb.protocols.content import blocks_of
from ctxweb.protocols.declarations import ToolFilter
from ctxweb.protocols.wire import (
    Json,
    Raw,
    Unreadable,
    at,
    decode,
    joined,
    number,
    object_in,
    objects_in,
)

MARKER = "cache_control"
MOST_MARKERS = 4
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
LOADED_TOOL = "loaded tool "  # starts the topic of a tool reference
INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")  # others are free, if at once
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}


def is_signed(block: Json) -> bool:
    kind = block.get("type")
    return kind == "redacted_thinking" or (kind == "thinking" and bool(block.get("signature")))


def nested_blocks(blocks: Any) -> Iterator[Json]:
    for block in blocks if isinstance(blocks, list) else []:
        if isinstance(block, dict):
            yield block
            yield from nested_blocks(block.get("content"))


def read_block(block: Json, role: Role) -> list[Part]:
    kind = block.get("type")
    if kind in ("thinking", "redacted_thinking"):
        return [
            content.thinking(block.get("thinking"), block.get("signature") or block.get("data"))
        ]
    if kind == "tool_use" or kind in SERVER_CALLS:
        name = f"{SERVER_SIDE if kind in SERVER_CALLS else ''}{block.get('name')}"
        return [content.part(Kind.CALL, block.get("input") or "{}", block.get("id"), name)]
    if kind in tool_changes.TYPES:
        return [tool_changes.read(block)]
    if kind == "compaction":
        return [content.part(Kind.SUMMARY, block.get("content"))]
    if "tool_use_id" not in block:
        return content.read_block(block, role)
    inner = block.get("content")
    references = [
        content.part(Kind.RECORD, each, name=f"{LOADED_TOOL}{each.get('tool_name')}")
        for each in nested_blocks(at(inner, "tool_references") or inner)
        if each.get("type") == "tool_reference"
    ]
    if kind == "tool_result":
        return content.read_result(block["tool_use_id"], inner, block.get("is_error")) + references
    return [content.part(Kind.RESULT, inner, block["tool_use_id"]), *references]


def takes_a_line(block: Json) -> bool:
    """A result that holds tool references or search results may hold nothing else."""
    if block.get("type") != "tool_result":
        return False
    if isinstance(inner := block.get("content"), list):
        return all(at(each, "type") in ("text", "image") for each in inner)
    return isinstance(inner, str | None)


def counts_in(usage: Any, before: Usage) -> Usage:
    """A stream's later figures replace its earlier ones."""
    plain, read, written = (number(at(usage, name)) for name in INPUT_COUNTS)
    # Some proxies fill a later event with zeros. Beside a count of the cache, a zero is meant.
    if not plain and (at(usage, "input_tokens") is None or not (read or written)):
        plain = before.prompt - before.cache_read - before.cache_write
    read, written = read or before.cache_read, written or before.cache_write
    by_lifetime = at(usage, "cache_creation")
    for_an_hour = number(at(by_lifetime, "ephemeral_1h_input_tokens"))
    return replace(
        before,
        prompt=plain + read + written,
        cache_read=read,
        cache_write=written,
        output=number(at(usage, "output_tokens")) or before.output,
        long_write=for_an_hour if by_lifetime else before.long_write,
    )


def rounds_in(listed: list[Json], output: int, declined_for: str) -> list[Usage]:
    """Those that are billed. `output` is the total, which no entry may list in full."""
    falls_back = any(each.get("type") == "fallback_message" for each in listed)
    rounds = []
    for each in listed:
        is_attempt = each.get("type") == "message"
        model = "" if is_attempt and not falls_back else str(each.get("model") or "")[:200]
        counts = counts_in(each, Usage(model=model))
        is_free = falls_back and is_attempt and declined_for not in BILLED_REFUSALS
        rounds += [counts] if counts.output or not is_free else []
    unlisted = output - sum(number(each.get("output_tokens")) for each in answers_in(listed))
    return [*rounds, Usage(output=unlisted)] if unlisted > 0 else rounds


def answers_in(listed: list[Json]) -> list[Json]:
    return [each for each in listed if each.get("type") in ("message", "fallback_message")]


def read_usage(reply: Reply, usage: Any) -> None:
    """The totals add up a server tool's rounds, and leave out compactions and advisors."""
    before, listed = reply.usage, objects_in(at(usage, "iterations"))
    own = answers_in(listed)
    output = number(at(usage, "output_tokens")) or before.output
    is_split = [each.get("type") for each in listed] not in ([], ["message"])
    is_split &= bool(own) or not counts_in(usage, before).prompt  # else the list is not whole
    tiers = (tier_named(at(usage, name)) for name in ("speed", "service_tier"))
    reply.usage = replace(
        counts_in(own[-1] if own else usage, before),
        output=output,
        tier=next(filter(None, tiers), before.tier),
        searches=number(at(usage, "server_tool_use", "web_search_requests")) or before.searches,
        rounds=tuple(rounds_in(listed, output, reply.declined_for)) if is_split else before.rounds,
    )


def block_from(pieces: list[Json]) -> Json:
    """Its start, and then its deltas."""
    texts = {name: joined(pieces, name) for name in ("text", "thinking", "signature", "content")}
    block = pieces[0] | {name: text for name, text in texts.items() if text}
    if arguments := joined(pieces, "partial_json"):
        block["input"] = arguments
        with suppress(Unreadable):  # it was cut off
            block["input"] = decode(arguments.encode())
    return block


class Messages(Protocol):
    name = "messages"
    paths = ("/messages", "/messages/count_tokens")
    history_field = "messages"
    system_field = "system"
    cap_fields = ("max_tokens",)
    signs_thinking = True

    def read(self, item: Json) -> Message:
        if item.get("role") not in tuple(Role):
            raise Unreadable("a message's role is not user, assistant or system")
        role = Role(item["role"])
        parts = [
            each for block in blocks_of(item.get("content")) for each in read_block(block, role)
        ]
        if role is Role.SYSTEM and item.get("output_config"):
            parts.append(content.part(Kind.RECORD, item["output_config"], name="output_config"))
        return Message(role, (*parts,))

    def tools_in(self, holder: Fields) -> Any:
        defined = tool_changes.definition_in(holder)
        return [defined] if defined else super().tools_in(holder)

    def refusal(self, fields: Fields) -> Json | None:
        if not fields.get("thread"):
            return None
        refusal = self.error(400, "ctxweb needs the whole history, so it takes no message threads")
        refusal["error"]["details"] = {"error_code": "thread_unsupported_request"}
        return refusal

    def asks_for_compaction(self, fields: Fields, last_item: Raw) -> bool:
        return fields.get("compaction") is not None

    def fold(self, text: str, carried: Carried, folded: Iterable[Json]) -> list[Json]:
        def texts(system: bool) -> list[Json]:
            return [
                {"type": "text", "text": part.text}
                for role, part in carried
                if part.kind is Kind.STANDING and (role is Role.SYSTEM) == system
            ]

        checkpoint: Json = {"type": "text", "text": text}
        for block in (block for item in folded for block in nested_blocks(item.get("content"))):
            if block.get(MARKER):
                checkpoint[MARKER] = block[MARKER]
        blocks = [*texts(system=False), *content.media_blocks(carried), checkpoint]
        items = [{"role": "user", "content": blocks}]
        # A system message must stand between a user's and the model's, so there is only one.
        options = {p.name: decode(p.text.encode()) for _, p in carried if p.name == "output_config"}
        system = texts(system=True) + tool_changes.still_holding(part for _, part in carried)
        if options or system:
            items.append({"role": "system", "content": system, **options})
        return items

    def fields_after_fold(self, fields: Fields, carried: Carried) -> Json:
        """A deferred tool stays loaded when the reference that loaded it is folded."""
        topics = {part.name for _, part in carried if part.name.startswith(LOADED_TOOL)}
        if not topics or not fields.get("tools"):
            return {}
        tools = fields["tools"]
        for tool in tools:
            if f"{LOADED_TOOL}{tool.get('name')}" in topics:
                tool.pop("defer_loading", None)
        return {"tools": tools}

    def hide_tools_in(self, item: Json, tools: ToolFilter) -> bool:
        blocks = blocks_of(item.get("content"))
        left = [None if tool_changes.is_hidden(block, tools) else block for block in blocks]
        if None not in left:
            return super().hide_tools_in(item, tools)
        item["content"] = content.keeping_markers(blocks, left)
        return bool(item["content"] or item.get("output_config"))

    def edit_results(self, item: Json, change: Callable[[str, str], str]) -> None:
        for block in blocks_of(item.get("content")):
            if block.get("type") == "tool_result" and block.get("content"):
                with_id = partial(change, str(block.get("tool_use_id")))
                block["content"] = content.edit_text(block["content"], with_id)

    def results_to_text(self, item: Json, call_ids: Collection[str]) -> None:
        blocks = [
            {
                "type": "text",
                "text": content.late_result(block["tool_use_id"], block.get("content")),
            }
            | {key: block[key] for key in block if key == MARKER}
            if str(block.get("tool_use_id")) in call_ids
            else block
            for block in blocks_of(item["content"])
        ]
        item["content"] = sorted(blocks, key=lambda block: block.get("type") != "tool_result")

    def add_text(self, item: Json, text: str) -> bool:
        if item["role"] != "user":
            return False
        # Always as a block: clients turn a one-block list into a string when its marker moves.
        item["content"] = content.plus_text(blocks_of(item.get("content")), text, "text")
        return True

    def add_line(self, item: Json, line: str) -> bool:
        # A text block after results teaches Claude to end its turn there, with an empty reply.
        blocks = blocks_of(item.get("content"))
        if result := next(filter(takes_a_line, reversed(blocks)), None):
            result["content"] = content.plus_line(result.get("content"), line, "text")
            return True
        has_results = any(block.get("type") == "tool_result" for block in blocks)
        return not has_results and self.add_text(item, line)

    def takes_text(self, last_step: Sequence[Json]) -> bool:
        blocks = [block for item in last_step for block in blocks_of(item.get("content"))]
        answered = [block.get("tool_use_id") for block in blocks]
        return not any(
            (block.get("type") in SERVER_CALLS and block.get("id") not in answered)
            or at(block, "caller", "type") not in (None, "direct")
            for block in blocks
        )

    def binds_thinking(self, fields: Fields, model: str) -> bool:
        # Models with a manual budget bind nothing, and need the thinking of the open turn.
        # DeepSeek's endpoint needs all of it.
        manual = at(fields.get("thinking"), "type") == "enabled"
        return not manual and "deepseek" not in model.lower() and models.may_bind_thinking(model)

    def drop_thinking(self, item: Json) -> bool:
        item["content"] = [block for block in blocks_of(item["content"]) if not is_signed(block)]
        return bool(item["content"])

    def fields_after_repair(self, fields: Fields, open_turn: Json) -> Json:
        manual = at(fields.get("thinking"), "type") == "enabled"
        if not manual or any(map(is_signed, blocks_of(open_turn["content"]))):
            return {}
        changed: Json = {"thinking": {"type": "disabled"}}
        # The edit that clears old thinking is refused where thinking is off.
        management = fields.get("context_management") or {}
        edits = objects_in(at(management, "edits"))
        left = [edit for edit in edits if not str(at(edit, "type")).startswith("clear_thinking")]
        if len(left) < len(edits):
            changed["context_management"] = management | {"edits": left} if left else None
        return changed

    def key_headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def ask(self, question: Question) -> Json:
        if question.effort == "none" and models.always_thinks(question.model):
            question = replace(question, effort="low")
        body: Json = {
            "model": question.model,
            "max_tokens": question.output_cap,
            "system": question.system,
            "messages": [{"role": "user", "content": question.text}],
        }
        if question.effort == "default":
            return body
        if question.effort == "none":
            return body | {"thinking": {"type": "disabled"}}
        effort = "low" if question.effort == "minimal" else question.effort
        return body | {"output_config": {"effort": effort}}

    def ask_after_head(self, body: Json, head: int, instruction: str, max_tokens: int) -> Json:
        messages = body["messages"]
        marker = body.pop(MARKER, None) or {"type": "ephemeral"}
        for block in nested_blocks(messages):
            marker = block.pop(MARKER, None) or marker
        del messages[head:]
        while messages[-1]["role"] == "system":  # no user message may follow one
            messages.pop()
        blocks = messages[-1]["content"] = blocks_of(messages[-1]["content"])
        fixed = [*nested_blocks(body.get("tools")), *nested_blocks(body.get("system"))]
        markers = [block[MARKER] for block in fixed if block.get(MARKER)]
        if blocks and len(markers) < MOST_MARKERS:
            blocks[-1][MARKER] = marker
        if not self.add_text(messages[-1], instruction):
            messages.append({"role": "user", "content": instruction})

        body.pop("stop_sequences", None)
        if at(body, "output_config", "format"):
            del body["output_config"]["format"]
        if at(body, "tool_choice", "type") in ("any", "tool"):
            body["tool_choice"] = {"type": "auto"}
        mode = at(body, "thinking", "type")
        thinks = mode != "disabled" if mode else models.reasons_unasked(self.model(body, ""))
        budget = reasoning_budget(at(body, "output_config", "effort") or thinks)
        body["max_tokens"] = max_tokens + (number(at(body, "thinking", "budget_tokens")) or budget)
        return body

    def absorb(self, reply: Reply, event: Json) -> None:
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            reply.error = event
        elif kind == "message_start":
            read_usage(reply, at(event, "message", "usage"))
        elif kind == "content_block_delta":
            reply.started = True
            if text := at(event, "delta", "text"):
                reply.text.append(text)
        elif kind != "ping":
            reply.started = True
            blocks = [event["content_block"]] if "content_block" in event else event.get("content")
            reply.text.append(content.text_of(blocks))
            reply.calls_tool |= any(block.get("type") == "tool_use" for block in blocks_of(blocks))
            for block in (each for each in blocks_of(blocks) if each.get("type") == "fallback"):
                reply.declined_for = str(at(block, "trigger", "category"))
            read_usage(reply, event.get("usage"))
            if edits := objects_in(at(event, "context_management", "applied_edits")):
                cleared = sum(number(at(edit, "cleared_input_tokens")) for edit in edits)
                reply.usage = replace(reply.usage, cleared=cleared)
            if stop := event.get("stop_reason") or at(event, "delta", "stop_reason"):
                reply.complete = True
                reply.cut_off = stop not in ("end_turn", "stop_sequence", "tool_use")
                if stop == "refusal":
                    details = event.get("stop_details") or at(event, "delta", "stop_details")
                    reply.refusal = str(at(details, "category") or "no reason given")

    def answer_in(self, events: Sequence[Json]) -> list[Json]:
        blocks = [block for event in events for block in objects_in(event.get("content"))]
        streamed: dict[int, list[Json]] = {}
        for event in events:
            piece = object_in(event.get("content_block") or event.get("delta"))
            if piece and "index" in event:
                streamed.setdefault(number(event["index"]), []).append(piece)
        return [{"role": "assistant", "content": blocks + list(map(block_from, streamed.values()))}]

    def error(self, status: int, message: str) -> Json:
        kind = ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
