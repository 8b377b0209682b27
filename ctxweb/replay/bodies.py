"""A Chat Completions body as a log. It has no usage, and no times but for `pauses`."""

from collections.abc import Iterator
from contextlib import suppress

from ctxweb import agents
from ctxweb.agents import logs
from ctxweb.agents.base import Agent
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.wire import Json, Unreadable, as_text, at, number, object_in

STEP_SECONDS = 5  # where no pause is given


class BodyReader(logs.LogReader):
    """`pauses` maps a reply's index to the seconds before it; `human_turns` lists typed ones."""

    @staticmethod
    def recognises(line: Json) -> bool:
        messages = line.get("messages")
        return isinstance(messages, list) and any(at(each, "role") for each in messages)

    def read(self, line: Json) -> Iterator[logs.Record]:
        if not self.recognises(line):
            return
        model, pauses = logs.text(line.get("model")), object_in(line.get("pauses"))
        typed = line.get("human_turns")
        clock = 0
        for index, item in enumerate(line["messages"]):
            with suppress(Unreadable):
                message = PROTOCOLS["chat"].read(object_in(item))
                if message.role is Role.ASSISTANT:
                    clock += seconds_in(pauses.get(str(index))) or STEP_SECONDS
                elif isinstance(typed, list) and index not in typed:
                    message = Message(message.role, tuple(map(injected, message.parts)))
                if index == 0 and line.get("tools"):
                    tools = Part(Kind.STANDING, as_text(line["tools"]))
                    yield logs.Record(Message(Role.SYSTEM, (tools,)))
                yield logs.Record(message, clock, model=model)


def seconds_in(value: object) -> int:
    return number(int(value) if isinstance(value, float) and abs(value) < 2**40 else value)


def injected(part: Part) -> Part:
    return Part(Kind.EVENT, part.text) if part.kind is Kind.TYPED else part


def sender_of(body: Json) -> Agent:
    return agents.recognise({}, logs.text(at(body["messages"][0], "content")))
