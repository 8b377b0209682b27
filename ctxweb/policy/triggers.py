"""Which compaction is due, by the ladder or by price."""

from dataclasses import replace

from ctxweb.core import ladder
from ctxweb.core.config import Tier
from ctxweb.policy import price
from ctxweb.policy.decision import Decision
from ctxweb.policy.state import Job, Trigger


def due(decision: Decision) -> Job | None:
    indexing, room = decision.conditions.settings.rich_indexing, decision.conditions.room
    if not room:
        return None
    tier = ladder.firing(indexing.ladder, decision.occupancy / room, decision.state.pointer)
    if tier is not None and not indexing.enabled:
        return decision.new_job(Trigger.STOCK, indexing.ladder[tier], room)
    if tier is not None:
        job = decision.new_job(Trigger.TIER, indexing.ladder[tier], room)
        return replace(job, tier_pointer=tier)
    if 0 < price.pays_at(decision) <= decision.occupancy:
        return by_price(decision, Trigger.GROWTH)
    return None


def by_price(decision: Decision, trigger: Trigger) -> Job:
    room = decision.conditions.room
    assert room is not None
    kept = price.tail(decision) / decision.own_count(room)
    return decision.new_job(trigger, Tier(ratio=1, retain_ratio=kept, law="standard"), room)
