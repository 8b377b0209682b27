"""OpenAI's Chat Completions, and the many servers that speak it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import takewhile

from ctxweb.core.messages import Kind, Message, Role
from ctxweb.core.usage import Usage, tier_named
from ctxweb.protocols import content, models
from ctxweb.protocols.base import Carried, Fields, Protocol, Question, Reply, reasoning_budget
from ctxweb.protocols.content import MARKER
from ctxweb.protocols.declarations import definitions
from ctxweb.protocols.wire import (
    Json,
    Unreadable,
    as_text,
    at,
    joined,
    number,
    object_in,
    objects_in,
)

SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
MOST_MARKERS = 4


def call_id_of(result: Json) -> str:
    return str(result.get("tool_call_id") or "")


def holds_text(item: Json) -> bool:
    return item["role"] in ("user", *RESULT_ROLES) and not isinstance(item.get("content"), dict)


def claudes_thinking(item: Json) -> list[Json]:
    """As LiteLLM and OpenRouter pass it on. Other makers' reasoning is bound to nothing."""
    details = objects_in(item.get("reasoning_details"))
    return objects_in(item.get("thinking_blocks")) + [
        each
        for each in details
        if "anthropic" in str(each.get("format")) or ("signature" in each and "format" not in each)
    ]


def marked_in(holders: Iterable[Json]) -> list[Json]:
    """The messages, blocks, calls and tools that carry a cache marker."""
    return [
        each
        for holder in holders
        for key in (None, "content", "tool_calls")
        for each in (definitions(holder.get(key)) if key else [holder])
        if each.get(MARKER)
    ]


def cut_for_cache(body: Json, head: int) -> list[Json]:
    """The head, ending in a marker if the agent uses them: Claude reads its cache only at one."""
    messages = body["messages"]
    lead = list(takewhile(lambda message: message["role"] in SYSTEM_ROLES, messages))
    fixed = marked_in([*definitions(body.get("tools")), *lead])
    moving = marked_in(messages[len(lead) :])
    if moving and len(fixed) + bool(body.get(MARKER)) < MOST_MARKERS:
        marker = [each.pop(MARKER) for each in moving][-1]
        last = next(message for message in reversed(messages[:head]) if message.get("content"))
        last["content"] = content.blocks_of(last["content"])
        last["content"][-1][MARKER] = marker
    return messages[:head]


def call_from(pieces: list[Json]) -> Json:
    tools = [object_in(each.get("function") or each.get("custom")) for each in pieces]
    name = next(filter(None, (each.get("name") for each in tools)), "")
    arguments = joined(tools, "arguments") or joined(tools, "input") or tools[0].get("arguments")
    return {"id": pieces[0].get("id"), "function": {"name": name, "arguments": arguments}}


