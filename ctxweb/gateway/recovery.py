"""Makes a request fit that does not: by a summary if one comes in time, else without a model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from django.db import Error, connection, transaction
from django.utils import timezone

from ctxweb.agents.base import Purpose
from ctxweb.core import checkpoint, cut
from ctxweb.core.checkpoint import Material
from ctxweb.core.config import Tier
from ctxweb.core.cut import Fold
from ctxweb.core.messages import Kind
from ctxweb.core.meter import Meter
from ctxweb.core.window import Source, Window
from ctxweb.gateway.bookkeeper import Bookkeeper
from ctxweb.gateway.exchange import Exchange
from ctxweb.gateway.planner import Planner, checkpoint_edit
from ctxweb.prompt.render import render
from ctxweb.protocols.errors import Overflow
from ctxweb.store import compactions, edits, notices, originals, windows
from ctxweb.store.models import Compaction, Session
from ctxweb.store.threads import Threads
from ctxweb.worker.loop import Worker

State, Trigger = Compaction.State, Compaction.Trigger
PATIENCE = 20.0  # seconds that a request waits for a summary
POLL_SECONDS = 0.05
TARGET = 0.88  # of the room: the rest is for the answer and for miscounting
UNSTATED_LIMIT = 0.9  # of a refused prompt, where the provider names no figure
STORE_FAILURES = (Error, Session.DoesNotExist, edits.Outdated)


@dataclass(frozen=True)
class Squeeze:
    tier: Tier
    room: int
    budget: int  # for the history, in ctxweb's own count
    fold: Fold | None


def squeeze_of(exchange: Exchange) -> Squeeze:
    history = exchange.conversation.history
    smallest = min(exchange.settings.rich_indexing.ladder, key=lambda tier: tier.retain_ratio)
    tier = smallest.model_copy(update={"law": "maximum"})
    room = exchange.room or exchange.occupancy
    own_room = round(room / exchange.meter.ratio)
    fixed = exchange.prompt.size.fixed
    budget = round((own_room - fixed) * TARGET)
    base = Fold.of(exchange.in_force.checkpoint, history)
    keep = round(own_room * tier.retain_ratio)
    return Squeeze(tier, room, budget, cut.squeeze(history, base, keep, budget, own_room))


def as_refused(exchange: Exchange, overflow: Overflow) -> Exchange:
    """The exchange as the provider's error shows it to be: too large."""
    known = exchange.window
    if overflow.prompt:
        exchange = replace(exchange, meter=Meter(overflow.prompt, exchange.prompt.tokens))
    counts_output = overflow.counts_output or bool(known and known.counts_output)
    size = overflow.limit
    if not size and (exchange.room is None or exchange.occupancy < exchange.room * UNSTATED_LIMIT):
        size = round(exchange.occupancy * UNSTATED_LIMIT) + exchange.output_cap * counts_output
    if size:
        exchange = replace(exchange, window=Window(size, Source.OVERFLOW, counts_output))
    if exchange.fits and exchange.room:  # and yet it did not, so the count is too low
        exchange = replace(exchange, meter=Meter(exchange.room + 1, exchange.prompt.tokens))
    return exchange


def has_unmeasured_media(exchange: Exchange) -> bool:
    """A document may take a hundred times the tokens that ctxweb assumes."""
    history = exchange.conversation.history
    unmeasured = history.entries[history.newest_step if exchange.meter.reported else 0 :]
    return any(entry.has(Kind.MEDIA) for entry in unmeasured)


def store_window(exchange: Exchange) -> None:
    conversation, window = exchange.conversation, exchange.window
    assert window is not None
    sizes: dict[str, int | None] = {conversation.model: window.size}
    try:
        windows.learn(conversation.provider, Source.OVERFLOW, sizes, window.counts_output)
    except Error as error:
        notices.failure("store a model's window", error)


