"""AWS's binary event stream, in which Bedrock sends the events of Messages."""

from base64 import b64decode

from botocore.eventstream import EventStreamBuffer, EventStreamMessage, ParserError

from ctxweb.protocols.wire import as_text, at, decode, encode

ERROR_TYPES = {"validationException": "invalid_request_error"}


def opens_a_frame(chunk: bytes) -> bool:
    """A frame starts with its length in four bytes, and no text starts with a zero."""
    return chunk.startswith(b"\0")


class FrameParser:
    """Bytes in, each event's data out. After a damaged frame the rest passes unread."""

    is_between_events = False  # so that no chunk is skipped

    def __init__(self) -> None:
        self._buffer: EventStreamBuffer | None = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[bytes]:
        events: list[bytes] = []
        if self._buffer is not None:
            self._buffer.add_data(chunk)
            try:
                events.extend(map(event_in, self._buffer))
            except (ParserError, ValueError, TypeError):
                self._buffer = None
                events.append(b"")  # unreadable, so nothing more is held back
        return events


def event_in(frame: EventStreamMessage) -> bytes:
    headers, payload = frame.headers, decode(frame.payload or b"{}")
    if headers.get(":message-type") == "event":
        return b64decode(at(payload, "bytes") or "") or b'{"type":"ping"}'
    kind = as_text(headers.get(":exception-type") or headers.get(":error-code"))
    message = at(payload, "message") or at(payload, "Message") or headers.get(":error-message")
    error = {"type": ERROR_TYPES.get(kind, kind), "message": message or kind}
    return encode({"type": "error", "error": error})
