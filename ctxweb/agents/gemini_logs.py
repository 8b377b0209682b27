"""The logs of Gemini CLI and of its fork Qwen Code, which both hold Gemini's parts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ctxweb.agents import logs
from ctxweb.core.messages import Kind, Message, Role
from ctxweb.core.usage import Usage
from ctxweb.protocols.base import Reply
from ctxweb.protocols.gemini import CALL, RESPONSE, Gemini
from ctxweb.protocols.wire import Json, at, number, object_in, objects_in

GEMINI = Gemini()
AFTER_A_SUMMARY = "Got it. Thanks for the additional context!"  # no model has said it


def parts_in(content: object) -> list[Json]:
    listed = content if isinstance(content, list) else [content]
    return objects_in([{"text": each} if isinstance(each, str) else each for each in listed])


class GeminiCliLog(logs.LogReader):
    """A message is written again whenever it grows, so each is held back until the next."""

    pattern = "*/chats/**/*.json*"

    def __init__(self) -> None:
        self.held: Json = {}
        self.is_typed: dict[str, bool] = {}  # by the ids of the messages so far
        self.subagent = False

    @staticmethod
    def folder(env: Mapping[str, str], home: Path) -> Path:
        return Path(env.get("GEMINI_CLI_HOME") or home) / ".gemini/tmp"

    @staticmethod
    def recognises(line: Json) -> bool:
        return "projectHash" in line and "sessionId" in line

    def read(self, line: Json) -> Iterator[logs.Record]:
        self.subagent |= line.get("kind") == "subagent"
        if (start := logs.text(line.get("$rewindTo"))) in (*self.is_typed, self.held.get("id")):
            yield from self.end()
            undone = list(self.is_typed)[list(self.is_typed).index(start) :]
            yield logs.Record(undone_turns=sum(map(self.is_typed.pop, undone)))
        for said in objects_in(line.get("messages")) or [line]:  # older versions write one document
            if (
                said.get("type") not in ("user", "gemini")
                or logs.text(said.get("id")) in self.is_typed
            ):
                continue
            if said.get("id") != self.held.get("id"):
                yield from self.end(any(RESPONSE in part for part in parts_in(said.get("content"))))
            self.held = said

    def end(self, results_follow: bool = False) -> Iterator[logs.Record]:
        """Older versions keep results only beside their calls."""
        said, self.held = self.held, {}
        if not said:
            return
        name, parts = logs.text(said.get("id")), parts_in(said.get("content"))
        record = logs.Record(time=logs.moment(said.get("timestamp")), subagent=self.subagent)
        self.is_typed[name] = False
        if said["type"] == "user":
            message = GEMINI.read({"parts": parts})
            typed = (part.text for part in message.parts if part.kind is Kind.TYPED)
            self.is_typed[name] = any(not each.startswith("<session_context>") for each in typed)
            yield replace(record, message=message)
        elif parts != [{"text": AFTER_A_SUMMARY}]:
            made = objects_in(said.get("toolCalls"))
            parts = [part for part in parts if not (made and CALL in part)]
            counts = ("input", "cached", "output", "thoughts")
            prompt, cached, output, thoughts = (number(at(said, "tokens", n)) for n in counts)
            yield replace(
                record,
                message=GEMINI.read(
                    {"role": "model", "parts": [*parts, *({CALL: c} for c in made)]}
                ),
                reply=name,
                usage=Usage(prompt, cached, 0, output + thoughts),
                model=logs.text(said.get("model")),
                provider="gemini",
            )
            results = [part for call in made for part in parts_in(call.get("result"))]
            if results and not results_follow:
                yield replace(record, message=GEMINI.read({"parts": results}))


class QwenCodeLog(logs.LogReader):
    pattern = "*/**/*.jsonl"

    @staticmethod
    def folder(env: Mapping[str, str], home: Path) -> Path:
        return Path(env.get("QWEN_HOME") or home / ".qwen").expanduser() / "projects"

    @staticmethod
    def recognises(line: Json) -> bool:
        return "parentUuid" in line and isinstance(at(line, "message", "parts"), list)

    def read(self, line: Json) -> Iterator[logs.Record]:
        record = logs.Record(
            time=logs.moment(line.get("timestamp")),
            id=logs.text(line.get("uuid")),
            parent=logs.text(line.get("parentUuid")),
            subagent=bool(line.get("isSidechain")),
        )
        said = object_in(line.get("message"))
        message: Message | None = GEMINI.read(said) if said else None
        if not (message and message.role is Role.ASSISTANT):
            yield replace(record, message=message)
            return
        reply = Reply()
        GEMINI.absorb(reply, {"usageMetadata": line.get("usageMetadata")})
        model = logs.text(line.get("model"))
        yield replace(record, message=message, reply=record.id, usage=reply.usage, model=model)
