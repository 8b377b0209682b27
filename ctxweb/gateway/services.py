"""The service, and what the relay itself keeps between requests."""

import asyncio

import httpx

from ctxweb.gateway import heap
from ctxweb.gateway.bodies import InFlight
from ctxweb.gateway.metrics import Metrics
from ctxweb.gateway.splitter import Splitter
from ctxweb.service.shared import Shared
from ctxweb.worker.loop import Worker


class Services(Shared):
    def __init__(self, http: httpx.AsyncClient, worker: Worker) -> None:
        super().__init__(http, worker.callers, worker.wake)
        self.http = http
        self.in_flight = InFlight()
        self.splitter = Splitter()
        self.metrics = Metrics(self.reader)
        self._trimming = asyncio.create_task(heap.trim_when_idle(self.in_flight))

    async def aclose(self) -> None:
        self._trimming.cancel()
        await super().aclose()
