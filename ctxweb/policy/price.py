"""When a fold is cheaper than carrying the history. Costs are in tokens of plain input."""

import math
from dataclasses import dataclass

from ctxweb.checkpoint import budgets
from ctxweb.core.size import Size
from ctxweb.policy.decision import Decision

TAIL, TAIL_SHARE = 2_000, 0.06  # tokens that a fold by price keeps; at most this share of the room
SUMMARY_TOKENS = 2_000
LOOK_UP_TOKENS = 3_000  # that the agent fetches again after a fold, in one step
RETURNS = 0.8  # the chance that a session goes on after a pause
PAYBACK_STEPS = 40
FEWEST_STEPS = 10  # over which growth is averaged, so that one large result is no trend


@dataclass(frozen=True)
class Outlook:
    """Of a fold now, in ctxweb's own count."""

    freed: int
    after: int
    rewritten: int  # what stays but for the system prompt and tools, which stay cached


def tail(decision: Decision) -> int:
    return min(TAIL, max(round(decision.own_count(decision.conditions.room or 0) * TAIL_SHARE), 1))


def outlook(decision: Decision) -> Outlook:
    size, room = decision.size, decision.own_count(decision.conditions.room or 0)
    folded = max(decision.fold.tail_tokens(decision.history) - tail(decision), 0)
    grown = budgets.expected(room, size.checkpoint, folded) - size.checkpoint
    after = size.total - folded + grown
    return Outlook(folded - grown, after, after - size.fixed)


def side_costs(decision: Decision, ahead: Outlook) -> float:
    """The summary call, and looking up what the checkpoint lacks.

    Without a summary the agent has more to find out again, which is put at the same price.
    """
    rates = decision.conditions.rates
    look_up = rates.read * ahead.after + rates.write * LOOK_UP_TOKENS
    summary = rates.read * (ahead.after + ahead.freed) + rates.output * SUMMARY_TOKENS
    return look_up + summary


def pays_at(decision: Decision) -> int:
    """The occupancy at which the cost of folds and that of carrying are least together.

    With a fold's cost F, growth g a step and read price r, folding after a growth of G costs
    F g / G + r G / 2 a step, which is least at G = sqrt(2 F g / r).
    """
    conditions, history = decision.conditions, decision.history
    rates = conditions.rates
    if not (conditions.by_price and conditions.room and rates.read):
        return 0
    start, end = history.tallies[decision.fold.cut], history.tallies[-1]
    growth = (end.tokens - start.tokens) / max(end.steps - start.steps, FEWEST_STEPS)
    ahead = outlook(decision)
    cost = (rates.write - rates.read) * ahead.rewritten + side_costs(decision, ahead)
    between_folds = math.sqrt(2 * max(cost, 0) * growth / rates.read)
    return decision.state.meter.occupancy(ahead.after + round(between_folds)) + 1


def is_cold(decision: Decision) -> bool:
    lifetime, state = decision.conditions.cache_seconds, decision.state
    return bool(lifetime and state.steps and decision.now - state.active_at > lifetime)


def pays_when_cold(decision: Decision, chance: float = 1) -> bool:
    """What a fold frees need not be written to the cache again, nor carried after that."""
    rates = decision.conditions.rates
    if not (decision.conditions.room and rates.read):
        return False
    ahead = outlook(decision)
    saved = ahead.freed * (rates.write + rates.read * PAYBACK_STEPS)
    return chance * saved > side_costs(decision, ahead)


def soon_repays(decision: Decision, after: Size) -> bool:
    """Whether a checkpoint that is already written is worth breaking a warm cache for."""
    rates = decision.conditions.rates
    saved = (decision.size.total - after.total) * rates.read * PAYBACK_STEPS
    return saved >= (rates.write - rates.read) * (after.total - after.fixed)


def lead(lifetime: float) -> float:
    """How long before the cache lapses a summary is begun."""
    return max(lifetime / 10, min(2, lifetime * 0.3))


def idle_from(decision: Decision, sent_at: float) -> float | None:
    """The last moment at which a summary still reads the head from the cache, if one pays."""
    conditions, lifetime = decision.conditions, decision.conditions.cache_seconds
    # A subagent that falls silent has finished.
    if not (lifetime and conditions.by_price and conditions.may_summarise) or conditions.subagent:
        return None
    moment = sent_at + lifetime - lead(lifetime)
    return moment if moment > decision.now and pays_when_cold(decision, RETURNS) else None
