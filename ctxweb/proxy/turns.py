"""A session does one thing at a time: each request is planned on what the one before has stored.

While the database fails, its writes wait here in their order, and nobody waits for them.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from ctxweb.core.phrases import phrase
from ctxweb.store import notices
from ctxweb.store.models import Session

SILENT_SECONDS = 30.0  # for a database that neither answers nor fails
CLOSING_SECONDS = 60.0
MOST_HELD = 512 * 2**20  # bytes of requests that wait to be written
OVERHEAD = 100_000  # bytes that a waiting write holds beside its request
DROPPED = phrase("The database is too slow to record every step, so totals will be low.")

Write = Callable[[], Awaitable[object]]


class Turns:
    def __init__(self, failing: asyncio.Event) -> None:
        """`failing` is set from a write that the database refuses to the next that it takes."""
        self._failing = failing
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._last_writes: dict[Hashable, asyncio.Task[None]] = {}
        self._held = 0
        self.unwritten = 0

    @asynccontextmanager
    async def take(self, key: Hashable) -> AsyncIterator[bool]:
        """Says whether the database is up to date with the session, and fit to be written to."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            while (is_current := await self.written(key)) and key in self._last_writes:
                pass  # another has come meanwhile
            yield is_current

    def write(self, key: Hashable, write: Write, size: int = 0) -> None:
        """It begins when the session's earlier writes have ended, and outlives its request."""
        if self._held > MOST_HELD:
            notices.add(DROPPED)
            return
        self._held, self.unwritten = self._held + size + OVERHEAD, self.unwritten + 1
        before = self._last_writes.get(key)
        self._last_writes[key] = asyncio.create_task(self._write(key, before, write, size))

    async def _write(
        self, key: Hashable, before: asyncio.Task[None] | None, write: Write, size: int
    ) -> None:
        try:
            if before:
                await before
                del before  # or a long line of finished tasks would stay in memory
            await write()
        except Session.DoesNotExist:
            pass  # it was deleted meanwhile
        except Exception as error:
            notices.failure("record a step: the next stores its text, but not its cost", error)
        self._held, self.unwritten = self._held - size - OVERHEAD, self.unwritten - 1
        if self._last_writes[key] is asyncio.current_task():
            del self._last_writes[key]

    async def written(self, key: Hashable, seconds: float = SILENT_SECONDS) -> bool:
        """A database that is only slow slows the agent, or a kill would take what has piled up."""
        last = self._last_writes.get(key)
        if last and not self._failing.is_set():
            failure = asyncio.create_task(self._failing.wait())
            try:
                await asyncio.wait(
                    [last, failure], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                failure.cancel()
        return (last is None or last.done()) and not self._failing.is_set()

    async def all_written(self, seconds: float) -> None:
        if self._last_writes:
            await asyncio.wait(self._last_writes.values(), timeout=seconds)

    async def aclose(self) -> None:
        await self.all_written(CLOSING_SECONDS)
        for last in self._last_writes.values():
            last.cancel()  # and with it the writes that it waits for
        await asyncio.gather(*self._last_writes.values(), return_exceptions=True)
