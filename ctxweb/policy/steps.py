"""What a served step teaches, and the compaction that it may start."""

from dataclasses import replace

from ctxweb.core import cut, ladder, meter
from ctxweb.core.history import START
from ctxweb.core.phrases import phrase
from ctxweb.core.usage import Usage
from ctxweb.policy import jobs, price, refusals, triggers
from ctxweb.policy.actions import Bill, Tell
from ctxweb.policy.decision import MOST_UNUSED, Decision
from ctxweb.policy.events import Served
from ctxweb.policy.state import Stage

MOST_LEFT = 8  # lines of history
TRUNCATED = phrase(
    "The provider reported a far smaller prompt than was sent: it may be dropping old messages "
    "silently, as Ollama does. Raise its context length, or set this model's real window."
)
PAUSED = phrase(
    "Two summaries in a row were never used, because the agent rewrote the history that they "
    "covered. No more are paid for until its history has only grown for a few steps."
)


def served(decision: Decision, event: Served) -> None:
    decision.update(steps=decision.state.steps + event.is_new)
    if event.usage:
        measure(decision, event.usage)
    if not event.is_latest:
        return
    follow(decision)
    decision.update(active_at=decision.now)
    if event.usage is None:
        return
    price.book(decision, event.usage)
    if may_start(decision) and (job := triggers.due(decision)) and not is_covered(decision):
        decision.start(job)


def measure(decision: Decision, usage: Usage) -> None:
    state, conditions, size = decision.state, decision.conditions, decision.size
    guessed = size.total if conditions.provider_compacts else media_tokens(decision)
    reported, certain = usage.prompt + usage.cleared, size.total - size.thinking - guessed
    # The meter is of this model only once the model has served the session.
    stalled = conditions.local and state.largest_served and state.meter.stalls(reported, certain)
    if stalled or meter.looks_truncated(reported, certain):
        decision.actions.append(Tell(TRUNCATED))
    elif meter.believable(reported, certain, conditions.window.size if conditions.window else None):
        decision.update(
            meter=state.meter.after(reported, size.total, guessed),
            largest_served=max(state.largest_served, usage.prompt),
        )
        decision.actions.append(Bill(usage))
        refusals.accepted(decision)


def media_tokens(decision: Decision) -> int:
    """What the prompt's images and documents are guessed to take."""
    history = decision.history
    if not (whole := history.tallies[-1].media_tokens):
        return 0
    kept = cut.kept_media(history, decision.checkpoint)
    beside = sum(history.entries[at].parts[index].tokens for at, index in kept)
    return beside + whole - history.tallies[decision.fold.cut].media_tokens


def follow(decision: Decision) -> None:
    """Moves the session to this history, and notes how it got there."""
    state, history = decision.state, decision.history
    if not decision.on_line or decision.checkpoint.cut.depth != state.ledger.cut_depth:
        begun = replace(state.ledger, carried=0, cut_depth=decision.checkpoint.cut.depth)
        decision.update(ledger=begun)
    if not decision.on_line:
        others = tuple(tip for tip in state.habits.left if tip not in history)
        came_back = others != state.habits.left
        left = (*others, state.settled)[-MOST_LEFT:]
        decision.learn(left=left, shared=state.habits.shared or came_back)
    elif history.settled.depth > state.settled.depth and state.head != state.settled:
        decision.learn(passing=state.head not in history)
    decision.update(root=history.root, head=history.end, settled=history.settled)
    # A rewind or the agent's own compaction: the pointer follows the history.
    if state.latest.id != decision.checkpoint.id:
        decision.update(latest=decision.checkpoint, pointer=decision.checkpoint.tier_pointer)


def may_start(decision: Decision) -> bool:
    state, conditions = decision.state, decision.conditions
    # With no id, an agent that rebuilds its prompt makes a new session of each step.
    is_unproven = conditions.anonymous and state.steps < 2
    if not conditions.foldable or is_unproven or state.pending or refusals.stops_folds(decision):
        return False
    return state.steps >= state.cooldown_until and not is_on_trial(decision)


def is_on_trial(decision: Decision) -> bool:
    """After two unused summaries, the history must show that it could use a third."""
    state, habits = decision.state, decision.state.habits
    if not (decision.wastes_summaries and decision.conditions.may_summarise):
        return False
    finished = (job for job in state.jobs if job.route)
    if habits.unused - sum(jobs.serves(decision, job) for job in finished) < MOST_UNUSED:
        return False  # they only wait for the next request
    if habits.trial == START:
        decision.actions.append(Tell(PAUSED))
    if habits.trial == START or habits.trial not in decision.history:
        steps = min(ladder.FIRST_COOLDOWN << (habits.unused - MOST_UNUSED), ladder.LONGEST_COOLDOWN)
        decision.learn(trial=decision.history.settled, trial_until=state.steps + steps)
    return state.steps < decision.state.habits.trial_until


def is_covered(decision: Decision) -> bool:
    """By a spare that the next request will take."""
    spares = (job for job in decision.state.jobs if job.stage is Stage.SPARE)
    return any(jobs.serves(decision, job) and jobs.adds_something(decision, job) for job in spares)