@dataclass
class Recovery:
    """For one request, within its turn."""

    planner: Planner
    books: Bookkeeper
    threads: Threads
    worker: Worker
    deadline: float = field(default_factory=lambda: time.monotonic() + PATIENCE)
    guess: Exchange | None = None  # with a window that no error has stated

    async def after_overflow(self, exchange: Exchange, overflow: Overflow) -> Exchange | None:
        refused = as_refused(exchange, overflow)
        if overflow.limit:
            self.guess = None
            await self.threads.run(store_window, refused)
        elif refused.window != exchange.window and not has_unmeasured_media(exchange):
            self.guess = refused
        return None if overflow.leaves_no_room(exchange.output_cap) else await self.shrink(refused)

    async def after_success(self) -> None:
        """A window holds for every session, so a guess is kept only once it has worked."""
        if self.guess:
            await self.threads.run(store_window, self.guess)

    async def shrink(self, exchange: Exchange) -> Exchange | None:
        """None: nothing can make it fit."""
        smaller = exchange
        # The first round may only take over a compaction that the ladder had started.
        for _ in range(2):
            squeeze = await self.threads.run(squeeze_of, smaller)
            folded = smaller.conversation.history.tail_start(smaller.in_force.checkpoint.cut.depth)
            if not (squeeze.fold and squeeze.fold.cut > folded and smaller.stepping):
                break
            try:
                smaller, worth_another = await self.by_summary(smaller, smaller.stepping, squeeze)
            except STORE_FAILURES as error:
                notices.failure("get a summary for a request that did not fit", error)
                break
            if smaller.fits:
                return smaller
            if not worth_another:
                break
        return await self.threads.run(self.without_model, smaller)

    async def by_summary(
        self, exchange: Exchange, session: Session, squeeze: Squeeze
    ) -> tuple[Exchange, bool]:
        job = await self.threads.run(enqueue, exchange, session, squeeze)
        self.worker.wake()
        while job.state in Compaction.UNDER_WAY and time.monotonic() < self.deadline:
            await self.books.stand_aside(exchange.conversation.key, POLL_SECONDS)
            await self.threads.run(job.refresh_from_db)
        exchange = await self.threads.run(self.planner.refreshed, exchange)
        if job.state == State.READY and not exchange.fits:
            exchange = await self.threads.run(self.planner.take, exchange, session, job)
        ended_well = job.state in (State.READY, State.APPLIED, State.SKIPPED)
        return exchange, ended_well and job.trigger != Trigger.OVERFLOW

    def without_model(self, exchange: Exchange) -> Exchange | None:
        conversation, base = exchange.conversation, exchange.in_force.checkpoint
        history, squeeze, session = conversation.history, squeeze_of(exchange), exchange.session
        if squeeze.fold is None:
            return shortened(exchange, squeeze)

        started = timezone.now()
        messages = [conversation.message(at) for at in range(len(history))]
        own_room = round(squeeze.room / exchange.meter.ratio)
        material = Material(session.public_id if session else "ID", messages, history, own_room)
        with stored_if_possible():
            material = compactions.with_stored_parts(material, session) if session else material
        limit = squeeze.budget - squeeze.fold.kept_tokens(history)
        made = checkpoint.compose(
            material, squeeze.fold, "maximum", base.summary, base.summary_depth, limit
        )
        smaller = exchange.plus(checkpoint_edit(conversation, material.session_id, made), made)
        if not smaller.fits:
            return None
        if session := exchange.stepping:
            with stored_if_possible():
                originals.keep(session, history, messages.__getitem__)
                with transaction.atomic():
                    row = session.compactions.create(
                        **compactions.columns_of(made, squeeze.fold),
                        state=State.APPLIED,
                        trigger=Trigger.OVERFLOW,
                        law="maximum",
                        retain_ratio=squeeze.tier.retain_ratio,
                        room=squeeze.room,
                        tier_pointer=base.tier_pointer,
                        base_id=base.id,
                        basis_depth=history.end.depth,
                        basis_digest=history.end.digest,
                        created_at=started,
                        finished_at=timezone.now(),
                    )
                    return self.planner.apply(exchange, session, row)
        return smaller


@contextmanager
def stored_if_possible() -> Iterator[None]:
    """The agent goes on, with a checkpoint for this request alone, if the database fails."""
    try:
        yield
    except STORE_FAILURES as error:
        connection.close()
        notices.failure("store a checkpoint, and made one for a single request", error)


def enqueue(exchange: Exchange, session: Session, squeeze: Squeeze) -> Compaction:
    conversation = exchange.conversation
    originals.keep(session, conversation.history, conversation.message)
    Session.objects.filter(pk=session.pk).update(
        **exchange.conversation.route,
        tokens=exchange.occupancy,
        reported=exchange.meter.reported,
        counted=exchange.meter.counted,
    )
    base = exchange.in_force.checkpoint
    return compactions.enqueue(
        session,
        Trigger.OVERFLOW,
        squeeze.tier,
        squeeze.room,
        budget=squeeze.budget,
        base_id=base.id,
        tier_pointer=base.tier_pointer,
    )


def shortened(exchange: Exchange, squeeze: Squeeze) -> Exchange | None:
    """Only an agent's own compaction is cut into. What a person has typed stays whole."""
    if exchange.conversation.purpose is not Purpose.COMPACTION:
        return None
    excess = exchange.prompt.tokens - exchange.prompt.size.fixed - squeeze.budget
    smaller = replace(exchange, prompt=render(exchange.conversation, exchange.in_force, excess))
    return smaller if smaller.fits else None
