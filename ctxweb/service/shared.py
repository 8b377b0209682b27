"""What the requests of one process share."""

from collections.abc import Callable

import httpx

from ctxweb.service.callers import Callers
from ctxweb.service.discovery import Discovery
from ctxweb.service.first_release import FirstRelease
from ctxweb.service.memory import Memory
from ctxweb.service.pauses import Pauses
from ctxweb.service.planner import Planner
from ctxweb.service.reader import Reader
from ctxweb.service.write_queue import WriteQueue
from ctxweb.store.threads import PersistentThreads, Threads

LOCK_WAIT_SECONDS = 1  # where an agent waits too


class Shared:
    def __init__(
        self, http: httpx.AsyncClient, callers: Callers, wake_worker: Callable[[], None]
    ) -> None:
        self.callers, self.wake_worker = callers, wake_worker
        # Apart, so that neither a slow write nor a huge checkpoint holds up a first byte.
        self.threads = Threads("planner", 4, LOCK_WAIT_SECONDS)
        self.writers = PersistentThreads("writer", 2)
        self.slow_threads = Threads("recovery", 2, LOCK_WAIT_SECONDS)
        self.reader = Reader()
        self.first_release = FirstRelease(self.reader)
        self.memory = Memory()
        self.planner = Planner(self.memory, self.reader)
        self.writes = WriteQueue()
        self.discovery = Discovery(http, self.writers)
        self.pauses = Pauses(self.memory, self.writers, wake_worker)

    async def aclose(self) -> None:
        self.writers.stopping = True
        await self.discovery.stop()
        await self.writes.aclose()
        await self.pauses.aclose()
        for threads in (self.threads, self.writers, self.slow_threads):
            await threads.aclose()
