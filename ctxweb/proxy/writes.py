"""When one call is stored. `record` says what is stored, and `turns` in which order."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from django.utils import timezone

from ctxweb.proxy.exchange import Exchange
from ctxweb.proxy.services import Services

PROMPT_REPLY_SECONDS = 0.02  # a reply that ends this soon is stored together with its request
DISCOVERY_WAIT_SECONDS = 0.9


@dataclass
class Writes:
    services: Services
    key: Hashable = None  # whose turn they take
    size: int = 0  # of the body that they hold
    discovering: asyncio.Task[None] | None = None  # the model's window
    reply_ended: asyncio.Future[None] = field(default_factory=asyncio.Future)
    _request_is_due: bool = True

    def add(self, store: Callable[..., object], *arguments: object) -> None:
        write = partial(self.services.writers.run, store, *arguments)
        self.services.turns.write(self.key, write, self.size)

    def request(self, exchange: Exchange) -> None:
        services, at = self.services, timezone.now()

        async def write() -> None:
            await asyncio.wait([self.reply_ended], timeout=PROMPT_REPLY_SECONDS)
            if not self.reply_ended.done():
                self._request_is_due = False
                await services.writers.run(services.recorder.request, exchange, at)

        services.turns.write(self.key, write, self.size)

    def reply(self, exchange: Exchange, copy: bytes, sent_at: datetime) -> None:
        services, recorder = self.services, self.services.recorder

        async def write(exchange: Exchange) -> None:
            if self.discovering and exchange.conditions.window is None:
                await asyncio.wait([self.discovering], timeout=DISCOVERY_WAIT_SECONDS)
                exchange = await services.planners.run(recorder.with_window, exchange)
            if await services.writers.run(
                recorder.reply, exchange, copy, sent_at, self._request_is_due
            ):
                services.worker.wake()

        services.turns.write(self.key, partial(write, exchange), self.size + len(copy))

    async def done(self) -> None:
        await self.services.turns.written(self.key)
