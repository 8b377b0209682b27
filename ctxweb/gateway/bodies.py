"""Reads a request's body within the limits on one body and on all of them together."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import IO

import zstandard

from ctxweb.gateway.asgi import Receive
from ctxweb.gateway.refusal import Refusal
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import Unreadable

MEGABYTE = 2**20
LARGEST_BODY = 256 * MEGABYTE  # after decompression
LARGEST_FORM = 8 * MEGABYTE  # for pages and the API
IN_FLIGHT = 1024 * MEGABYTE
# Decoded, a value takes up to a hundred times the memory of its bytes.
MOST_MESSAGES, MOST_VALUES = 200_000, 5_000_000

DECOMPRESSORS: dict[str, Callable[[IO[bytes]], IO[bytes] | gzip.GzipFile]] = {
    "gzip": lambda packed: gzip.GzipFile(fileobj=packed),
    "zstd": lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, read_across_frames=True
    ),
}


class ClientLeft(Exception):
    pass


@dataclass
class InFlight:
    total: int = 0

    @contextmanager
    def share(self, largest: int) -> Iterator["Share"]:
        share = Share(self, largest)
        try:
            yield share
        finally:
            self.total -= share.size


@dataclass
class Share:
    """One request's part of the bytes in flight."""

    in_flight: InFlight
    largest: int
    size: int = 0

    def check(self, body_size: int, more: int) -> None:
        if body_size > self.largest:
            raise Refusal(413, f"the body is over the limit of {self.largest // MEGABYTE} MB")
        if self.in_flight.total + more > IN_FLIGHT:
            raise Refusal(503, f"over {IN_FLIGHT // MEGABYTE} MB of requests are in flight")

    def add(self, body: io.BytesIO, chunk: bytes) -> None:
        self.check(body.tell() + len(chunk), len(chunk))
        self.size += len(chunk)
        self.in_flight.total += len(chunk)
        body.write(chunk)

    async def receive(self, receive: Receive, declared: str) -> bytes:
        if declared.isdecimal():
            self.check(int(declared), int(declared))
        body = io.BytesIO()
        while True:
            event = await receive()
            if event["type"] == "http.disconnect":
                raise ClientLeft
            self.add(body, event.get("body", b""))
            if not event.get("more_body"):
                return body.getvalue()

    async def decompress(self, packed: bytes, encoding: str) -> bytes:
        encoding = encoding.strip().lower()
        if encoding in ("", "identity"):
            return packed
        if encoding not in DECOMPRESSORS:
            raise Unreadable("its Content-Encoding is neither gzip nor zstd")
        body, source = io.BytesIO(), DECOMPRESSORS[encoding](io.BytesIO(packed))
        try:
            while chunk := await asyncio.to_thread(source.read, MEGABYTE):
                self.add(body, chunk)
        except (OSError, EOFError, zlib.error, zstandard.ZstdError):
            raise Unreadable(f"it is not valid {encoding}") from None
        return body.getvalue()


def split(protocol: Protocol, body: bytes) -> Request:
    if has_too_many_values(body):
        raise Refusal(413, f"the body is over the limit of {MOST_VALUES:,} values")
    request = Request.split(protocol, body)
    if len(request.items) > MOST_MESSAGES:
        raise Refusal(413, f"the history is over the limit of {MOST_MESSAGES:,} messages")
    return request


def has_too_many_values(body: bytes) -> bool:
    """Without decoding: outside strings, a comma or a bracket stands before each value."""

    def has_too_many_marks(pieces: Iterator[bytes]) -> bool:
        marks = (len(piece) - len(piece.translate(None, b",[{")) for piece in pieces)
        return any(total > MOST_VALUES for total in accumulate(marks))

    return (
        len(body) > MOST_VALUES
        and has_too_many_marks(megabytes_of(body))
        and has_too_many_marks(outside_strings(body))
    )


def megabytes_of(body: bytes) -> Iterator[bytes]:
    return (body[start : start + MEGABYTE] for start in range(0, len(body), MEGABYTE))


def outside_strings(body: bytes) -> Iterator[bytes]:
    in_string, escape = 0, b""
    for megabyte in megabytes_of(body):
        plain = (escape + megabyte).replace(b"\\\\", b"").replace(b'\\"', b"")
        pieces = plain.split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string, escape = (in_string + len(pieces) - 1) % 2, b"\\" * plain.endswith(b"\\")
