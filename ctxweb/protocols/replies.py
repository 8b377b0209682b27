"""Reads a provider's answer as it passes, streamed or whole, without changing a byte of it."""

import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ctxweb.core.messages import Message
from ctxweb.protocols.base import Protocol, Reply
from ctxweb.protocols.frames import FrameParser, opens_a_frame
from ctxweb.protocols.wire import Json, Unreadable, at, decode, objects_in

LINE_END = re.compile(rb"\r\n|\n|\r")  # and not U+2028, at which text readers split
LONGEST_OPENING = 65_536  # bytes of an array in which its first content is looked for
DONE = b"[DONE]"
LARGEST_EVENT = 32 * 2**20  # bytes; a larger one passes unread


class EventParser:
    """Server-sent events: bytes in, each event's data out.

    The SSE libraries own the response and hand back text, and the relay must pass on its bytes.
    """

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_return = False

    @property
    def is_between_events(self) -> bool:
        return not (self._line or self._data or self._after_return)

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        skip = self._after_return and chunk.startswith(b"\n")
        self._after_return = chunk.endswith(b"\r")
        *ended, rest = LINE_END.split(chunk[skip:])
        events = []
        for piece in ended:
            line = bytes(self._line) + piece if self._line else piece
            self._line.clear()
            if line.startswith(b"data:") and self._size < LARGEST_EVENT:
                self._data.append(line[5:].removeprefix(b" "))
                self._size += len(line)
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data, self._size = [], 0
        if len(self._line) < LARGEST_EVENT:
            self._line += rest
        return events


class ReplyReader:
    """A Content-Type may be missing or wrong, so a body is kept whole until it yields an event."""

    def __init__(self, protocol: Protocol, status: int, skim: bool = False) -> None:
        """With `skim`, only usage and errors are looked for once the content has started."""
        self.reply, self._skim = Reply(), skim
        self.events: list[Json] = []  # unless it skims
        self._is_done = False
        self._protocol, self._status = protocol, status
        self._events: EventParser | FrameParser = EventParser()
        self._whole: bytearray | None = bytearray()

    def feed(self, chunk: bytes) -> None:
        if self._skim and self.reply.started and self._is_of_no_interest(chunk):
            return
        if self._whole == bytearray() and opens_a_frame(chunk):
            self._events = FrameParser()
        self._take(self._events.feed(chunk) if self._status < 300 else [])
        if self._whole is not None and len(self._whole) < LARGEST_EVENT:
            self._whole += chunk
            if self._status < 300 and not self.reply.started:
                self.reply.started = self._lists_content(self._whole)

    @property
    def is_over(self) -> bool:
        """Whether the event has come that an agent may take for the last."""
        return self._is_done or (self.reply.complete and self.reply.usage.output > 0)

    def finish(self) -> Reply:
        if self._status >= 300:
            body = bytes(self._whole or b"").strip()
            text = body.decode(errors="replace") or f"HTTP {self._status}"
            self.reply.error = value_of(body) or text
            return self.reply
        self._take(self._events.feed(b"\n\n"))
        if self._whole and self._whole.strip():
            value = value_of(bytes(self._whole))
            for event in value if isinstance(value, list) else [value]:
                self._absorb(event)
        return self.reply

    def _is_of_no_interest(self, chunk: bytes) -> bool:
        """Most chunks are whole events without usage, and need not even be split."""
        whole_events = self._whole is None and self._events.is_between_events
        whole_events &= chunk.endswith(b"\n\n")
        return whole_events and not (DONE in chunk or self._tells_the_outcome(chunk))

    def _tells_the_outcome(self, data: bytes) -> bool:
        return b'"error"' in data or bool(self._protocol.states_usage.search(data))

    def _take(self, events: list[bytes]) -> None:
        for data in events:
            self._whole = None
            skims = self._skim and self.reply.started
            if data == DONE:
                self.reply.complete = self._is_done = True
            elif not skims or self._tells_the_outcome(data):
                self._absorb(value_of(data))

    def _lists_content(self, start: bytearray) -> bool:
        """Gemini may stream a JSON array, which must not be held back until its end."""
        so_far = Reply()
        with suppress(ValueError):
            for event in objects_in(from_json(start[:LONGEST_OPENING], allow_partial=True)):
                self._protocol.absorb(so_far, event)
        return so_far.started

    def _absorb(self, event: Any) -> None:
        try:
            if not isinstance(event, dict):
                raise Unreadable("an event is not a JSON object")
            if not self._skim:
                self.events.append(event)
            named = at(event.get("message") or event.get("response") or event, "model")
            if isinstance(named, str) and not self.reply.model:
                self.reply.model = named
            self._protocol.absorb(self.reply, event)
        except Unreadable:
            self.reply.started = True  # whatever it is, it is the agent's to see


def messages_in(protocol: Protocol, body: bytes) -> list[Message]:
    """What the model has said in a reply, or in as much of one as has come."""
    reader = ReplyReader(protocol, 200)
    reader.feed(body)
    reader.finish()
    with suppress(Unreadable):
        read = map(protocol.read, protocol.answer_in(reader.events))
        return [message for message in read if message.parts]
    return []


def value_of(data: bytes) -> Any:
    with suppress(Unreadable, RecursionError):
        return decode(data)
