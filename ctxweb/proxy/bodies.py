"""Reads a request's body within the limits on one body and on all of them together."""

import asyncio
import ctypes
import gzip
import io
import platform
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import zstandard

from ctxweb.core.phrases import phrase
from ctxweb.protocols.wire import Unreadable
from ctxweb.proxy.asgi import Receive
from ctxweb.proxy.errors import ClientLeft, Refusal

MEGABYTE = 2**20
LARGEST_BODY = 256 * MEGABYTE  # after decompression
LARGEST_FORM = 8 * MEGABYTE  # for pages and the API
IN_FLIGHT = 1024 * MEGABYTE
TRIM_SECONDS = 5
HOW_TO_GO_ON = (
    ". To go on, start a new session with the hand-off file from this one's Checkpoints tab"
)

DECOMPRESSORS: dict[str, Callable[[IO[bytes]], IO[bytes] | gzip.GzipFile]] = {
    "gzip": lambda packed: gzip.GzipFile(fileobj=packed),
    "zstd": lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, read_across_frames=True
    ),
}


def growing() -> str:
    return phrase(
        "The agent resends its whole history, which is past half of ctxweb's limit of {size} MB "
        "a request. Run the agent's own /compact soon: that shortens what it sends, and ctxweb "
        "keeps the originals.",
        size=LARGEST_BODY // MEGABYTE,
    )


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

    async def trim_when_idle(self) -> None:
        """Until it is cancelled. glibc keeps the memory that large requests have freed."""
        while platform.libc_ver()[0] == "glibc":
            await asyncio.sleep(TRIM_SECONDS)
            if not self.total:
                await asyncio.to_thread(ctypes.CDLL(None).malloc_trim, 0)


@dataclass
class Share:
    """One request's part of the bytes in flight."""

    in_flight: InFlight
    largest: int
    size: int = 0

    def check(self, body_size: int, more: int) -> None:
        if body_size > self.largest:
            reason = f"the body is over the limit of {self.largest // MEGABYTE} MB"
            raise Refusal(413, reason + HOW_TO_GO_ON * (self.largest == LARGEST_BODY))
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
            raise Unreadable(phrase("it is not valid {encoding}", encoding=encoding)) from None
        return body.getvalue()
