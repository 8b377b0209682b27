"""The worker: claims compactions, runs several at once, and keeps their leases."""

import asyncio
import logging
import math
import time
from collections import Counter
from contextlib import suppress

import httpx
from cachetools import TTLCache
from django.db import Error

from ctxweb.core.phrases import phrase
from ctxweb.store import leases, notices, retention, settings, vocabulary
from ctxweb.store.models import Compaction, Session
from ctxweb.store.threads import PersistentThreads, Threads
from ctxweb.worker import jobs
from ctxweb.worker.chain import Chain, NeedsKey, NoSummary
from ctxweb.worker.credentials import Keyring
from ctxweb.worker.task import Task

AT_ONCE, AT_ONCE_FOR_A_KEY = 128, 16  # so that one caller's stalled route holds up no other
SECONDS_TO_FINISH = 20  # for summaries that have been asked for, after SIGTERM
POLL_SECONDS = 0.25
EXPIRY_SECONDS, INDEX_SECONDS = 3600, 30
MOST_CLAIMS = 8  # a job that keeps killing its holder is given up

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.keyring = Keyring()
        self.overdue: TTLCache[int, bool] = TTLCache(10_000, 3_600)  # an agent has waited in vain
        self._http = http
        self._threads = PersistentThreads("worker", 2)
        self._leases = Threads("leases", 1)  # so that a long index never delays a renewal
        self._running: dict[Compaction, asyncio.Task[None]] = {}
        self._woken = asyncio.Event()
        self._failed_at = -math.inf

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        """Until it is cancelled. The jobs that it cannot finish soon are then released."""
        timers = [asyncio.create_task(each) for each in (self._expire_sessions(), self._index())]
        try:
            while True:
                self._woken.clear()
                try:
                    await self._claim_jobs()
                    await self._tidy()
                except Exception as error:
                    self._failed_at = time.monotonic()
                    notices.failure("look for compactions", error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._woken.wait()
        finally:
            tasks = [*timers, *self._running.values()]
            with suppress(asyncio.CancelledError):  # a second signal ends the wait
                if self._running:
                    await asyncio.wait(self._running.values(), timeout=SECONDS_TO_FINISH)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._threads.aclose()
            await self._leases.aclose()

    async def _claim_jobs(self) -> None:
        self._running = {job: task for job, task in self._running.items() if not task.done()}
        while len(self._running) < AT_ONCE:
            # While the database was out of reach, no holder could renew its lease.
            takes_over = time.monotonic() - self._failed_at > leases.LEASE.total_seconds()
            held = {job.pk for job in self._running}
            by_key = Counter((job.session.provider, job.session.account) for job in self._running)
            busy = {key for key, jobs in by_key.items() if jobs >= AT_ONCE_FOR_A_KEY}
            with_key = set(self.keyring.credentials)
            job = await self._leases.run(leases.claim, with_key, held, takes_over, busy)
            if job is None:
                return
            self._running[job] = asyncio.create_task(self._hold(job))

    async def _tidy(self) -> None:
        self.keyring.expire()
        if notices.unsaved():
            await self._leases.run(notices.save)

    async def _expire_sessions(self) -> None:
        while True:
            try:
                await self._threads.run(expire_sessions)
            except Exception as error:
                notices.failure("expire idle sessions", error)
            await asyncio.sleep(EXPIRY_SECONDS)

    async def _index(self) -> None:
        while True:
            await asyncio.sleep(INDEX_SECONDS)
            try:
                for session_id in await self._threads.run(vocabulary.due):
                    await self._threads.run(vocabulary.write, session_id)
            except Exception as error:
                notices.failure("index sessions for search", error)

    async def _hold(self, job: Compaction) -> None:
        work = asyncio.create_task(self._work_on(job))
        try:
            while not (await asyncio.wait([work], timeout=leases.LEASE.total_seconds() / 3))[0]:
                with suppress(Error):
                    if not await self._leases.run(leases.renew, job):
                        return
            outcome = work.result()
            log.info(
                "compaction %s %s %s %.1fs: %s", job.pk, job.trigger, job.law, job.seconds, outcome
            )
        except asyncio.CancelledError:
            await self._leases.run(leases.release, job)
            raise
        except Session.DoesNotExist:
            pass  # it was deleted meanwhile
        except Exception as error:
            notices.failure("finish a compaction", error, job.session_id)
            with suppress(Error, Session.DoesNotExist):  # then the lease runs out instead
                await self._fail(
                    job, phrase("ctxweb failed ({cause}).", cause=type(error).__name__)
                )
        finally:
            work.cancel()
            await asyncio.wait([work])  # which charges a call that it gives up

    async def _work_on(self, job: Compaction) -> str:
        """Returns the outcome, for the log."""
        if job.claims > MOST_CLAIMS:
            return await self._fail(job, phrase("It was interrupted too many times."))
        sent = self.keyring.cached_prompt(job.session_id)
        begun = await self._threads.run(jobs.begin, job)
        if isinstance(begun, str):
            return begun
        stored, order = begun
        task = await self._threads.run(Task.of, job, stored, order)
        credentials = self.keyring.key_for(task.session, task.known.settings)
        try:
            summary, link = await Chain(
                self._http, self._threads, task, credentials, sent
            ).summary()
        except NoSummary as failure:
            return await self._fail(job, failure.args[0])
        except NeedsKey:
            await self._leases.run(leases.release, job, True)
            return "waits for the caller's key"
        return await self._threads.run(jobs.finish, job, stored, order.job, summary, str(link))

    async def _fail(self, job: Compaction, reason: str) -> str:
        return await self._leases.run(jobs.fail, job, reason)


def expire_sessions() -> None:
    retention.upkeep(settings.load().settings.sessions.expire_idle_days)
