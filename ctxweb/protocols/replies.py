"""Reads a provider's answer as it passes, streamed or whole, without changing a byte of it."""

import re
from contextlib import suppress

from ctxweb.protocols.base import STATES_USAGE as STATES_USAGE
from ctxweb.protocols.base import Protocol, Reply
from ctxweb.protocols.wire import decode

LINE_END = re.compile(rb"\r\n|\n|\r")  # and not U+2028, at which text readers split
JSON_MARK = re.compile(rb'\\.?|["{}]', re.DOTALL)
LARGEST_EVENT = 32 * 2**20  # bytes; a larger one passes unread


class EventParser:
    """Server-sent events: bytes in, each event's data out."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_return = False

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


class ArrayParser:
    """A JSON array that is streamed: bytes in, each object out."""

    def __init__(self) -> None:
        self._object = bytearray()
        self._depth = 0
        self._in_string = self._after_backslash = False

    def feed(self, chunk: bytes) -> list[bytes]:
        objects, start = [], 0
        for mark in JSON_MARK.finditer(chunk, self._after_backslash):
            self._in_string ^= mark[0] == b'"'
            if self._in_string or mark[0] not in (b"{", b"}"):
                continue
            if not self._depth:
                start = mark.start()
            self._depth += 1 if mark[0] == b"{" else -1
            if not self._depth:
                objects.append(bytes(self._object) + chunk[start : mark.end()])
                self._object.clear()
        backslashes = len(chunk) - len(chunk[self._after_backslash :].rstrip(b"\\"))
        self._after_backslash = (backslashes - self._after_backslash) % 2 == 1
        if self._depth and len(self._object) < LARGEST_EVENT:
            self._object += chunk[start:]
        return objects


class ReplyReader:
    def __init__(self, protocol: Protocol, status: int, skim: bool = False) -> None:
        """With `skim`, only usage is looked for once the content has started."""
        self.reply, self._skim = Reply(), skim
        self._protocol, self._status = protocol, status
        self._events: EventParser | ArrayParser | None = None
        self._whole = bytearray()

    def feed(self, chunk: bytes) -> None:
        # The first byte tells a stream from JSON: a Content-Type may be missing or wrong.
        if not (self._events or self._whole):
            chunk = chunk.lstrip()
            if self._status < 300 and chunk[:1] not in b"{":
                self._events = ArrayParser() if chunk.startswith(b"[") else EventParser()
        if self._events:
            states_usage = self._protocol.states_usage.search
            for data in self._events.feed(chunk):
                if not (self._skim and self.reply.started) or states_usage(data):
                    self._absorb(data)
        elif len(self._whole) < LARGEST_EVENT:
            self._whole += chunk

    def finish(self) -> Reply:
        if self._events:
            self.feed(b"\n\n")
        elif self._status < 300:
            self._absorb(bytes(self._whole))
        else:
            self.reply.error = self._whole.decode(errors="replace") or f"HTTP {self._status}"
            with suppress(ValueError, RecursionError):
                self.reply.error = decode(bytes(self._whole)) or self.reply.error
        return self.reply

    def _absorb(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.reply.complete = True
            return
        try:
            self._protocol.absorb(self.reply, decode(data))
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            # Whatever it is, it is the agent's to see.
            self.reply.started = True
