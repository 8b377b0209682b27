"""Walks the model chain until a route has written the summary."""

import asyncio
import time
from dataclasses import dataclass, field, replace

import httpx

from ctxweb.checkpoint import frame, laws, transcript
from ctxweb.core import tokens
from ctxweb.core.errors import Refused
from ctxweb.core.phrases import one_after_another, phrase
from ctxweb.core.window import Source
from ctxweb.protocols.wire import Json, decode
from ctxweb.store import windows
from ctxweb.store.threads import Threads
from ctxweb.upstream import keys
from ctxweb.worker import calls, routes
from ctxweb.worker.calls import Answer, Endpoint
from ctxweb.worker.credentials import Credentials, SentPrompt
from ctxweb.worker.routes import Link
from ctxweb.worker.task import SUMMARY_SHARE, Task

SAFE_SHARE = 0.75  # of a route's window: its tokenizer is not ours
INDEX_SHARE = 0.06  # of it, for the prior index
SMALLEST_CHUNK = 200  # tokens
MOST_OVERFLOWS = 3
EMPTY = phrase("its answer held no summary")
NO_HEADINGS = phrase("its answer was not a summary under the headings that were asked for")


class NeedsKey(Exception):
    """The routes that are left need the caller's key, and this process does not hold it."""


class NoSummary(Refused):
    pass


@dataclass
class Chain:
    http: httpx.AsyncClient
    threads: Threads
    task: Task
    credentials: Credentials | None
    sent: SentPrompt | None
    answers: list[Answer] = field(default_factory=list)  # of the route that is being tried

    async def summary(self) -> tuple[str, Link]:
        links = await self.threads.run(routes.chain_for, self.task, self.credentials)
        failures = []
        for link in links:
            self.answers, started = [], time.monotonic()
            if link.obstacle:
                answer = Answer(error=link.obstacle)
            elif link.endpoint:
                try:
                    answer = await self.try_route(link, link.endpoint)
                except asyncio.CancelledError:  # the job goes to another worker
                    paid_for = [*self.answers, Answer(unreported=True)]
                    await self.threads.run(routes.charge, self.task, link, paid_for)
                    raise
            else:
                continue
            seconds = time.monotonic() - started
            await self.threads.run(routes.record, self.task, link, answer, self.answers, seconds)
            if not answer.error:
                return answer.text, link
            failures.append(phrase("{route}: {error}", route=link, error=answer.error))
        if len(failures) < len(links):
            raise NeedsKey
        raise NoSummary(one_after_another(failures) or phrase("No route is left to try."))

    async def try_route(self, link: Link, endpoint: Endpoint) -> Answer:
        body = await self.threads.run(self.after_head, endpoint) if link.own else None
        answer = self.judged(await calls.ask(self.http, endpoint, body)) if body else None
        if answer is None or answer.form_refused:
            answer = await self.from_transcript(link, endpoint)
        if not answer.error and tokens.count(answer.text) >= self.task.source_tokens:
            return Answer(error=phrase("its summary is no shorter than what it summarises"))
        return answer

    def after_head(self, endpoint: Endpoint) -> Json | None:
        """The head as it was last sent, and the instruction: the provider has that in its cache."""
        task, sent = self.task, self.sent
        follows_model_free = task.base.summarised < task.base.cut.depth
        if (
            not (sent and self.credentials)
            or sent.checkpoint_id != task.base.id
            or follows_model_free
        ):
            return None
        if (head := sent.head_items(task.sources.history, task.fold.cut)) is None:
            return None
        instruction = task.instruction(task.max_tokens)
        return endpoint.protocol.ask_after_head(
            decode(sent.body), head, instruction, task.max_tokens
        )

    async def from_transcript(self, link: Link, endpoint: Endpoint) -> Answer:
        account = keys.account_of(endpoint.headers)
        window = self.task.known.find(link.provider, link.model, account)
        size = window.size if window else self.task.job.room
        if link.own:
            size = min(size, self.task.job.room)
        size = min(size, await self.threads.run(lambda: link.tariff.price_step or size))
        for _ in range(MOST_OVERFLOWS):
            answer = await self.chunk_by_chunk(link, endpoint, size)
            if not (overflow := answer.overflow):
                break
            if overflow.limit:
                learned: dict[str, int | None] = {link.model: overflow.limit}
                arguments = (link.provider, Source.OVERFLOW, learned, overflow.counts_output)
                await self.threads.run(windows.learn, *arguments, account)
            size = overflow.limit if 0 < overflow.limit < size else size // 2
        return answer

    async def chunk_by_chunk(self, link: Link, endpoint: Endpoint, window: int) -> Answer:
        """Each call merges the summary so far with the next piece of the transcript."""
        task = self.task
        if link.provider != task.session.provider:
            task = await self.threads.run(task.masked)
        max_tokens = min(task.max_tokens, window // SUMMARY_SHARE)
        instruction = task.instruction(max_tokens)
        keywords = tokens.within(frame.index_of(task.base.text), round(window * INDEX_SHARE))
        beside = 2 * max_tokens + tokens.count(instruction + keywords)
        size = max(round(window * SAFE_SHARE) - beside, SMALLEST_CHUNK)
        answer = Answer(task.base.summary)
        for chunk in await self.threads.run(task.transcript, size):
            so_far = tokens.within(answer.text, max_tokens)
            text = transcript.request_text(so_far, keywords, chunk, instruction)
            question = (link.model, laws.TRANSCRIPT_ROLE, text, max_tokens, link.effort)
            answer = self.judged(await calls.ask_alone(self.http, endpoint, *question))
            if answer.error:
                break
        return answer

    def judged(self, answer: Answer) -> Answer:
        self.answers.append(answer)
        summary = laws.kept_part(answer.text)
        fault = "" if laws.is_summary(summary) else NO_HEADINGS if summary else EMPTY
        return replace(answer, text=summary, error=answer.error or fault)
