"""Google's generateContent.

It takes each name in camelCase and in snake_case, and its own SDKs mix the two.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any
from urllib.parse import quote, unquote

from ctxweb.core import documents, tokens
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.usage import Usage, tier_named
from ctxweb.protocols import content
from ctxweb.protocols.base import (
    REASONING_BUDGETS,
    Carried,
    Change,
    Fields,
    Protocol,
    Question,
    Reply,
    reasoning_budget,
)
from ctxweb.protocols.declarations import ToolFilter, definitions
from ctxweb.protocols.wire import (
    Json,
    Raw,
    Unreadable,
    as_text,
    at,
    decode,
    joined,
    number,
    object_in,
    objects_in,
    storable,
)

ADDRESS = re.compile(
    r"/models/(?P<model>[^:?]++(?::[^:?]++)*?)"
    r":(?P<method>generateContent|streamGenerateContent|countTokens)(?=\?|$)"
)
CALL, RESPONSE, DECLARATIONS = "functionCall", "functionResponse", "functionDeclarations"
REMARK = "remark"  # the field for added text, in a response that is not one text
LONGEST_STEP = 256  # contents; an SDK stores each chunk of a streamed answer as one
ANSWER_FORMS = (
    *("responseMimeType", "responseSchema", "responseJsonSchema", "responseModalities"),
    *("stopSequences", "candidateCount", "maxOutputTokens"),
)
STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
}
NO_LOGINS = (
    "it takes no Gemini Code Assist login, because Google's terms forbid other software to use "
    "one, and accounts have been suspended for it. Set GEMINI_API_KEY, or use Vertex AI"
)
FILTERED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
BOTCHED_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
TAKES_MINIMAL = re.compile(r"gemini-3(?:\.[0-6])?-flash")
TOKENS_A_PAGE = 258


@cache
def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def spelled(holder: Any, name: str) -> str:
    """The name as this object spells it."""
    other = snake_case(name)
    return other if isinstance(holder, Mapping) and other in list(holder) else name


def get(holder: Any, *names: str) -> Any:
    for name in names:
        holder = holder.get(spelled(holder, name)) if isinstance(holder, Mapping) else None
    return holder


def parts_of(item: Any) -> list[Json]:
    parts = at(item, "parts") or []
    parts = [parts] if isinstance(parts, dict) else parts
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise Unreadable("a content's parts are not a list of objects")
    return parts


def is_text(part: Json) -> bool:
    return isinstance(part.get("text"), str) and not part.get("thought")


def functions(item: Any, kind: str) -> list[Json]:
    """An item's calls, or its responses."""
    return [found for part in parts_of(item) if isinstance(found := get(part, kind), dict)]


class Paired(dict[str, Any]):
    """A call or a response as it was sent, and beside it the id that ctxweb pairs them by."""

    call_id = ""


def id_of(function: Json) -> str:
    return function.call_id if isinstance(function, Paired) else as_text(function.get("id") or "")


def paired(item: Json, kind: str, ids: Iterator[str]) -> None:
    for part in parts_of(item):
        if isinstance(function := get(part, kind), dict):
            part[spelled(part, kind)] = function = Paired(function)
            function.call_id = storable(next(ids))


def ids_at(position: int, found: list[Json]) -> list[str]:
    """By position even where there is an id: agents add ids when they resume a conversation."""
    return [f"{str(each.get('name'))[:64]}-{position}-{n}" for n, each in enumerate(found)]


def step_before(items: Sequence[Raw], position: int) -> tuple[dict[str, Json], list[Json]]:
    """The calls of the model's last step by their ids, and the responses that they have had."""
    calls: dict[str, Json] = {}
    responses: list[Json] = []
    in_step = False
    for earlier in range(position - 1, max(position - LONGEST_STEP, 0) - 1, -1):
        item = decode(items[earlier])
        if at(item, "role") == "model":
            in_step, made = True, functions(item, CALL)
            calls = dict(zip(ids_at(earlier, made), made, strict=True)) | calls
        elif in_step:
            break
        else:
            responses[:0] = functions(item, RESPONSE)
    return calls, responses


def take_call(waiting: dict[str, Json], response: Json) -> str:
    """The call with the response's id, else the first of its name."""
    for key in ("id", "name"):
        for call_id, call in waiting.items():
            if response.get(key) and call.get(key) == response[key]:
                del waiting[call_id]
                return call_id
    return ""


