"""What the requests of one process share."""

import asyncio

import httpx

from ctxweb.gateway import heap
from ctxweb.gateway.bodies import InFlight
from ctxweb.gateway.bookkeeper import Bookkeeper
from ctxweb.gateway.discovery import Discovery
from ctxweb.gateway.memory import Memory
from ctxweb.gateway.planner import Planner
from ctxweb.gateway.splitter import Splitter
from ctxweb.service.reader import Reader
from ctxweb.store.threads import Threads
from ctxweb.worker.loop import Worker


class Services:
    def __init__(self, http: httpx.AsyncClient, worker: Worker) -> None:
        self.http, self.worker = http, worker
        # Apart, so that neither a slow write nor a huge checkpoint holds up a first byte.
        self.threads = Threads("planner", 4)
        self.writers = Threads("ledger", 2)
        self.slow_threads = Threads("recovery", 2)
        self.in_flight = InFlight()
        self.splitter = Splitter()
        self.reader = Reader()
        self.memory = Memory()
        self.planner = Planner(self.memory)
        self.books = Bookkeeper()
        self.discovery = Discovery(http, self.writers)
        self._trimming = asyncio.create_task(heap.trim_when_idle(self.in_flight))

    async def aclose(self) -> None:
        self._trimming.cancel()
        await self.discovery.stop()
        await self.books.aclose()
        for threads in (self.threads, self.writers, self.slow_threads):
            await threads.aclose()
