"""Keeps a session's writes in order, and off the path to the first byte."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from ctxweb.store import notices
from ctxweb.store.models import Session

PATIENCE = 1.0  # seconds that a request or a page waits for earlier writes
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
class Book:
    planning: asyncio.Condition = field(default_factory=asyncio.Condition)
    last_write: asyncio.Task[None] | None = None
    put_off: Work | None = None
    overdue: Work | None = None  # put off for longer, because of a burst


class Bookkeeper:
    def __init__(self) -> None:
        self._books: WeakValueDictionary[Hashable, Book] = WeakValueDictionary()
        self._writes: set[asyncio.Task[None]] = set()
        self._last_arrival = 0.0
        self._held = 0

    def book(self, key: Hashable) -> Book:
        return self._books.setdefault(key, Book())

    @asynccontextmanager
    async def turn(self, key: Hashable) -> AsyncIterator[None]:
        """One request of a session is planned at a time, on what the one before has written."""
        book = self.book(key)
        async with book.planning:
            self._write_put_off(key, book.put_off)
            await self.written(key)
            yield

    async def stand_aside(self, key: Hashable, seconds: float) -> None:
        """Sleeps within a turn, while other requests have theirs."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.book(key).planning.wait()

    async def written(self, key: Hashable) -> None:
        book = self.book(key)
        self._write_put_off(key, book.overdue)
        write, book.overdue = book.last_write, None
        if write and not write.done():
            await asyncio.wait([write], timeout=PATIENCE)

    def write_soon(self, key: Hashable, work: Work) -> Callable[[], None]:
        """In a moment, or before the session's next turn. Returns what calls it off."""
        book, loop = self.book(key), asyncio.get_running_loop()
        self._write_put_off(key, book.put_off)
        book.put_off = work
        arrival = self._last_arrival = loop.time()

        def write_in_a_lull() -> None:
            lull = min(self._last_arrival + LULL, arrival + LONGEST_BURST)
            if book.put_off is work and self._last_arrival > arrival and loop.time() < lull:
                book.overdue = work
                loop.call_later(QUICK_REPLY, write_in_a_lull)
            else:
                self._write_put_off(key, work)

        def call_off() -> None:
            if book.put_off is work:
                book.put_off = None

        loop.call_later(QUICK_REPLY, write_in_a_lull)
        return call_off

    def _write_put_off(self, key: Hashable, work: Work | None) -> None:
        book = self.book(key)
        if work and book.put_off is work:
            book.put_off = None
            self.write(key, work)

    def write(self, key: Hashable, work: Work) -> None:
        book = self.book(key)
        if self._held > MOST_HELD:
            notices.add("The database is too slow to record every step, so totals will be low.")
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
            if book.last_write is asyncio.current_task():
                book.last_write = None

        book.last_write = asyncio.create_task(after(book.last_write))
        self._writes.add(book.last_write)
        book.last_write.add_done_callback(self._writes.discard)

    async def settled(self) -> None:
        if self._writes:
            await asyncio.wait(self._writes, timeout=PATIENCE)

    async def aclose(self) -> None:
        await asyncio.gather(*self._writes)