class Chat(Protocol):
    name = "chat"
    paths = ("/chat/completions",)
    history_field = "messages"
    cap_fields = ("max_tokens", "max_completion_tokens")
    signs_thinking = True

    def read(self, item: Json) -> Message:
        role = item.get("role")
        if role in RESULT_ROLES:
            return Message(
                Role.USER,
                (
                    *content.read_result(
                        call_id_of(item), item.get("content"), item.get("is_error")
                    ),
                ),
            )
        if not isinstance(role, str):
            raise Unreadable("a message has no role")
        if role != "assistant":
            side = Role.SYSTEM if role in SYSTEM_ROLES else Role.USER
            return Message(side, (*content.read(item.get("content"), side),))

        reasoning = item.get("reasoning_content") or item.get("reasoning")
        signed = claudes_thinking(item)
        hidden = "".join(
            as_text(each.get("signature") or each.get("data") or "") for each in signed
        )
        parts = [content.thinking(reasoning, hidden)] if reasoning or signed else []
        parts += content.read(item.get("content"), Role.ASSISTANT)
        legacy = [{"function": item["function_call"]}] if item.get("function_call") else []
        for call in content.blocks_of(item.get("tool_calls") or legacy):
            tool = call.get("function") or call.get("custom")
            arguments = at(tool, "arguments") or at(tool, "input")
            parts.append(content.part(Kind.CALL, arguments, call.get("id"), at(tool, "name")))
        return Message(Role.ASSISTANT, (*parts,))

    def fold(self, text: str, carried: Carried, folded: Iterable[Json]) -> list[Json]:
        # One user message: templates that want roles to alternate refuse two in a row.
        texts = [(role, part.text) for role, part in carried if part.kind is not Kind.MEDIA]
        system = [instruction for role, instruction in texts if role is Role.SYSTEM]
        said = "\n\n".join([*(each for role, each in texts if role is not Role.SYSTEM), text])
        media = content.media_blocks(carried)
        return [
            *({"role": "system", "content": instruction} for instruction in system),
            {"role": "user", "content": [*content.blocks_of(said), *media] if media else said},
        ]

    def edit_results(self, item: Json, change: Callable[[str, str], str]) -> None:
        if item["role"] in RESULT_ROLES:
            call_id = call_id_of(item)
            item["content"] = content.edit_text(item.get("content"), lambda t: change(call_id, t))

    def results_to_text(self, item: Json, call_ids: Collection[str]) -> None:
        text = content.late_result(call_id_of(item), item.get("content"))
        item.clear()
        item.update(role="user", content=text)

    def add_text(self, item: Json, text: str) -> bool:
        if not holds_text(item):
            return False
        item["content"] = content.plus_text(item.get("content"), text, "text")
        return True

    def add_line(self, item: Json, line: str) -> bool:
        if not holds_text(item):
            return False
        item["content"] = content.plus_line(item.get("content"), line, "text")
        return True

    def binds_thinking(self, fields: Fields, model: str) -> bool:
        """An alias is not taken for Claude, so its first fold is refused once, and repaired."""
        return "claude" in model.lower() and models.may_bind_thinking(model)

    def drop_thinking(self, item: Json) -> bool:
        if not claudes_thinking(item):
            return True
        for name in ("thinking_blocks", "reasoning_details"):
            item.pop(name, None)
        return bool(item.get("content") or item.get("tool_calls"))

    def ask(self, question: Question) -> Json:
        cap = "max_completion_tokens" if question.host == "api.openai.com" else "max_tokens"
        body: Json = {
            "model": question.model,
            "messages": [
                {"role": "system", "content": question.system},
                {"role": "user", "content": question.text},
            ],
            cap: question.output_cap,
        }
        if question.effort == "default":
            return body
        if question.host == "openrouter.ai":
            return body | {"reasoning": {"effort": question.effort}}
        if question.host == "api.deepseek.com" and question.effort == "none":
            return body | {"thinking": {"type": "disabled"}}
        return body | {"reasoning_effort": question.effort}

    def ask_after_head(self, body: Json, head: int, instruction: str, max_tokens: int) -> Json:
        messages = body["messages"] = cut_for_cache(body, head)
        if not (messages[-1]["role"] == "user" and self.add_text(messages[-1], instruction)):
            messages.append({"role": "user", "content": instruction})
        for option in ("response_format", "stop", "n", "prediction"):
            body.pop(option, None)
        if body.get("tool_choice") not in (None, "auto", "none"):
            body["tool_choice"] = "auto"
        effort = body.get("reasoning_effort") or at(body, "reasoning", "effort")
        mode = at(body, "thinking", "type")
        thinks = mode != "disabled" if mode else models.reasons_unasked(self.model(body, ""))
        budget = number(at(body, "reasoning", "max_tokens")) or reasoning_budget(effort or thinks)
        # OpenAI's reasoning models refuse max_tokens, and most other servers know nothing else.
        newer = "max_completion_tokens" in body or (
            "max_tokens" not in body and str(body.get("model")).startswith(("gpt-5", "gpt-6"))
        )
        body.pop("max_tokens", None)
        body["max_completion_tokens" if newer else "max_tokens"] = max_tokens + budget
        if body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        return body

    def absorb(self, reply: Reply, event: Json) -> None:
        if event.get("error") or event.get("object") == "error":
            reply.error = event
        choices = objects_in(event.get("choices"))[:1]
        if usage := event.get("usage") or (choices and choices[0].get("usage")):  # Kimi's way
            details = at(usage, "prompt_tokens_details")
            cached = at(usage, "prompt_cache_hit_tokens") or at(usage, "cached_tokens")
            prompt = number(at(usage, "prompt_tokens"))
            rest = number(at(usage, "total_tokens")) - prompt  # some count thinking only there
            reply.usage = Usage(
                prompt,
                number(at(details, "cached_tokens") or cached),
                number(at(details, "cache_write_tokens")),
                max(number(at(usage, "completion_tokens")), rest),
                tier=tier_named(event.get("service_tier")),
            )
        elif timings := event.get("timings"):  # llama.cpp, where usage was not asked for
            cached = number(at(timings, "cache_n"))
            prompt = number(at(timings, "prompt_n")) + cached
            reply.usage = Usage(prompt, cached, 0, number(at(timings, "predicted_n")))
        for choice in choices:
            message = object_in(choice.get("delta") or choice.get("message"))
            if message.get("content"):
                reply.text.append(content.text_of(message["content"]))
            finish = choice.get("finish_reason")
            botched = (
                "malformed_function_call"
                in f"{finish} {choice.get('native_finish_reason')}".lower()
            )
            reply.calls_tool |= bool(message.get("tool_calls")) or botched
            reply.refusal += str(message.get("refusal") or "")
            if finish == "content_filter" or choice.get("native_finish_reason") == "refusal":
                reply.refusal = reply.refusal or "a content filter"
            reply.complete |= bool(finish)
            reply.cut_off |= finish in ("length", "content_filter", "error")
            reply.started |= not reply.error and bool(
                reply.text or reply.calls_tool or finish or any(map(message.get, REASONING_FIELDS))
            )

    def answer_in(self, events: Sequence[Json]) -> list[Json]:
        choices = (each for event in events for each in objects_in(event.get("choices")))
        deltas = [
            object_in(c.get("delta") or c.get("message")) for c in choices if not c.get("index")
        ]
        calls: list[list[Json]] = []
        open_calls: dict[int, list[Json]] = {}
        for piece in (each for delta in deltas for each in objects_in(delta.get("tool_calls"))):
            # Some servers number no call, or give them all one number.
            known = open_calls.get(index := number(piece.get("index")))
            if known is None or piece.get("id") not in (None, "", known[0].get("id")):
                calls.append(known := [])
                open_calls[index] = known
            known.append(piece)
        said = "".join(content.text_of(each.get("content")) for each in deltas)
        thought = joined(deltas, "reasoning_content") or joined(deltas, "reasoning")
        answer = {"role": "assistant", "content": said or joined(deltas, "refusal")}
        return [answer | {"reasoning": thought, "tool_calls": list(map(call_from, calls))}]
