"""Just enough of each wire protocol to play both of its sides, without streaming."""

import json
from abc import ABC, abstractmethod
from typing import Any

from ctxweb.core.usage import Usage
from ctxweb.demo.stories import Step

Json = dict[str, Any]


class Wire(ABC):
    path: str

    @abstractmethod
    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json: ...

    @abstractmethod
    def answer(self, step: Step, call_id: str) -> list[Json]:
        """The items that the model's step adds to the history."""

    @abstractmethod
    def result(self, text: str, call_id: str) -> Json: ...

    @abstractmethod
    def reply(self, answer: list[Json], usage: Usage) -> Json: ...


class Chat(Wire):
    path = "/v1/chat/completions"

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        return {
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "messages": [{"role": "system", "content": system}, *history],
        }

    def answer(self, step: Step, call_id: str) -> list[Json]:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        calls = {"tool_calls": [{"id": call_id, "type": "function", "function": function}]}
        return [{"role": "assistant", "content": step.said, **(calls if step.tool else {})}]

    def result(self, text: str, call_id: str) -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": text}

    def reply(self, answer: list[Json], usage: Usage) -> Json:
        finish = "tool_calls" if "tool_calls" in answer[0] else "stop"
        return {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": answer[0], "finish_reason": finish}],
            "usage": {
                "prompt_tokens": usage.prompt,
                "prompt_tokens_details": {"cached_tokens": usage.cache_read},
                "completion_tokens": usage.output,
            },
        }


class Messages(Wire):
    path = "/v1/messages"

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        tools = [
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in tools
        ]
        return {"max_tokens": 32_000, "tools": tools, "system": system, "messages": history}

    def answer(self, step: Step, call_id: str) -> list[Json]:
        blocks: list[Json] = [{"type": "text", "text": step.said}] if step.said else []
        if step.tool:
            call = {"id": call_id, "name": step.tool, "input": step.arguments}
            blocks.append({"type": "tool_use", **call})
        return [{"role": "assistant", "content": blocks}]

    def result(self, text: str, call_id: str) -> Json:
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        return {"role": "user", "content": [block]}

    def reply(self, answer: list[Json], usage: Usage) -> Json:
        calls = answer[0]["content"][-1]["type"] == "tool_use"
        return answer[0] | {
            "type": "message",
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {
                "input_tokens": 0,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.prompt - usage.cache_read,
                "output_tokens": usage.output,
            },
        }


class Responses(Wire):
    path = "/v1/responses"

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        tools = [{"type": "function", **tool} for tool in tools]
        return {"store": False, "tools": tools, "instructions": system, "input": history}

    def answer(self, step: Step, call_id: str) -> list[Json]:
        content = [{"type": "output_text", "text": step.said}]
        items: list[Json] = []
        if step.said:
            items.append({"type": "message", "role": "assistant", "content": content})
        if step.tool:
            call = {"call_id": call_id, "name": step.tool, "arguments": json.dumps(step.arguments)}
            items.append({"type": "function_call", **call})
        return items

    def result(self, text: str, call_id: str) -> Json:
        return {"type": "function_call_output", "call_id": call_id, "output": text}

    def reply(self, answer: list[Json], usage: Usage) -> Json:
        return {
            "object": "response",
            "status": "completed",
            "output": answer,
            "usage": {
                "input_tokens": usage.prompt,
                "input_tokens_details": {"cached_tokens": usage.cache_read},
                "output_tokens": usage.output,
            },
        }


CHAT, MESSAGES, RESPONSES = Chat(), Messages(), Responses()
BY_PATH = {wire.path: wire for wire in (CHAT, MESSAGES, RESPONSES)}
