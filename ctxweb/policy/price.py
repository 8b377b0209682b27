"""Whether a fold is worth its price. Costs are in tokens of plain input.

A fold is worth it once carrying the old history has cost as much as folding it would, provided
that it adds at most a twelfth to the session's bill. The first half is the rule for renting or
buying, which needs no guess at how long a session will last. The second is the most that a
session can lose by ending straight after the fold.
"""

from dataclasses import dataclass, replace

from ctxweb.checkpoint import budgets
from ctxweb.core.savings import SUMMARY_TOKENS
from ctxweb.core.usage import Usage
from ctxweb.policy.decision import Decision

MOST_AT_STAKE = 1 / 12  # of what the session has cost
LATEST_PRESSURE = 0.7  # from which no tier waits
TAIL, TAIL_SHARE = 2_000, 0.06  # tokens that a fold by price keeps; at most this share of the room
LOOK_UP_TOKENS = 3_000  # that the agent fetches again after a fold, in one step
TRANSCRIPT_SHARE = 0.6  # of a history's tokens: a transcript has no thinking and no long results
STEPS_AHEAD = 10  # within which a fold that is made at once must repay itself
CACHE_SHOWS_BY = 3  # steps


@dataclass(frozen=True)
class Offer:
    """What a fold now would cost, and what it would save at each later step."""

    cost: float
    saving: float


def holds_tiers(decision: Decision) -> bool:
    """Without a price nothing can be weighed, and without a cache a fold breaks none."""
    conditions, state = decision.conditions, decision.state
    caches = conditions.rates.read < 1 and (state.ledger.cached or state.steps < CACHE_SHOWS_BY)
    can_weigh = conditions.by_price and conditions.rates.dollars > 0 and caches
    return can_weigh and decision.occupancy < (conditions.room or 0) * LATEST_PRESSURE


def tail(decision: Decision) -> int:
    return min(TAIL, max(round(decision.own_count(decision.conditions.room or 0) * TAIL_SHARE), 1))


def size_after(decision: Decision) -> int:
    """The prompt's, in the provider's tokens, if it were folded now."""
    size, history = decision.size, decision.history
    newest = history.tokens_between(history.newest_step, len(history))
    folded = max(decision.fold.tail_tokens(history) - max(tail(decision), newest), 0)
    room = decision.own_count(decision.conditions.room or 0)
    grown = budgets.expected(room, size.checkpoint, folded) - size.checkpoint
    return decision.state.meter.occupancy(size.total - folded + grown)


def offer(decision: Decision, is_cached: bool = True) -> Offer:
    """The cost is that of a summary, of a look-up, and of what the next step pays more.

    Without a summary the agent has more to find out again, which is put at the same price.
    """
    rates, history, ratio = decision.conditions.rates, decision.history, decision.state.meter.ratio
    before, after = decision.occupancy, size_after(decision)
    dear, cheap = rates.factor_at(before), rates.factor_at(after)
    new = history.tokens_between(history.newest_step, len(history)) * ratio
    saving = rates.read * (dear * before - cheap * after) + rates.write * (dear - cheap) * new
    rewritten = after - decision.size.fixed * ratio - new
    next_step = (rates.write - rates.read) * cheap * rewritten
    if not is_cached:
        next_step = (rates.write - rates.read) * (cheap * after - dear * before)
    look_up = cheap * (rates.read * after + rates.write * LOOK_UP_TOKENS)
    summary = dear * (rates.read * before + rates.output * SUMMARY_TOKENS)
    return Offer(next_step + look_up + summary, max(saving, 0))


def catching_up(decision: Decision) -> float:
    """After a checkpoint without a summary, the next one reads a transcript, and no cache."""
    history, checkpoint = decision.history, decision.checkpoint
    if checkpoint.summarised >= checkpoint.cut.depth or not decision.conditions.may_summarise:
        return 0
    unread = history.tokens_between(history.tail_start(checkpoint.summarised), len(history))
    transcript = unread * TRANSCRIPT_SHARE * decision.state.meter.ratio
    return max(transcript - decision.conditions.rates.read * decision.occupancy, 0)


def book(decision: Decision, usage: Usage) -> None:
    """Enters a served step in the session's ledger."""
    ledger, conditions, rates = (
        decision.state.ledger,
        decision.conditions,
        decision.conditions.rates,
    )
    if not (conditions.by_price and conditions.room and usage.prompt):
        return
    cached, now = usage.cache_read + usage.cache_write, offer(decision)
    plain = max(usage.prompt - cached, 0)
    paid = plain + rates.read * usage.cache_read + rates.write * usage.cache_write
    ledger = replace(
        ledger,
        spent=ledger.spent + rates.factor_at(usage.prompt) * paid,
        carried=ledger.carried + now.saving,
        fold_cost=now.cost + catching_up(decision),
        fold_saving=now.saving,
        cached=ledger.cached or cached > 0,
    )
    decision.update(ledger=ledger)
    decision.update(ledger=replace(ledger, dollars=rates.dollars * holds_tiers(decision)))


def is_worth_it(decision: Decision) -> bool:
    ledger = decision.state.ledger
    can_save = decision.conditions.by_price and ledger.fold_saving > 0
    return can_save and ledger.fold_cost <= min(ledger.carried, MOST_AT_STAKE * ledger.spent)


def is_cold(decision: Decision) -> bool:
    lifetime, state = decision.conditions.cache_seconds, decision.state
    return bool(lifetime and state.steps and decision.now - state.active_at > lifetime)


def pays_at_once(decision: Decision) -> bool:
    """A request that finds the cache cold, or passes a price step, may be cheaper folded."""
    rates, cold = decision.conditions.rates, is_cold(decision)
    if not (decision.conditions.room and rates.read and decision.state.steps):
        return False
    if not (cold or size_after(decision) <= rates.step < decision.occupancy):
        return False
    now = offer(decision, is_cached=not cold)
    return now.cost < now.saving * STEPS_AHEAD
