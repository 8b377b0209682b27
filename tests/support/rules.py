"""Why a strict provider would refuse a request. Written apart from the code under test."""

import hashlib
import json

SORTED = json.JSONEncoder(sort_keys=True)
UNBOUND_MODELS = ("claude-opus-4-8", "claude-opus-5", "claude-fable-5")  # any prefix will do
ALWAYS_THINKING = ("claude-opus-5-5", "claude-fable-5", "claude-fable-5-2", "house-opus")
WITHOUT_MINIMAL = ("gemini-3.1-pro-preview", "gemini-3.7-flash", "gemini-3.8-flash")
LITE = "x-openai-internal-codex-responses-lite"


def protocol_of(path):
    path = path.partition("?")[0]
    endings = {"/chat/completions": "chat", "/messages": "messages", "/responses": "responses"}
    endings |= dict.fromkeys([":generateContent", ":streamGenerateContent"], "gemini")
    return next((name for ending, name in endings.items() if path.endswith(ending)), None)


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def units(protocol, body):
    """The prompt in the order of a provider's cache, without cache markers."""
    if protocol == "messages":
        tools = [("tool", tool) for tool in body.get("tools", [])]
        system = [("system", block) for block in blocks(body.get("system"))]
        said = [(m["role"], block) for m in body["messages"] for block in blocks(m["content"])]
        pieces = [
            [role, {key: value for key, value in block.items() if key != "cache_control"}]
            for role, block in tools + system + said
        ]
    elif protocol == "gemini":
        said = [[each.get("role"), part] for each in body["contents"] for part in each["parts"]]
        pieces = [body.get("tools"), body.get("systemInstruction"), *said]
    else:
        history = body["messages"] if protocol == "chat" else body["input"]
        history = [history] if isinstance(history, str) else history
        pieces = [body.get("tools"), body.get("instructions"), *history]
    return list(map(SORTED.encode, pieces))


def signature_after(prefix):
    unsigned = (unit for unit in prefix if '"type": "thinking"' not in unit)
    return hashlib.sha256("".join(unsigned).encode()).hexdigest()[:24]


def signature_of(call):
    return hashlib.sha256(SORTED.encode([call["name"], call["args"]]).encode()).hexdigest()[:24]


def refusal(protocol, body, headers=()):
    if LITE in headers and (
        body.get("parallel_tool_calls") is not False
        or body.get("reasoning", {}).get("context") != "all_turns"
    ):
        return "Responses-Lite requires parallel_tool_calls false and reasoning.context all_turns"
    if protocol == "gemini" and "Bearer ya29." in str(headers) and mixes_parts(body):  # Vertex
        return "Requests ending with a model turn are not supported."
    if json.dumps(body).count('"cache_control"') > 4:
        return "there are more than four cache markers"
    if body.get("tools") == [] or ("tool_choice" in body and not body.get("tools")):
        return "tools is empty, or tool_choice has no tools"
    check = {"chat": check_chat, "messages": check_messages, "responses": check_responses}
    check["gemini"] = check_gemini
    return next(check[protocol](body), None)


def mixes_parts(body):
    kinds = ({"functionResponse" in part for part in each["parts"]} for each in body["contents"])
    return {True, False} in kinds


def signature_on_chat(body, position):
    """Claude's, over all that precedes a message."""
    thinking = ("thinking_blocks", "reasoning_details")
    bare = [{k: v for k, v in m.items() if k not in thinking} for m in body["messages"][:position]]
    return signature_after(map(SORTED.encode, [body.get("tools"), *bare]))


def check_chat(body):
    waiting = []
    for position, message in enumerate(body["messages"]):
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "a result has no call"
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            yield "a call has no result"
        waiting = [call["id"] for call in message.get("tool_calls") or []]
        for block in message.get("thinking_blocks") or message.get("reasoning_details") or []:
            is_bound = "signature" in block and body["model"] not in UNBOUND_MODELS
            if is_bound and block["signature"] != signature_on_chat(body, position):
                yield "Invalid `signature` in `thinking` block"
        if message["role"] == "system" and position:
            yield "a system message is not the first"
        thinks = body.get("tools") and body.get("thinking")
        if message["role"] == "assistant" and thinks and "reasoning_content" not in message:
            yield "reasoning_content must be passed back"
    if waiting:
        yield "a call has no result"
    if "user" not in [message["role"] for message in body["messages"]]:
        yield "there is no user message"


