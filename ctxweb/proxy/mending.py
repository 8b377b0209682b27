"""Gets one request through that does not fit, or that the provider has refused."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, TypeVarTuple

from django.db import Error

from ctxweb.core.window import Source, Window
from ctxweb.policy.actions import Try
from ctxweb.policy.state import Trigger
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols import errors
from ctxweb.proxy.exchange import Exchange
from ctxweb.proxy.services import Services
from ctxweb.store import notices, windows
from ctxweb.store.models import Compaction

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

SUMMARY_WAIT_SECONDS = 20.0
POLL_SECONDS = 0.05


@dataclass
class Mender:
    services: Services
    _wait_until: float | None = None
    _guessed: Window | None = None  # no error has stated it
    _repaired: bool = False
    _sent_again: bool = False

    async def in_turn(
        self, plan: Callable[[Exchange, *Arguments], Result], exchange: Exchange, *rest: *Arguments
    ) -> Result:
        async with self.services.turns.take(exchange.conversation.key) as may_write:
            given = exchange if may_write else exchange.without_database()
            return await self.services.planners.run(plan, given, *rest)

    async def with_summary(self, exchange: Exchange) -> Exchange:
        """Waits for the summary that a request needs in order to fit, but not for long."""
        while exchange.awaited:
            may_wait = await self._wait_for(exchange.awaited)
            exchange = await self.in_turn(self.services.planner.plan_again, exchange, may_wait)
        return exchange

    async def _wait_for(self, job: int) -> bool:
        """Whether a harder one is worth waiting for. No agent waits twice for the same."""
        worker = self.services.worker
        self._wait_until = self._wait_until or time.monotonic() + SUMMARY_WAIT_SECONDS
        worker.wake()
        while (outcome := await self.services.planners.run(outcome_of, job)) is None:
            if job in worker.overdue or time.monotonic() > self._wait_until:
                worker.overdue[job] = True
                return False
            await asyncio.sleep(POLL_SECONDS)
        return outcome and time.monotonic() < self._wait_until

    async def mend(
        self, refused: Exchange, status: int, error: Any
    ) -> tuple[Exchange | None, Try | None]:
        """What to send next, if anything. With a `Try`, it lacks the newest reminder or fold."""
        planner = self.services.planner

        def if_changed(mended: Exchange | None) -> Exchange | None:
            return mended if mended and mended.prompt.body != refused.prompt.body else None

        try:
            if overflow := errors.overflow_in(status, error):
                return if_changed(await self._shrink(refused, overflow)), None
            if errors.too_bulky(status, error):
                lighter = await self.with_summary(await self.in_turn(planner.lighter, refused))
                return if_changed(replace(lighter, conditions=refused.conditions)), None
            if errors.refuses_signature(error) and not self._repaired:
                self._repaired = True
                if repaired := if_changed(await self.in_turn(planner.repair, refused)):
                    return repaired, None
            if errors.refuses_form(status, error):
                found = await self.in_turn(planner.without_newest_edit, refused)
                if found and if_changed(found[0]):
                    return self._retreat(refused, *found)
        except Exception as failure:
            notices.failure("mend a request that the provider refused", failure)
        return None, None

    def _retreat(
        self, refused: Exchange, without: Exchange, trial: Try
    ) -> tuple[Exchange, Try | None]:
        """Some refusals pass by themselves, so an edit that has served gets a second chance."""
        has_served = any(edit.details["rewrites"] for edit in trial.edits)  # the model has answered
        if has_served and not self._sent_again:
            self._sent_again = True
            return refused, None
        return without, trial

    async def _shrink(self, exchange: Exchange, overflow: errors.Overflow) -> Exchange | None:
        planner = self.services.planner
        exchange, resize = await self.in_turn(planner.overflowed, exchange, overflow)
        if resize and resize.stated:
            self._guessed = None
            await self.services.planners.run(learn_window, exchange.conversation, resize.window)
        elif resize and resize.telling:
            self._guessed = resize.window
        if overflow.leaves_no_room(exchange.conditions.output_cap):
            return None
        exchange = await self.with_summary(await self.in_turn(planner.plan_again, exchange))
        return exchange if exchange.fits else None

    async def accepted(self, exchange: Exchange) -> None:
        """A window holds for other sessions too, so a guess is kept only once it has worked."""
        if self._guessed:
            await self.services.planners.run(learn_window, exchange.conversation, self._guessed)


def outcome_of(compaction_id: int) -> bool | None:
    """None while it is under way; then whether a harder one could do more."""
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