def text_field(response: Json) -> str | None:
    """The one field of a response, if it is text; callers name it as they like."""
    fields = response.get("response")
    if isinstance(fields, dict) and len(fields) == 1:
        return next((name for name, value in fields.items() if isinstance(value, str)), None)
    return None


def result_text(response: Json) -> str:
    fields, name = response.get("response") or "", text_field(response)
    return storable(as_text(fields if name is None else at(fields, name)))


def read_part(part: Json, role: Role) -> list[Part]:
    signature = get(part, "thoughtSignature")
    thought = part.get("text") if part.get("thought") else ""
    found = [content.thinking(thought, signature)] if thought or signature else []
    if isinstance(call := get(part, CALL), dict):
        arguments = call.get("args") or "{}"
        found.append(content.part(Kind.CALL, arguments, id_of(call), call.get("name")))
    elif isinstance(response := get(part, RESPONSE), dict):
        failed = at(response, "response", "error")
        found += content.read_result(id_of(response), result_text(response), failed)
        found += [each for inner in parts_of(response) for each in read_part(inner, role)]
    elif is_text(part):
        found += content.read_block({"type": "text", "text": part["text"]}, role)
    elif get(part, "inlineData", "mimeType") == "application/pdf":
        size = documents.tokens_in(get(part, "inlineData", "data"), TOKENS_A_PAGE)
        found.append(content.part(Kind.MEDIA, part, size=size))
    elif get(part, "inlineData") or get(part, "fileData"):
        size = tokens.count_image(get(part, "inlineData", "data"))
        found.append(content.part(Kind.MEDIA, part, size=size))
    elif not found and not part.get("thought"):
        found.append(content.part(Kind.OTHER, part))
    return found


def built_in(name: str, options: Any) -> Json:
    """A tool that Google runs, such as `googleSearch`, in the form of a definition."""
    return {"type": name, "options": options}


def tools_left(tool: Json, tools: ToolFilter) -> Json:
    left: Json = {}
    for name, value in tool.items():
        if name != spelled(tool, DECLARATIONS):
            left |= {name: value} if tools.kept([built_in(name, value)]) else {}
        elif kept := tools.kept(value):
            left[name] = kept
    return left


def thinking_config(model: str, effort: str) -> Json:
    """Gemini 2.5 takes a budget, and later models a level. Pro models always think a little."""
    if model.startswith("gemini-2"):
        return {"thinkingBudget": max(REASONING_BUDGETS.get(effort, 0), 128 * ("pro" in model))}
    if effort in ("none", "minimal"):
        return {"thinkingLevel": "minimal" if TAKES_MINIMAL.search(model) else "low"}
    return {"thinkingLevel": effort if effort in ("low", "medium") else "high"}


