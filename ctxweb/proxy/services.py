"""What the calls of one process share."""

import asyncio

import httpx

from ctxweb.proxy import bodies
from ctxweb.proxy.discovery import Discovery
from ctxweb.proxy.histories import Histories
from ctxweb.proxy.identify import Identifier
from ctxweb.proxy.memory import Memory
from ctxweb.proxy.metrics import Metrics
from ctxweb.proxy.planner import Planner
from ctxweb.proxy.record import Recorder
from ctxweb.proxy.turns import Turns
from ctxweb.store.threads import PersistentThreads, Threads
from ctxweb.worker.loop import Worker

LOCK_WAIT_SECONDS = 2  # an agent waits too


class Services:
    def __init__(self, http: httpx.AsyncClient, worker: Worker) -> None:
        self.http, self.worker = http, worker
        # Apart, so that no write holds up a first byte.
        self.planners = Threads("planner", 6, LOCK_WAIT_SECONDS)
        self.writers = PersistentThreads("writer", 3, LOCK_WAIT_SECONDS)
        self.turns = Turns(self.writers.failing)
        self.in_flight = bodies.InFlight()
        self.histories = Histories()
        self.memory = Memory()
        self.identifier = Identifier(self.memory)
        self.planner = Planner(self.memory, self.identifier)
        self.recorder = Recorder(self.memory, self.identifier)
        self.discovery = Discovery(http, self.planners)
        self.metrics = Metrics(self.histories)
        self._trimming = asyncio.create_task(self.in_flight.trim_when_idle())

    async def aclose(self) -> None:
        self._trimming.cancel()
        await self.discovery.stop()
        await self.turns.aclose()
        await self.planners.aclose()
        await self.writers.aclose()
