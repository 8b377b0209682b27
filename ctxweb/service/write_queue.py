"""Keeps a session's writes in order, and off the path to the first byte."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from ctxweb.core.phrases import phrase
from ctxweb.store import notices
from ctxweb.store.models import Session

WRITE_WAIT_SECONDS = 1.0  # how long a request or a page waits for earlier writes
QUICK_REPLY = 0.05  # seconds: a step that ends within them is recorded once, not twice
# Seconds: while requests arrive closer than the first, their first bytes go before the writes.
LULL, LONGEST_BURST = 0.25, 4.0
MOST_HELD = 512 * 2**20  # bytes of requests that wait to be written
OVERHEAD = 100_000  # bytes that a waiting write holds beside its request


@dataclass(frozen=True)
class Work:
    run: Callable[[], Awaitable[None]]
    request_size: int


@dataclass
class SessionQueue:
    planning: asyncio.Condition = field(default_factory=asyncio.Condition)
    last_write: asyncio.Task[None] | None = None
    put_off: Work | None = None
    overdue: Work | None = None  # put off for longer, because of a burst


class WriteQueue:
    def __init__(self) -> None:
        self._queues: WeakValueDictionary[Hashable, SessionQueue] = WeakValueDictionary()
        self._writes: set[asyncio.Task[None]] = set()
        self._last_arrival = 0.0
        self._held = 0

    def queue(self, key: Hashable) -> SessionQueue:
        return self._queues.setdefault(key, SessionQueue())

    @asynccontextmanager
    async def turn(self, key: Hashable) -> AsyncIterator[None]:
        """One request of a session is planned at a time, on what the one before has written."""
        queue = self.queue(key)
        async with queue.planning:
            self._write_put_off(key, queue.put_off)
            await self.written(key)
            yield

    async def stand_aside(self, key: Hashable, seconds: float) -> None:
        """Sleeps within a turn, while other requests have theirs."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.queue(key).planning.wait()

    async def written(self, key: Hashable) -> None:
        queue = self.queue(key)
        self._write_put_off(key, queue.overdue)
        write, queue.overdue = queue.last_write, None
        if write and not write.done():
            await asyncio.wait([write], timeout=WRITE_WAIT_SECONDS)

    def write_soon(self, key: Hashable, work: Work) -> Callable[[], None]:
        """In a moment, or before the session's next turn. Returns what calls it off."""
        queue, loop = self.queue(key), asyncio.get_running_loop()
        self._write_put_off(key, queue.put_off)
        queue.put_off = work
        arrival = self._last_arrival = loop.time()

        def write_in_a_lull() -> None:
            lull = min(self._last_arrival + LULL, arrival + LONGEST_BURST)
            if queue.put_off is work and self._last_arrival > arrival and loop.time() < lull:
                queue.overdue = work
                loop.call_later(QUICK_REPLY, write_in_a_lull)
            else:
                self._write_put_off(key, work)

        def call_off() -> None:
            if queue.put_off is work:
                queue.put_off = None

        loop.call_later(QUICK_REPLY, write_in_a_lull)
        return call_off

    def _write_put_off(self, key: Hashable, work: Work | None) -> None:
        queue = self.queue(key)
        if work and queue.put_off is work:
            queue.put_off = None
            self.write(key, work)

    def write(self, key: Hashable, work: Work) -> None:
        queue = self.queue(key)
        if self._held > MOST_HELD:
            notices.add(
                phrase("The database is too slow to record every step, so totals will be low.")
            )
            return
        self._held += work.request_size + OVERHEAD

        async def after(earlier: asyncio.Task[None] | None) -> None:
            if earlier:
                await asyncio.wait([earlier])
            try:
                with suppress(Session.DoesNotExist):  # it was deleted meanwhile
                    await work.run()
            except Exception as error:
                notices.failure("record a step: the next stores its text, but not its cost", error)
            self._held -= work.request_size + OVERHEAD
            if queue.last_write is asyncio.current_task():
                queue.last_write = None

        queue.last_write = asyncio.create_task(after(queue.last_write))
        self._writes.add(queue.last_write)
        queue.last_write.add_done_callback(self._writes.discard)

    async def settled(self) -> None:
        if self._writes:
            await asyncio.wait(self._writes, timeout=WRITE_WAIT_SECONDS)

    async def aclose(self) -> None:
        await asyncio.gather(*self._writes)