class Gemini(Protocol):
    name = "gemini"
    paths = (":generateContent", ":countTokens", ":streamGenerateContent")
    version = "/v1beta"
    envelope = "generateContentRequest"  # of a token count that includes tools and instructions
    history_field = "contents"
    system_field = "systemInstruction"
    cap_fields = ("maxOutputTokens",)
    pairs_by_position = True
    states_usage = re.compile(rb'"usageMetadata"')

    def serves(self, path: str) -> bool:
        return path.endswith(self.paths) and bool(ADDRESS.search(path))

    def counts_tokens(self, path: str) -> bool:
        return path.endswith(":countTokens")

    def prefix_of(self, path: str) -> str:
        return path.partition("/models/")[0]

    def call_url(self, base_url: str, model: str) -> str:
        return self.url_for_model(f"{base_url}{self.version}/models/-:generateContent", model)

    def url_for_model(self, url: str, model: str) -> str:
        name = quote(model.removeprefix("models/"), safe="/:")
        return ADDRESS.sub(rf"/models/{name}:\g<method>", url, count=1)

    def models_path(self, host: str) -> str:
        return "/models?pageSize=1000"

    def windows_listed(self, answer: Any) -> dict[str, int | None]:
        listed = definitions(at(answer, "models"))
        limits = {str(each.get("name")): number(each.get("inputTokenLimit")) for each in listed}
        return {storable(name).removeprefix("models/"): n or None for name, n in limits.items()}

    def turns_away(self, path: str, headers: Mapping[str, str]) -> str:
        """A login is told by Code Assist's path, since its token looks like any of Vertex's."""
        return NO_LOGINS if "/v1internal" in unquote(path) else ""

    def model(self, fields: Fields, path: str) -> str:
        found = ADDRESS.search(unquote(path).rstrip("/"))
        return found["model"] if found else ""

    @property
    def preamble_fields(self) -> tuple[str, ...]:
        return self.system_field, snake_case(self.system_field), "tools"

    def system_texts(self, fields: Fields) -> list[str]:
        return [part["text"] for part in parts_of(get(fields, self.system_field)) if is_text(part)]

    def tools_in(self, holder: Fields) -> Any:
        tools = holder.get("tools")
        flat = []
        for tool in definitions([tools] if isinstance(tools, dict) else tools):
            for name, value in tool.items():
                declares = name == spelled(tool, DECLARATIONS)
                flat += definitions(value) if declares else [built_in(name, value)]
        return flat

    def speaker(self, item: Any) -> Role:
        return Role.ASSISTANT if at(item, "role") == "model" else Role.USER

    def item_at(self, items: Sequence[Raw], position: int) -> Any:
        item = decode(items[position])
        paired(item, CALL, iter(ids_at(position, functions(item, CALL))))
        if own := functions(item, RESPONSE):
            waiting, earlier = step_before(items, position)
            answered = [take_call(waiting, response) for response in earlier + own][len(earlier) :]
            ids = (
                found or spare for found, spare in zip(answered, ids_at(position, own), strict=True)
            )
            paired(item, RESPONSE, ids)
        return item

    def read(self, item: Json) -> Message:
        role = self.speaker(item)
        return Message(
            role, (*(each for part in parts_of(item) for each in read_part(part, role)),)
        )

    def output_cap(self, fields: Fields) -> int:
        return number(get(fields, "generationConfig", "maxOutputTokens"))

    def fold(self, text: str, carried: Carried, folded: Iterable[Json]) -> list[Json]:
        texts = [{"text": part.text} for _, part in carried if part.kind is not Kind.MEDIA]
        return [{"role": "user", "parts": [*texts, *content.media_blocks(carried), {"text": text}]}]

    def edit_system(self, fields: Fields, change: Change) -> Json:
        name = spelled(fields, self.system_field)
        system = fields.get(name)
        if not isinstance(system, dict):
            return {}
        of_use = self.edit_texts(system, change)
        return {} if system == fields[name] else {name: system if of_use else None}

    def edit_texts(self, item: Json, change: Change) -> bool:
        before, after = parts_of(item), []
        for part in before:
            if not is_text(part) or (text := change(part["text"])) == part["text"]:
                after.append(part)
            elif text.strip():
                after.append(part | {"text": text})
        if after != before:
            item["parts"] = after
        return bool(after or not before)

    def edit_user_text(self, item: Json, change: Change) -> bool:
        parts = parts_of(item)
        texts = [part["text"] for part in parts if is_text(part)]
        if self.speaker(item) is not Role.USER or not texts:
            return False
        others = [part for part in parts if not is_text(part)]
        item["parts"] = [*others, {"text": change(storable("\n".join(texts)))}]
        return True

    def hide_tools(self, fields: Fields, tools: ToolFilter) -> Json:
        if tools.kept(declared := self.tools_in(fields)) == declared:
            return {}
        given = fields["tools"] if isinstance(fields["tools"], list) else [fields["tools"]]
        left = [kept for tool in given if (kept := tools_left(tool, tools))]
        changed: Json = {"tools": left or None}
        name = spelled(fields, "toolConfig")
        config = fields.get(name) or {}
        if isinstance(calling := get(config, "functionCallingConfig"), dict):
            names = [each.get("name") for tool in left for each in get(tool, DECLARATIONS) or []]
            key = spelled(calling, "allowedFunctionNames")
            allowed = [each for each in calling.get(key) or [] if each in names]
            if not names or (calling.get(key) and not allowed):  # then the model chooses
                del config[spelled(config, "functionCallingConfig")]
            elif allowed:
                calling[key] = allowed
            changed[name] = config or None
        return changed

    def hide_tools_in(self, item: Json, tools: ToolFilter) -> bool:
        return True

    def edit_results(self, item: Json, change: Callable[[str, str], str]) -> None:
        for response in functions(item, RESPONSE):
            self.edit_response(response, partial(change, id_of(response)))

    def edit_response(self, response: Json, change: Change) -> None:
        before = result_text(response)
        if (after := change(before)) != before:
            response["response"] = {text_field(response) or "output": after}

    def results_to_text(self, item: Json, call_ids: Collection[str]) -> None:
        kept, late = [], []
        for part in parts_of(item):
            if isinstance(response := get(part, RESPONSE), dict) and id_of(response) in call_ids:
                late.append(content.late_result(id_of(response), result_text(response)))
            else:
                kept.append(part)
        item["parts"] = kept
        for text in late:
            self.add_text(item, text)

    def add_text(self, item: Json, text: str) -> bool:
        if self.speaker(item) is not Role.USER:
            return False
        parts = parts_of(item)
        # Vertex refuses text beside a response. Elsewhere the model may stop to answer it.
        last = get(parts[-1], RESPONSE) if parts else None
        if isinstance(last, dict) and isinstance(fields := last.get("response") or {}, dict):
            name = text_field(last) or REMARK
            said = f"{as_text(fields[name])}\n\n{text}" if name in fields else text
            last["response"] = fields | {name: said}
        else:
            item["parts"] = [*parts, {"text": text}]
        return True

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def ask(self, question: Question) -> Json:
        config: Json = {"maxOutputTokens": question.max_tokens + reasoning_budget(question.effort)}
        if question.effort != "default":
            config["thinkingConfig"] = thinking_config(question.model, question.effort)
        return {
            "systemInstruction": {"parts": [{"text": question.system}]},
            "contents": [{"role": "user", "parts": [{"text": question.text}]}],
            "generationConfig": config,
        }

    def ask_after_head(self, body: Json, head: int, instruction: str, max_tokens: int) -> Json:
        contents = body["contents"] = body["contents"][:head]
        contents.append({"role": "user", "parts": [{"text": instruction}]})

        if str(get(body, "toolConfig", "functionCallingConfig", "mode")).upper() == "ANY":
            del body[spelled(body, "toolConfig")]
        config = body.pop(spelled(body, "generationConfig"), None) or {}
        for option in ANSWER_FORMS:
            config.pop(spelled(config, option), None)
        thinking = get(config, "thinkingConfig")
        level = str(get(thinking, "thinkingLevel")).lower()
        budget = number(get(thinking, "thinkingBudget")) or reasoning_budget(level)
        return body | {"generationConfig": config | {"maxOutputTokens": max_tokens + budget}}

    def absorb(self, reply: Reply, event: Json) -> None:
        if event.get("error"):
            reply.error = event
            return
        if usage := object_in(event.get("usageMetadata")):
            output = map(number, map(usage.get, ("candidatesTokenCount", "thoughtsTokenCount")))
            reply.usage = Usage(
                number(usage.get("promptTokenCount")) or reply.usage.prompt,
                number(usage.get("cachedContentTokenCount")) or reply.usage.cache_read,
                0,
                sum(output) or reply.usage.output,
                tier=tier_named(usage.get("serviceTier") or usage.get("trafficType")),
            )
            if fetched := number(usage.get("toolUsePromptTokenCount")):  # by a tool of its own
                reply.usage = replace(reply.usage, rounds=(reply.usage, Usage(fetched)))
        candidate = (objects_in(event.get("candidates")) or [{}])[0]
        parts = parts_of(candidate.get("content"))
        reply.text += [part["text"] for part in parts if is_text(part)]
        reply.calls_tool |= any(CALL in part for part in parts)
        if end := candidate.get("finishReason") or at(event, "promptFeedback", "blockReason"):
            reply.complete, reply.cut_off = True, end != "STOP"
            reply.calls_tool |= end in BOTCHED_CALLS
            if end in FILTERED or at(event, "promptFeedback", "blockReason"):
                reply.refusal = str(end)
        reply.started |= bool(parts or end)

    def answer_in(self, events: Sequence[Json]) -> list[Json]:
        first = (each for event in events for each in objects_in(event.get("candidates"))[:1])
        pieces = (part for candidate in first for part in parts_of(candidate.get("content")))
        parts: list[Json] = []
        for (has_text, _), run in groupby(pieces, lambda part: ("text" in part, is_text(part))):
            alike = list(run)
            parts += [alike[0] | {"text": joined(alike, "text")}] if has_text else alike
        return [{"role": "model", "parts": parts}]

    def error(self, status: int, message: str) -> Json:
        name = STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
        return {"error": {"code": status, "message": message, "status": name}}
