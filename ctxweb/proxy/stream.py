"""A provider's reply on its way to the agent, byte for byte."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import cast

import httpx

from ctxweb.protocols.base import Protocol, Reply
from ctxweb.protocols.replies import ReplyReader
from ctxweb.proxy import asgi
from ctxweb.store import notices

MOST_HELD = 2**20  # bytes
LARGEST_COPY = 64 * 2**20


class Stream:
    def __init__(self, response: httpx.Response, protocol: Protocol | None, copies: bool) -> None:
        self.status, self.headers = response.status_code, response.headers
        self.committed = False  # the agent has been sent its status...
        self.delivered = False  # ...and what it takes for the end
        self.copy = bytearray()
        self._response, self._copies = response, copies
        # `aiter_raw` would add a generator and a buffer to the way of each chunk.
        self._chunks = aiter(cast(httpx.AsyncByteStream, response.stream))
        self._reader = ReplyReader(protocol, self.status, skim=True) if protocol else None
        self.reply = self._reader.reply if self._reader else Reply()
        self.reply.model = self.headers.get("x-ms-served-model", "")  # Azure's body lacks it
        declared = self.headers.get("content-length", "")
        self._unread = int(declared) if declared.isdecimal() else -1
        self._held = bytearray()
        self._holding: asyncio.Task[None] | None = None
        self._exhausted = False

    async def hold(self, seconds: float) -> None:
        """Keeps back what precedes any content, since an error may follow that a retry mends."""
        self._holding = asyncio.create_task(self._read_until_content())
        await asyncio.wait([self._holding], timeout=seconds)
        if self._holding.done():
            self._holding.result()

    async def _read_until_content(self) -> None:
        while chunk := await self._next():
            self._held += chunk
            reply = self.reply
            if self.committed or reply.started or reply.error or len(self._held) > MOST_HELD:
                return

    async def _next(self) -> bytes:
        """Empty at the end."""
        if self._exhausted:
            return b""
        chunk = await anext(self._chunks, b"")
        self._unread -= len(chunk)
        self._exhausted = not chunk or not self._unread
        if self._copies and len(self.copy) < LARGEST_COPY:
            self.copy += chunk
        try:
            if self._reader:
                self._reader.feed(chunk)
                if self._exhausted:
                    self._reader.finish()
        except Exception as error:
            notices.failure("read a reply, and relayed it as it came", error)
            self._reader, self.reply.started = None, True
        return chunk

    async def relay(self, send: asgi.Send, before_end: Callable[[], Awaitable[None]]) -> None:
        """Agents take the last event for the end, so the chunk that holds it waits too."""

        async def pass_on(chunk: bytes) -> None:
            ends = self._exhausted or (self._reader is not None and self._reader.is_over)
            if ends and not self.delivered:
                await before_end()
                self.delivered = True
            await send({"type": "http.response.body", "body": chunk, "more_body": True})

        self.committed = True
        headers = asgi.for_agent(self.headers.raw)
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        while self._held or self._holding:
            if self._held:
                held, self._held = self._held, bytearray()
                await pass_on(bytes(held))
            elif self._holding:
                await self._holding
                self._holding = None
        while not (self._exhausted and self.delivered):
            await pass_on(await self._next())

    async def close(self) -> None:
        if self._holding:
            self._holding.cancel()
            await asyncio.gather(self._holding, return_exceptions=True)
            self._holding = None
        await self._response.aclose()
