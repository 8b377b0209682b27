"""Makes a request fit that does not: by a summary if one comes in time, else without a model."""

from dataclasses import replace

from ctxweb.agents.base import Purpose
from ctxweb.core import cut
from ctxweb.core.messages import Kind
from ctxweb.core.meter import FULL, Meter
from ctxweb.core.window import Source, Window
from ctxweb.policy import jobs, pins
from ctxweb.policy.actions import Resize, Shorten, Wait
from ctxweb.policy.decision import Decision
from ctxweb.policy.events import Asked, Overflowed
from ctxweb.policy.state import Job, Trigger

TARGET = 0.88  # of the room: the rest is for the answer and for miscounting
UNSTATED_LIMIT = 0.9  # of a refused prompt, where the provider names no figure


def make_fit(decision: Decision, event: Asked) -> None:
    conditions, job = decision.conditions, hardest_job(decision)
    if not conditions.foldable:  # a fold would take its files; it tells the person what to drop
        return
    if (fold := jobs.fold_for(decision, job)) is None:
        # Only an agent's own compaction is cut into. What a person has typed stays whole.
        if event.purpose is Purpose.COMPACTION:
            decision.actions.append(Shorten(decision.size.total - decision.size.fixed - job.budget))
        return
    can_use_one = conditions.may_summarise and not decision.wastes_summaries
    is_step = event.purpose is Purpose.STEP
    folded = cut.foldable(decision.history, decision.fold.cut, fold.cut)
    if event.may_wait and is_step and can_use_one and folded >= jobs.worth_a_summary(decision):
        if not decision.state.pending:
            decision.start(job)
        decision.actions.append(Wait())
        return
    job = jobs.built(decision, job, jobs.planned(decision, fold, decision.checkpoint))
    size = decision.view.size(pins.under(decision, job.checkpoint))
    if decision.state.meter.fits(size.total, job.room):
        pins.apply(decision, job)


def hardest_job(decision: Decision) -> Job:
    tiers = decision.conditions.settings.rich_indexing.ladder
    smallest = min(tiers, key=lambda tier: tier.retain_ratio)
    room = decision.conditions.room or decision.occupancy
    free = decision.own_count(round(room * FULL)) - decision.size.fixed
    return replace(
        decision.new_job(Trigger.OVERFLOW, smallest, room),
        law="maximum",
        budget=max(round(free * TARGET), 1),
        tier_pointer=min(decision.checkpoint.tier_pointer, decision.state.pointer),
    )


def refused(decision: Decision, event: Overflowed) -> None:
    """Corrects the meter and the window to what the provider's error shows: it is too large."""
    overflow, conditions, count = event.overflow, decision.conditions, decision.size.total
    telling = not has_unmeasured_media(decision)
    if overflow.prompt:
        decision.update(meter=Meter(overflow.prompt, count))
    known, room = conditions.window, conditions.room
    counts_output = overflow.counts_output or bool(known and known.counts_output)
    size = overflow.limit
    if not size and (room is None or decision.occupancy < room * UNSTATED_LIMIT):
        size = round(decision.occupancy * UNSTATED_LIMIT) + conditions.output_cap * counts_output
    if size:
        window = Window(size, Source.OVERFLOW, counts_output)
        decision.conditions = replace(conditions, window=window)
        decision.update(largest_served=0)
        decision.actions.append(Resize(window, bool(overflow.limit), telling))
    if decision.fits and (room := decision.conditions.room):  # so the count is too low
        decision.update(meter=Meter(room + 1, count))


def too_bulky(decision: Decision) -> None:
    """Tokens stand in for bytes and counts: half of the history must go, for this request."""
    size = decision.size
    kept = decision.state.meter.occupancy(size.fixed + (size.total - size.fixed) // 2)
    decision.actions.append(Resize(Window(kept, Source.OVERFLOW), stated=False, telling=False))


def has_unmeasured_media(decision: Decision) -> bool:
    """A document may take a hundred times the tokens that ctxweb assumes."""
    history = decision.history
    unmeasured = history.entries[history.newest_step if decision.state.meter.reported else 0 :]
    return any(entry.has(Kind.MEDIA) for entry in unmeasured)
