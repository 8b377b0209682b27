"""Which compaction is due, by the ladder or by price."""

from dataclasses import replace

from ctxweb.core import ladder
from ctxweb.core.config import Tier
from ctxweb.policy import jobs, price
from ctxweb.policy.decision import Decision
from ctxweb.policy.state import Job, Trigger


def due(decision: Decision) -> Job | None:
    indexing, room = decision.conditions.settings.rich_indexing, decision.conditions.room
    if not room:
        return None
    row = ladder.firing(indexing.ladder, decision.occupancy / room, decision.state.pointer)
    if row is not None and not indexing.enabled:
        return decision.new_job(Trigger.STOCK, indexing.ladder[row], room)
    if row is not None and not price.holds_tiers(decision):
        return replace(decision.new_job(Trigger.TIER, indexing.ladder[row], room), tier_pointer=row)
    if not price.is_worth_it(decision):
        return None
    job = by_price(decision, Trigger.GROWTH)
    if row is not None:  # the tier has waited for this
        job = replace(job, trigger=Trigger.TIER, law=indexing.ladder[row].law, tier_pointer=row)
    return job if jobs.fold_for(decision, job) else None


def by_price(decision: Decision, trigger: Trigger) -> Job:
    room = decision.conditions.room
    assert room is not None
    kept = price.tail(decision) / decision.own_count(room)
    return decision.new_job(trigger, Tier(ratio=1, retain_ratio=kept, law="standard"), room)
