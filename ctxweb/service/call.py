"""One call of an agent's, from its plan to its record. The relay does its HTTP."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from django.db import Error
from django.utils import timezone

from ctxweb.core.usage import Usage
from ctxweb.core.window import Source, Window
from ctxweb.policy.actions import Try
from ctxweb.policy.state import Trigger
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols.base import Reply
from ctxweb.protocols.errors import Overflow
from ctxweb.service import billing, conditions, record, unmanaged
from ctxweb.service.callers import PROMPT_SECONDS, Credentials, SentPrompt
from ctxweb.service.exchange import Ending, Exchange
from ctxweb.service.shared import Shared
from ctxweb.service.write_queue import Work
from ctxweb.store import notices, windows
from ctxweb.store.models import Compaction

SUMMARY_WAIT_SECONDS = 20.0  # of a request that does not fit
DISCOVERY_WAIT_SECONDS = 0.9
POLL_SECONDS = 0.05
# A step whose reply ends this soon after its body is sent is recorded once, not twice.
QUICK_REPLY, BYTES_A_SECOND = 0.05, 100_000_000


@dataclass
class Call:
    shared: Shared
    request_size: int = 0
    exchange: Exchange | None = None
    unmanaged: Conversation | None = None  # the provider keeps its history
    trimmed: bytes = b""  # its body, if the gate has changed it
    sent_at: float = field(default_factory=time.monotonic)
    _answering: int | None = None  # its session
    _wait_until: float | None = None
    _guessed: Window | None = None  # no error has stated it
    _retreated: tuple[Exchange, Try] | None = None  # the refused exchange, and what is left out
    _discovering: asyncio.Task[None] | None = None
    _early_record: Work | None = None

    # Before the provider

    async def plan(
        self,
        conversation: Conversation,
        known: windows.Windows,
        credentials: Credentials,
        must_fit: bool,
    ) -> None:
        shared = self.shared
        async with shared.writes.turn(conversation.key):
            if not known.find(conversation.provider, conversation.model):
                # The last step may have found the window.
                known = await shared.threads.run(shared.memory.known)
            exchange = await shared.threads.run(shared.planner.plan, conversation, known, must_fit)
            self.exchange = exchange
            if session := exchange.stepping:
                shared.pauses.end(session.pk)
                shared.planner.loader.clients.answering.append(session.pk)
                self._answering = session.pk
                if conversation.origin.login:  # it is relayed, and nothing more
                    shared.callers.credentials.pop(session.pk, None)
                elif session.is_own:
                    shared.callers.credentials[session.pk] = credentials
                self._discovering = shared.discovery.start(exchange, credentials)
            self.exchange, self.sent_at = await self._with_summary(exchange), time.monotonic()
            if self.exchange.stepping or self.exchange.unrecorded:
                self._early_record = self._work(self.exchange, None)
                self._early_record.due_at += QUICK_REPLY + self.request_size / BYTES_A_SECOND
                shared.writes.write(conversation.key, self._early_record)

    async def _with_summary(self, exchange: Exchange) -> Exchange:
        """Waits for the summary that a request needs in order to fit, but not for long."""
        shared = self.shared
        while exchange.awaited:
            self._wait_until = self._wait_until or time.monotonic() + SUMMARY_WAIT_SECONDS
            shared.wake_worker()
            while (outcome := await shared.slow_threads.run(outcome_of, exchange.awaited)) is None:
                if time.monotonic() > self._wait_until:
                    break
                await shared.writes.stand_aside(exchange.conversation.key, POLL_SECONDS)
            may_wait = bool(outcome) and time.monotonic() < self._wait_until
            exchange = await shared.slow_threads.run(shared.planner.plan_again, exchange, may_wait)
        return exchange

    # When it refuses

    async def shrink(self, overflow: Overflow) -> bool:
        return await self._mend(partial(self._shrink, overflow=overflow))

    async def lighten(self) -> bool:
        """After a refusal of its bytes, or of how many images or messages it holds."""
        return await self._mend(self._lighten)

    async def repair(self) -> bool:
        shared = self.shared
        return await self._mend(lambda refused: shared.threads.run(shared.planner.repair, refused))

    async def retreat(self) -> bool:
        """Leaves out its newest reminder or fold. `settle` must follow, once that is answered."""
        return await self._mend(self._retreat)

    async def settle(self, passed: bool, words: str) -> None:
        shared, tried = self.shared, self.exchange
        assert tried is not None and self._retreated is not None
        (refused, trial), self._retreated = self._retreated, None
        if not passed:
            self.exchange = refused
            return
        async with shared.writes.turn(tried.conversation.key):
            self.exchange = await shared.threads.run(shared.planner.withdraw, tried, trial, words)

    async def _mend(self, change: Callable[[Exchange], Awaitable[Exchange | None]]) -> bool:
        """True: there is another prompt to send."""
        shared, refused = self.shared, self.exchange
        assert refused is not None
        try:
            async with shared.writes.turn(refused.conversation.key):
                refused = await shared.slow_threads.run(shared.planner.counted, refused)
                mended = await change(refused)
        except Exception as error:
            notices.failure("mend a request that the provider refused", error)
            return False
        if mended is None or mended.prompt.body == refused.prompt.body:
            return False
        self.exchange, self.sent_at = mended, time.monotonic()
        return True

    async def _retreat(self, refused: Exchange) -> Exchange | None:
        found = await self.shared.threads.run(self.shared.planner.without_newest_edit, refused)
        self._retreated = found and (refused, found[1])
        return found[0] if found else None

    async def _lighten(self, refused: Exchange) -> Exchange | None:
        threads, planner = self.shared.slow_threads, self.shared.planner
        exchange = await threads.run(planner.lighter, refused)
        exchange = await self._with_summary(await threads.run(planner.plan_again, exchange, True))
        return replace(exchange, conditions=refused.conditions)

    async def _shrink(self, exchange: Exchange, overflow: Overflow) -> Exchange | None:
        threads, planner = self.shared.slow_threads, self.shared.planner
        exchange, resize = await threads.run(planner.overflowed, exchange, overflow)
        if resize and resize.stated:
            self._guessed = None
            await threads.run(learn_window, exchange.conversation, resize.window)
        elif resize and resize.telling:
            self._guessed = resize.window
        if overflow.leaves_no_room(exchange.conditions.output_cap):
            return None
        exchange = await self._with_summary(await threads.run(planner.plan_again, exchange, True))
        return exchange if exchange.fits else None

    # After it

    async def accepted(self) -> None:
        """A window holds for other sessions too, so a guess is kept only once it has worked."""
        if self.exchange and self._guessed:
            await self.shared.slow_threads.run(
                learn_window, self.exchange.conversation, self._guessed
            )

    def answered(self, reply: Reply, refused: bool = False, failure: str = "") -> None:
        shared, sent = self.shared, self.exchange
        ending = Ending(reply.usage, reply.started, reply.complete, failure)
        if self._answering:
            shared.planner.loader.clients.answering.remove(self._answering)
        if self._early_record:
            shared.writes.call_off(self._early_record)
            self._early_record = None  # a cycle, which would keep the body in memory
        if self.unmanaged:
            self._write(self.unmanaged.key, unmanaged.record, self.unmanaged, ending)
        if sent is None or sent.conversation.counts_tokens:
            return
        exchange = replace(sent, refused=refused, ending=ending)
        if not (exchange.stepping or exchange.unrecorded):
            self._write(exchange.conversation.key, billing.side_call, exchange, timezone.now())
            return
        session = None if exchange.conversation.origin.login else exchange.stepping
        if reply.started and session and session.is_own:
            shared.callers.keep_prompt(session.pk, as_sent(sent))
        shared.writes.write(exchange.conversation.key, self._work(exchange, reply.usage))

    def count_if_unread(self, provider: str) -> None:
        if not (self.exchange or self.unmanaged):
            self._write(None, billing.unread, provider, timezone.now())

    def _write(self, key: Hashable, write: Callable[..., None], *arguments: object) -> None:
        run = partial(self.shared.writers.run, write, *arguments)
        self.shared.writes.write(key, Work(run, self.request_size))

    async def recorded(self) -> None:
        """No later step may come, so if this one is still being stored, it is not over yet."""
        await self.shared.writes.written(self.exchange.conversation.key if self.exchange else None)

    def _work(self, exchange: Exchange, usage: Usage | None) -> Work:
        seconds = time.monotonic() - self.sent_at
        return Work(
            partial(self._record, exchange, usage, timezone.now(), seconds), self.request_size
        )

    async def _record(
        self, exchange: Exchange, usage: Usage | None, at: datetime, seconds: float
    ) -> None:
        shared, conversation = self.shared, exchange.conversation
        if self._discovering and usage is not None and exchange.conditions.window is None:
            await asyncio.wait([self._discovering], timeout=DISCOVERY_WAIT_SECONDS)
            known = await shared.writers.run(shared.memory.known)
            window = conditions.window_for(conversation, known)
            exchange = replace(exchange, conditions=replace(exchange.conditions, window=window))
        if conversation.estimated or exchange.unrecorded:
            exchange = await shared.writers.run(shared.planner.for_the_record, exchange)
            if not exchange.stepping:  # it has turned out to be a side call
                if usage is not None:
                    await shared.writers.run(billing.side_call, exchange, at)
                return
        outcome = await shared.writers.run(record.step, exchange, usage, at, seconds)
        if outcome.started:
            shared.wake_worker()
        if outcome.pause:
            shared.pauses.watch(outcome.pause)


def as_sent(exchange: Exchange) -> SentPrompt:
    prompt = exchange.prompt
    return SentPrompt(
        prompt.body,
        exchange.state.in_force.checkpoint.id,
        exchange.conversation.history,
        prompt.item_count,
        prompt.removed,
        exchange.conditions.cache_seconds or PROMPT_SECONDS,
    )


def outcome_of(compaction_id: int) -> bool | None:
    """None while it is under way; then whether a harder one is worth waiting for."""
    try:
        job = Compaction.objects.only("state", "trigger").get(pk=compaction_id)
    except (Error, Compaction.DoesNotExist):
        return False
    if job.state in Compaction.UNDER_WAY:
        return None
    return job.state != Compaction.State.FAILED and job.trigger != Trigger.OVERFLOW


def learn_window(conversation: Conversation, window: Window) -> None:
    sizes: dict[str, int | None] = {conversation.model: window.size}
    account = conversation.origin.account
    try:
        windows.learn(conversation.provider, Source.OVERFLOW, sizes, window.counts_output, account)
    except Error as error:
        notices.failure("store a model's window", error)
