"""What one request leaves behind: its step for the ledger, its key and prompt for the worker."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from django.utils import timezone

from ctxweb.core.usage import Usage
from ctxweb.gateway import ledger
from ctxweb.gateway.bookkeeper import Work
from ctxweb.gateway.exchange import Exchange
from ctxweb.gateway.services import Services
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols.base import Reply
from ctxweb.store.models import Session
from ctxweb.worker.loans import Credentials, SentPrompt

DISCOVERY_PATIENCE = 0.9  # seconds


def is_current(exchange: Exchange, session: Session) -> bool:
    """Without an id, an old point may be another caller's conversation that opens alike."""
    conversation = exchange.conversation
    return not conversation.caller.anonymous or session.head in conversation.history


@dataclass
class Recorder:
    services: Services
    request_size: int = 0
    discovering: asyncio.Task[None] | None = None
    drop_early_record: Callable[[], None] | None = None

    def lend(self, exchange: Exchange, credentials: Credentials, path: str) -> None:
        if session := exchange.stepping:
            if is_current(exchange, session):
                self.services.worker.loans.credentials[session.pk] = credentials
            self.discovering = self.services.discovery.start(exchange, path, credentials.headers)

    def asked(self, exchange: Exchange) -> None:
        if session := exchange.stepping:
            early = self._work(exchange, session, None)
            self.drop_early_record = self.services.books.write_soon(
                exchange.conversation.key, early
            )

    def answered(self, exchange: Exchange, reply: Reply) -> None:
        if self.drop_early_record:
            self.drop_early_record()
            self.drop_early_record = None  # a cycle, which would keep the body in memory
        if not (session := exchange.stepping):
            return
        if reply.started and is_current(exchange, session):
            history, prompt = exchange.conversation.history, exchange.prompt
            sent = SentPrompt(
                prompt.body,
                exchange.in_force.checkpoint.id,
                len(history),
                history.tallies[-1].trail,
                prompt.item_count,
                prompt.removed,
            )
            self.services.worker.loans.keep_prompt(session.pk, sent)
        final = self._work(exchange, session, reply.usage)
        self.services.books.write(exchange.conversation.key, final)

    def passed_unmanaged(self, conversation: Conversation, reply: Reply) -> None:
        run = partial(self.services.writers.run, ledger.record_unmanaged, conversation, reply.usage)
        self.services.books.write(conversation.key, Work(run, self.request_size))

    def _work(self, exchange: Exchange, session: Session, usage: Usage | None) -> Work:
        run = partial(self._record, exchange, session, usage, timezone.now())
        return Work(run, self.request_size)

    async def _record(
        self, exchange: Exchange, session: Session, usage: Usage | None, at: datetime
    ) -> None:
        services, conversation = self.services, exchange.conversation
        if self.discovering and usage is not None and exchange.window is None:
            await asyncio.wait([self.discovering], timeout=DISCOVERY_PATIENCE)
            known = await services.writers.run(services.memory.known)
            window = known.find(conversation.provider, conversation.model)
            exchange = replace(exchange, window=window)
        if await services.writers.run(ledger.record, exchange, session, usage, at):
            services.worker.wake()