def check_messages(body):
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    if roles[0] != "user" or roles[-1] == "assistant":
        yield "messages must start with the user and not end with the assistant"
    yield from check_thinking(body)
    yield from check_tool_changes(body)
    waiting = set()
    for position, message in enumerate(messages):
        content = blocks(message["content"])
        if message["role"] == "system":
            if roles[position - 1] != "user" or roles[position + 1 : position + 2] == ["user"]:
                yield "a system message is out of place"
            continue
        if not content or any(b["type"] == "text" and not b["text"].strip() for b in content):
            yield "a message or a text is empty"
        results = [block for block in content if block["type"] == "tool_result"]
        if results != content[: len(results)]:
            yield "results must come first"
        if {result["tool_use_id"] for result in results} != waiting:
            yield "calls and results do not pair"
        waiting = {block["id"] for block in content if block["type"] == "tool_use"}
    prefix = hashlib.sha256()
    for unit in units("messages", body):
        if '"type": "thinking"' not in unit:
            prefix.update(unit.encode())
        elif body["model"] in UNBOUND_MODELS:
            continue
        elif json.loads(unit)[1]["signature"] != prefix.hexdigest()[:24]:
            yield "Invalid `signature` in `thinking` block"


def check_thinking(body):
    disabled = body.get("thinking", {}).get("type") == "disabled"
    if disabled and body["model"] in ALWAYS_THINKING:
        yield '"thinking.type.disabled" is not supported for this model'
    if disabled and "clear_thinking" in json.dumps(body.get("context_management")):
        yield "`clear_thinking_20251015` strategy requires `thinking` to be enabled"


def check_tool_changes(body):
    known = {tool.get("name") for tool in body.get("tools") or []}
    for block in (block for message in body["messages"] for block in blocks(message["content"])):
        if block["type"] == "tool_result":
            kinds = {each["type"] for each in blocks(block.get("content"))}
            if "tool_reference" in kinds and len(kinds) > 1:
                yield "tool references cannot be mixed with other content"
        elif block["type"] not in ("tool_addition", "tool_removal"):
            continue
        elif "definition" in block["tool"]:
            known.add(block["tool"]["definition"]["name"])
        elif block["tool"]["name"] not in known:
            yield f"tool_reference_unresolved: {block['tool']['name']}"


def asks_for_reasoning(text):
    """What Claude declines as an attempt to extract its reasoning."""
    return "<analysis>" in text or "thinking]" in text


def check_responses(body):
    waiting, reasoned, previous = set(), False, None
    for item in [] if isinstance(body["input"], str) else body["input"]:
        kind = item.get("type", "message")
        by_model = kind in ("reasoning", "function_call") or item.get("role") == "assistant"
        if previous == "reasoning" and not by_model:
            yield "a reasoning item has no follower"
        reasoned, previous = by_model and (reasoned or kind == "reasoning"), kind
        if kind == "function_call":
            if "id" in item and not reasoned:
                yield "a call has no reasoning item"
            waiting.add(item["call_id"])
        elif kind == "function_call_output" and "previous_response_id" not in body:
            if item["call_id"] not in waiting:
                yield "an output has no call"
            waiting.remove(item["call_id"])
    if waiting:
        yield "a call has no output"


def check_gemini(body):
    if not {"model", "stream", "messages", "max_tokens"}.isdisjoint(body):
        yield "there is an unknown field"
    tools = body.get("tools") or []
    if any(not tool or tool.get("functionDeclarations") == [] for tool in tools):
        yield "a tool is empty"
    roles = [each.get("role", "user") for each in body["contents"]]
    if roles[0] != "user" or roles[-1] != "user":
        yield "contents must start and end with the user"
    waiting, signed = [], True
    for role, each in zip(roles, body["contents"], strict=True):
        if not each["parts"]:
            yield "a content has no parts"
        if role == "model":
            calls = [part for part in each["parts"] if "functionCall" in part]
            for first in [] if waiting else calls[:1]:
                valid = signature_of(first["functionCall"]), "skip_thought_signature_validator"
                signed &= first.get("thoughtSignature") in valid
            waiting += [part["functionCall"]["name"] for part in calls]
            continue
        answered = [p["functionResponse"]["name"] for p in each["parts"] if "functionResponse" in p]
        if answered != waiting:
            yield "calls and responses do not pair"
        waiting, signed = [], signed or not answered  # only the current turn is checked
    if not signed:
        yield "Function call is missing a thought_signature"
