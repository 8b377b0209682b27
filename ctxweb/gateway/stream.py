"""A provider's reply on its way to the agent, byte for byte."""

import asyncio
from typing import cast

import httpx

from ctxweb.gateway import asgi
from ctxweb.gateway.asgi import Send
from ctxweb.protocols.base import Protocol, Reply
from ctxweb.protocols.replies import ReplyReader
from ctxweb.store import notices

MOST_HELD = 2**20  # bytes


class Stream:
    def __init__(self, response: httpx.Response, protocol: Protocol | None) -> None:
        self.status = response.status_code
        self.committed = False  # the agent has been sent its status
        self._response = response
        # `aiter_raw` would add a generator and a buffer to the way of each chunk.
        self._chunks = aiter(cast(httpx.AsyncByteStream, response.stream))
        self._reader = protocol and ReplyReader(protocol, self.status, skim=True)
        self.reply = self._reader.reply if self._reader else Reply()
        self._held: list[bytes] = []
        self._holding: asyncio.Task[None] | None = None
        self._releasing = False
        self.ended = False

    async def hold(self, seconds: float) -> None:
        """Keeps back what precedes any content, since an error may follow that a retry mends."""
        self._holding = asyncio.create_task(self._read_until_content())
        await asyncio.wait([self._holding], timeout=seconds)
        if self._holding.done():
            self._holding.result()

    async def _read_until_content(self) -> None:
        while chunk := await self._next():
            self._held.append(chunk)
            reply = self.reply
            if (
                self._releasing
                or reply.started
                or reply.error
                or sum(map(len, self._held)) > MOST_HELD
            ):
                return

    async def _next(self) -> bytes:
        """Empty at the end."""
        chunk = b"" if self.ended else await anext(self._chunks, b"")
        try:
            if self._reader and chunk:
                self._reader.feed(chunk)
            elif self._reader and not self.ended:
                self._reader.finish()
        except Exception as error:
            notices.failure("read a reply, and relayed it as it came", error)
            self._reader, self.reply.started = None, True
        self.ended = not chunk
        return chunk

    async def relay(self, send: Send) -> None:
        self.committed = self._releasing = True
        headers = asgi.for_agent(self._response.headers.raw)
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        while self._held or self._holding:
            if self._held:
                held, self._held = b"".join(self._held), []
                await send({"type": "http.response.body", "body": held, "more_body": True})
            elif self._holding:
                await self._holding
                self._holding = None
        while chunk := await self._next():
            await send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def close(self) -> None:
        if self._holding:
            self._holding.cancel()
            await asyncio.gather(self._holding, return_exceptions=True)
            self._holding = None
        await self._response.aclose()
