"""The agent's side of each protocol: enough for `check` and `demo` to converse with tools."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass

from ctxweb.protocols import clouds, models
from ctxweb.protocols.content import MARKER
from ctxweb.protocols.wire import Json, at, objects_in

ANSWER_TOKENS, THINKING_TOKENS = 256, 2_048
CACHED = {MARKER: {"type": "ephemeral"}}


@dataclass(frozen=True)
class Dialect(ABC):
    host: str
    model: str

    @property
    def headers(self) -> dict[str, str]:
        return {}

    @property
    def cap(self) -> int:
        thinks = models.reasons_unasked(self.model) or models.claude_version(self.model)
        return ANSWER_TOKENS + THINKING_TOKENS * bool(thinks)

    def path(self, usual: str) -> str:
        return usual

    @abstractmethod
    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json: ...

    def user(self, text: str) -> Json:
        return {"role": "user", "content": text}

    @abstractmethod
    def step(self, answer: Json) -> list[Json]:
        """The model's step, as it goes back into the history."""

    @abstractmethod
    def results(self, step: list[Json], text: str) -> list[Json]:
        """An answer to each of the step's calls; nothing if it made none."""


class Chat(Dialect):
    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        messages = [{"role": "system", "content": system}, *history[:-1], dict(history[-1])]
        if models.claude_version(self.model):
            messages[-1]["content"] = [{"type": "text", "text": messages[-1]["content"], **CACHED}]
        return {
            "model": self.model,
            "max_completion_tokens" if self.host == "api.openai.com" else "max_tokens": self.cap,
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "messages": messages,
        }

    def step(self, answer: Json) -> list[Json]:
        return objects_in([choice.get("message") for choice in objects_in(answer.get("choices"))])

    def results(self, step: list[Json], text: str) -> list[Json]:
        calls = [call for message in step for call in objects_in(message.get("tool_calls"))]
        return [{"role": "tool", "tool_call_id": call.get("id"), "content": text} for call in calls]


class Messages(Dialect):
    @property
    def is_strict(self) -> bool:
        """Older accounts let a broken signature pass, unless they are asked not to."""
        is_claude = self.host == "api.anthropic.com" and models.claude_version(self.model)
        return bool(is_claude) and models.may_bind_thinking(self.model)

    @property
    def headers(self) -> dict[str, str]:
        return {"anthropic-beta": "thinking-binding-controls-2026-08-01"} if self.is_strict else {}

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        messages = [*history[:-1], copy.deepcopy(history[-1])]
        messages[-1]["content"][-1] |= CACHED
        body: Json = {
            "model": self.model,
            "max_tokens": self.cap,
            "system": [{"type": "text", "text": system, **CACHED}],
            "tools": [
                {"input_schema" if key == "parameters" else key: tool[key] for key in tool}
                for tool in tools
            ],
            "messages": messages,
        }
        if version := models.claude_version(self.model):
            manual = {"type": "enabled", "budget_tokens": THINKING_TOKENS // 2}
            body["thinking"] = {"type": "adaptive"} if version >= (4, 6) else manual
        if self.is_strict:
            body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "error"}
        return body

    def user(self, text: str) -> Json:
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def step(self, answer: Json) -> list[Json]:
        blocks = objects_in(answer.get("content"))
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def results(self, step: list[Json], text: str) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": block.get("id"), "content": text}
            for message in step
            for block in message["content"]
            if block.get("type") == "tool_use"
        ]
        return [{"role": "user", "content": blocks}] if blocks else []


class Responses(Dialect):
    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        body = {
            "model": self.model,
            "max_output_tokens": self.cap,
            "store": False,
            "instructions": system,
            "tools": [{"type": "function", **tool} for tool in tools],
            "input": history,
        }
        reasoning = {"reasoning": {"effort": "low"}, "include": ["reasoning.encrypted_content"]}
        return body | reasoning if models.reasons_unasked(self.model) else body

    def step(self, answer: Json) -> list[Json]:
        return objects_in(answer.get("output"))

    def results(self, step: list[Json], text: str) -> list[Json]:
        ids = [item.get("call_id") for item in step if item.get("type") == "function_call"]
        return [{"type": "function_call_output", "call_id": each, "output": text} for each in ids]


class Gemini(Dialect):
    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        return {
            "systemInstruction": {"parts": [{"text": system}]},
            "tools": [{"functionDeclarations": tools}],
            "contents": history,
            "generationConfig": {"maxOutputTokens": self.cap},
        }

    def user(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def step(self, answer: Json) -> list[Json]:
        contents = [candidate.get("content") for candidate in objects_in(answer.get("candidates"))]
        return [content for content in objects_in(contents) if objects_in(at(content, "parts"))]

    def results(self, step: list[Json], text: str) -> list[Json]:
        calls = objects_in([at(part, "functionCall") for item in step for part in item["parts"]])
        named = [{key: call[key] for key in ("id", "name") if key in call} for call in calls]
        parts = [{"functionResponse": each | {"response": {"output": text}}} for each in named]
        return [{"role": "user", "parts": parts}] if parts else []


class Enveloped(Messages):
    """The check reads whole answers, where ctxweb's own calls to a cloud are streamed."""

    envelope: clouds.Enveloped

    def path(self, usual: str) -> str:
        return usual.removesuffix("-with-response-stream").replace(":streamRaw", ":raw")

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        body = self.envelope.enveloped(super().request(system, tools, history))
        body.pop("stream", None)
        return body


class Vertex(Enveloped):
    envelope = clouds.Vertex()


class Bedrock(Enveloped):
    envelope = clouds.Bedrock()


DIALECTS: dict[str, type[Dialect]] = {
    "chat": Chat,
    "messages": Messages,
    "responses": Responses,
    "gemini": Gemini,
    "vertex": Vertex,
    "bedrock": Bedrock,
}
