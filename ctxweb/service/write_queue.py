"""Keeps each session's writes in order, and out of the way of first bytes and of streams."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from ctxweb.core.phrases import phrase
from ctxweb.store import notices
from ctxweb.store.models import Session

WRITE_WAIT_SECONDS = 1.0  # how long a request or a page waits for a write
# Python runs one thread at a time, so with this many calls open, each write delays many chunks.
CROWD = 20
CROWD_SECONDS = 10.0  # for which a write that nobody waits for then stands back
PACE_SECONDS = 0.05
MOST_HELD = 512 * 2**20  # bytes of requests that wait to be written
OVERHEAD = 100_000  # bytes that a waiting write holds beside its request


@dataclass(eq=False)
class Work:
    run: Callable[[], Awaitable[None]]
    request_size: int
    due_at: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class SessionQueue:
    planning: asyncio.Condition = field(default_factory=asyncio.Condition)
    waiting: deque[Work] = field(default_factory=deque)
    writing: asyncio.Task[None] | None = None
    writing_since: float = 0  # of the one write that is under way


class WriteQueue:
    def __init__(self) -> None:
        self._queues: WeakValueDictionary[Hashable, SessionQueue] = WeakValueDictionary()
        self._waiting: dict[Work, SessionQueue] = {}  # oldest first
        self._writing: set[asyncio.Task[None]] = set()
        self._has_work = asyncio.Event()
        self._pacing = asyncio.create_task(self._write_one_by_one())
        self._held = self._open_calls = 0
        self._last_written_at = 0.0

    def queue(self, key: Hashable) -> SessionQueue:
        return self._queues.setdefault(key, SessionQueue())

    @contextmanager
    def open_call(self) -> Iterator[None]:
        self._open_calls += 1
        try:
            yield
        finally:
            self._open_calls -= 1

    @asynccontextmanager
    async def turn(self, key: Hashable) -> AsyncIterator[None]:
        """One request of a session is planned at a time, on what the one before has written."""
        queue = self.queue(key)
        async with queue.planning:
            self._start(queue)
            await self.written(key)
            yield

    async def stand_aside(self, key: Hashable, seconds: float) -> None:
        """Sleeps within a turn, while other requests have theirs."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.queue(key).planning.wait()

    async def written(self, key: Hashable) -> None:
        """Waits for the session's writes that have begun, unless the database is stuck.

        While it is only slow, agents are slowed too, or a kill would take all that has piled up.
        """
        if (queue := self._queues.get(key)) and queue.writing:
            moved_at = max(queue.writing_since, self._last_written_at)
            seconds = moved_at + WRITE_WAIT_SECONDS - time.monotonic()
            await asyncio.wait([queue.writing], timeout=max(seconds, 0))

    def write(self, key: Hashable, work: Work) -> None:
        """When it is due and there is time, or else before the session's next turn."""
        if self._held > MOST_HELD:
            notices.add(
                phrase("The database is too slow to record every step, so totals will be low.")
            )
            return
        self._held += work.request_size + OVERHEAD
        self._waiting[work] = queue = self.queue(key)
        queue.waiting.append(work)
        self._has_work.set()

    def call_off(self, work: Work) -> None:
        if queue := self._waiting.pop(work, None):
            queue.waiting.remove(work)
            self._held -= work.request_size + OVERHEAD

    async def _write_one_by_one(self) -> None:
        while True:
            self._has_work.clear()
            if queue := self._next_due():
                await asyncio.wait([self._write_all(queue)], timeout=PACE_SECONDS)
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(PACE_SECONDS / 2 if self._waiting else None):
                        await self._has_work.wait()

    def _next_due(self) -> SessionQueue | None:
        latest = time.monotonic() - CROWD_SECONDS * (self._open_calls >= CROWD)
        for work, queue in self._waiting.items():
            if work.due_at <= latest and not queue.writing:
                return queue
            if work.due_at > latest + CROWD_SECONDS / 2:  # and so are all that came after it
                break
        return None

    def _start(self, queue: SessionQueue) -> None:
        if queue.waiting and not queue.writing:
            self._write_all(queue)

    def _write_all(self, queue: SessionQueue) -> asyncio.Task[None]:
        queue.writing_since = time.monotonic()
        queue.writing = asyncio.create_task(self._drain(queue))
        self._writing.add(queue.writing)
        queue.writing.add_done_callback(self._writing.discard)
        return queue.writing

    async def _drain(self, queue: SessionQueue) -> None:
        while queue.waiting:
            work, queue.writing_since = queue.waiting.popleft(), time.monotonic()
            del self._waiting[work]
            try:
                with suppress(Session.DoesNotExist):  # it was deleted meanwhile
                    await work.run()
            except Exception as error:
                notices.failure("record a step: the next stores its text, but not its cost", error)
            self._held -= work.request_size + OVERHEAD
            self._last_written_at = time.monotonic()
        queue.writing = None

    async def settled(self) -> None:
        """Waits for all that is due, but not for long."""
        now = time.monotonic()
        for queue in [queue for work, queue in self._waiting.items() if work.due_at <= now]:
            self._start(queue)
        if self._writing:
            await asyncio.wait(self._writing, timeout=WRITE_WAIT_SECONDS)

    async def aclose(self) -> None:
        self._pacing.cancel()
        for queue in list(self._waiting.values()):
            self._start(queue)
        await asyncio.gather(self._pacing, *self._writing, return_exceptions=True)
