"""The scripted provider's reply in each protocol, without streaming."""

import json

from ctxweb.core.usage import Usage
from ctxweb.demo.stories import Step
from ctxweb.protocols.wire import Json


def chat(step: Step, call_id: str, usage: Usage) -> Json:
    function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
    calls = {"tool_calls": [{"id": call_id, "type": "function", "function": function}]}
    message = {"role": "assistant", "content": step.said, **(calls if step.tool else {})}
    return {
        "choices": [{"message": message, "finish_reason": "tool_calls" if step.tool else "stop"}],
        "usage": {
            "prompt_tokens": usage.prompt,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read},
            "completion_tokens": usage.output,
        },
    }


def messages(step: Step, call_id: str, usage: Usage) -> Json:
    said: Json = {"type": "text", "text": step.said}
    call: Json = {"type": "tool_use", "id": call_id, "name": step.tool, "input": step.arguments}
    return {
        "type": "message",
        "role": "assistant",
        "content": [said] * bool(step.said) + [call] * bool(step.tool),
        "stop_reason": "tool_use" if step.tool else "end_turn",
        "usage": {
            "input_tokens": 0,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.prompt - usage.cache_read,
            "output_tokens": usage.output,
        },
    }


def responses(step: Step, call_id: str, usage: Usage) -> Json:
    content = [{"type": "output_text", "text": step.said}]
    said: Json = {"type": "message", "role": "assistant", "content": content}
    call: Json = {"type": "function_call", "call_id": call_id, "name": step.tool}
    call["arguments"] = json.dumps(step.arguments)
    return {
        "object": "response",
        "status": "completed",
        "output": [said] * bool(step.said) + [call] * bool(step.tool),
        "usage": {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cache_read},
            "output_tokens": usage.output,
        },
    }


WRITERS = {"chat": chat, "messages": messages, "responses": responses}
