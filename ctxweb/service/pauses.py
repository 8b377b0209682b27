"""Tells the policy when a session has been idle for as long as it asked.

The timers live in memory, beside the caller's key and the prompt that the provider has cached.
Without those a summary in a pause would not pay, so a restart lets them lapse.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from ctxweb import policy
from ctxweb.core.edits import InForce
from ctxweb.policy.events import Idle
from ctxweb.policy.state import Conditions
from ctxweb.policy.view import View
from ctxweb.service.memory import Memory
from ctxweb.store import notices, sessions, states
from ctxweb.store.models import Session
from ctxweb.store.threads import Threads

MOST_TIMERS = 500  # each holds the outline of a history


@dataclass(frozen=True)
class Pause:
    session_id: int
    until: float
    steps: int
    view: View
    in_force: InForce
    conditions: Conditions


class Pauses:
    def __init__(self, memory: Memory, threads: Threads, wake_worker: Callable[[], None]) -> None:
        self._memory, self._threads, self._wake_worker = memory, threads, wake_worker
        self._timers: dict[int, asyncio.Task[None]] = {}

    def watch(self, pause: Pause) -> None:
        self.end(pause.session_id)
        if len(self._timers) >= MOST_TIMERS:
            self.end(next(iter(self._timers)))
        self._timers[pause.session_id] = asyncio.create_task(self._wait(pause))

    def end(self, session_id: int) -> None:
        if timer := self._timers.pop(session_id, None):
            timer.cancel()

    async def _wait(self, pause: Pause) -> None:
        await asyncio.sleep(pause.until - time.time())
        try:
            with suppress(Session.DoesNotExist):
                await self._threads.run(self._tell_policy, pause)
                self._wake_worker()
        except Exception as error:
            notices.failure("begin a summary in a pause", error, pause.session_id)
        del self._timers[pause.session_id]

    def _tell_policy(self, pause: Pause) -> None:
        conditions = replace(pause.conditions, settings=self._memory.known().settings)
        with sessions.changing(pause.session_id) as session:
            before = states.load(session, pause.in_force, pause.in_force.checkpoint)
            event = Idle(pause.steps, late=time.time() - pause.until)
            states.save(
                session, before, *policy.decide(before, pause.view, conditions, event, time.time())
            )

    async def aclose(self) -> None:
        timers = list(self._timers.values())
        for timer in timers:
            timer.cancel()
        await asyncio.gather(*timers, return_exceptions=True)
