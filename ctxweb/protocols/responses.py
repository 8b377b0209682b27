"""OpenAI's Responses."""

from collections.abc import Callable, Collection, Iterable, Sequence

from ctxweb.core.messages import Kind, Message, Role
from ctxweb.core.usage import Usage, tier_named
from ctxweb.protocols import content, models
from ctxweb.protocols.base import Carried, Fields, Protocol, Question, Reply, reasoning_budget
from ctxweb.protocols.wire import (
    HiddenHistory,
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

ROLES = {
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
}
SETTING_ITEMS = ("additional_tools", "configuration_update")
TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
PREAMBLE_EVENTS = (
    *("response.created", "response.in_progress", "response.queued", "response.metadata"),
    *("codex.response.metadata", "codex.rate_limits", "keepalive", "ping"),
)
FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def call_id_of(item: Json) -> str:
    approval = item.get("id") if item.get("type") == "mcp_approval_request" else None
    return str(item.get("call_id") or item.get("approval_request_id") or approval or "")


def read_tool_item(kind: str, item: Json) -> Message:
    call_id = call_id_of(item)
    # A tool search loads definitions, so it is carried over a checkpoint. Without its id, it
    # needs no reasoning item.
    bare = {key: value for key, value in item.items() if key != "id"}
    record = [content.part(Kind.RECORD, bare)] if kind.startswith("tool_search") else []
    if not call_id:  # run by the provider, as a part of the model's step
        return Message(Role.ASSISTANT, (*(record or [content.part(Kind.OTHER, bare)]),))
    if kind.endswith(("_output", "_response")):
        output = item.get("output")
        if kind not in TEXT_OUTPUTS and isinstance(output, list):
            output = {"output": output}
        failed = item.get("status") in ("failed", "incomplete")
        return Message(Role.USER, (*content.read_result(call_id, output, failed), *record))
    arguments = next(filter(None, map(item.get, ("arguments", "input", "action", "operation"))), "")
    name = "__".join(str(item[key]) for key in ("namespace", "name") if item.get(key)) or kind
    return Message(Role.ASSISTANT, (content.part(Kind.CALL, arguments, call_id, name), *record))


def message(role: str, texts: list[str]) -> Json:
    blocks = [{"type": "input_text", "text": text} for text in texts]
    return {"type": "message", "role": role, "content": blocks}


class Responses(Protocol):
    name = "responses"
    paths = ("/responses", "/responses/input_tokens")
    history_field = "input"
    system_field = "instructions"
    cap_fields = ("max_output_tokens",)

    def read(self, item: Json) -> Message:
        kind = str(item.get("type") or ("message" if "role" in item else "item_reference"))
        if kind == "message":
            if not (role := ROLES.get(str(item.get("role")))):
                raise Unreadable("a message's role is not user, assistant, system or developer")
            return Message(role, (*content.read(item.get("content"), role),))
        if kind == "item_reference":
            raise HiddenHistory
        if kind == "reasoning":
            blocks = content.blocks_of(item.get("summary")) + content.blocks_of(item.get("content"))
            text = "\n".join(str(block.get("text", "")) for block in blocks)
            return Message(Role.ASSISTANT, (content.thinking(text, item.get("encrypted_content")),))
        if kind in SETTING_ITEMS:
            return Message(Role.SYSTEM, (content.part(Kind.RECORD, item),))
        if kind == "compaction":
            size = content.thinking("", item.get("encrypted_content")).tokens
            opaque = content.part(Kind.RECORD, item, name="compaction", size=size)
            return Message(
                Role.USER, (content.part(Kind.SUMMARY, "(kept by the provider)"), opaque)
            )
        if call_id_of(item) or kind.endswith("_call") or kind.startswith(("mcp_", "tool_search")):
            return read_tool_item(kind, item)
        return Message(Role.USER, (content.part(Kind.EVENT, item),))

    def hides_history(self, fields: Fields) -> bool:
        return bool(fields.get("previous_response_id") or fields.get("conversation"))

    def asks_for_compaction(self, fields: Fields, last_item: Raw) -> bool:
        return len(last_item) < 1_000 and decode(last_item).get("type") == "compaction_trigger"

    def fold(self, text: str, carried: Carried, folded: Iterable[Json]) -> list[Json]:
        items = [
            decode(part.text.encode())
            if part.kind is Kind.RECORD
            else message("developer" if role is Role.SYSTEM else "user", [part.text])
            for role, part in carried
            if part.kind is not Kind.MEDIA
        ]
        checkpoint = message("user", [text])
        checkpoint["content"] += content.media_blocks(carried)
        return [*items, checkpoint]

    def edit_results(self, item: Json, change: Callable[[str, str], str]) -> None:
        if item.get("type") in TEXT_OUTPUTS or isinstance(item.get("output"), str):
            call_id = call_id_of(item)
            item["output"] = content.edit_text(item.get("output"), lambda t: change(call_id, t))

    def results_to_text(self, item: Json, call_ids: Collection[str]) -> None:
        text = content.late_result(call_id_of(item), item.get("output"))
        item.clear()
        item.update(message("user", [text]))

    def add_text(self, item: Json, text: str) -> bool:
        is_output = item.get("type") in TEXT_OUTPUTS and not isinstance(item.get("output"), dict)
        if not is_output and item.get("role") != "user":
            return False
        holder = "output" if is_output else "content"
        item[holder] = content.plus_text(item.get(holder), text, "input_text")
        return True

    def needs_callers_body(self, header: str) -> bool:
        # Codex's "Responses Lite" header demands certain fields, and works on some models only.
        return header.startswith("x-openai-internal-") or header == "x-codex-routing-hint"

    def ask(self, question: Question) -> Json:
        body: Json = {
            "model": question.model,
            "instructions": question.system,
            "input": [message("user", [question.text])],
            "max_output_tokens": question.output_cap,
            "store": False,
        }
        effort = {} if question.effort == "default" else {"reasoning": {"effort": question.effort}}
        return body | effort

    def ask_after_head(self, body: Json, head: int, instruction: str, max_tokens: int) -> Json:
        body["input"] = [*body["input"][:head], message("user", [instruction])]
        body["store"] = False
        body.pop("background", None)
        if at(body, "text", "format"):
            del body["text"]["format"]
        if body.get("tool_choice") not in (None, "auto", "none"):
            body["tool_choice"] = "auto"
        thinks = bool(body.get("reasoning")) or models.reasons_unasked(self.model(body, ""))
        effort = at(body, "reasoning", "effort") or thinks
        body["max_output_tokens"] = max_tokens + reasoning_budget(effort)
        return body

    def absorb(self, reply: Reply, event: Json) -> None:
        kind = event.get("type")
        response = object_in(event.get("response")) or event
        if kind == "error" or response.get("error"):
            reply.error = response
        elif kind not in PREAMBLE_EVENTS:
            reply.started = True
        if kind == "response.output_text.delta":
            reply.text.append(event.get("delta") or "")
        elif kind == "response.refusal.done":
            reply.refusal = str(event.get("refusal") or "no reason given")
        elif kind == "response.output_item.added":
            reply.calls_tool |= bool(at(event, "item", "call_id"))
        elif kind is None or kind in FINAL_EVENTS:
            self.absorb_whole(reply, response)

    def absorb_whole(self, reply: Reply, response: Json) -> None:
        reply.complete = True
        reply.cut_off = response.get("status") in ("incomplete", "failed")
        usage, output = response.get("usage"), content.blocks_of(response.get("output"))
        reply.usage = Usage(
            number(at(usage, "input_tokens")),
            number(at(usage, "input_tokens_details", "cached_tokens")),
            number(at(usage, "input_tokens_details", "cache_write_tokens")),
            number(at(usage, "output_tokens")),
            tier=tier_named(response.get("service_tier")),
            searches=sum(at(item, "action", "type") == "search" for item in output),
        )
        reply.calls_tool |= any(item.get("call_id") for item in output)
        said = [content.blocks_of(i.get("content")) for i in output if i.get("type") == "message"]
        reply.text = list(map(content.text_of, said)) or reply.text
        refusals = [str(b["refusal"]) for blocks in said for b in blocks if b.get("refusal")]
        if at(response, "incomplete_details", "reason") == "content_filter":
            refusals.append("a content filter")
        reply.refusal = next(iter(refusals), reply.refusal)

    def answer_in(self, events: Sequence[Json]) -> list[Json]:
        """ChatGPT's backend leaves the items out of its last event."""
        done: list[Json] = []
        unfinished: list[Json] = []
        for event in events:
            if event.get("type") == "response.output_item.done":
                done, unfinished = done + objects_in([event.get("item")]), []
            elif event.get("type") == "response.output_text.delta":
                unfinished.append(event)
            elif output := objects_in(at(event.get("response") or event, "output")):
                done, unfinished = output, []
        return [*done, {"role": "assistant", "content": joined(unfinished, "delta")}]
