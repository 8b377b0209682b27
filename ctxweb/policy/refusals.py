"""What ctxweb gives up when a provider refuses a changed request for an unknown reason."""

from ctxweb.core.edits import EditKind, along, in_force, withdrawal
from ctxweb.core.phrases import phrase
from ctxweb.policy.actions import Tell, Try, Withdraw
from ctxweb.policy.decision import Decision
from ctxweb.policy.events import Refused, Tolerated

MOST_REFUSED = 2  # edits of one kind, after which the session makes no more of them unasked
DISPENSABLE = (EditKind.REMINDER, EditKind.CHECKPOINT)  # what a gate hides is never sent
NO_MORE_FOLDS = phrase(
    "The provider has refused two checkpoints, so this session makes no more by itself. "
    "Compact now tries again, and `ctxweb check` helps to find the cause."
)
NO_MORE_REMINDERS = phrase("The provider has refused two reminders, so this session gets no more.")


def refused(decision: Decision, event: Refused) -> None:
    """Goes without the edits that the model has not answered yet, or else without the newest."""
    history = decision.history
    answered = history.tallies[history.newest_step].depth
    candidates = [edit for edit in along(history, event.edits) if edit.kind in DISPENSABLE]
    suspects = [edit for edit in candidates if edit.pin.depth > answered] or candidates[-1:]
    if not suspects:
        return
    # The thinking that has followed an older edit was signed with that edit in its prompt.
    rewrites = suspects[0].pin.depth <= answered
    pin = max(history.settled, decision.state.in_force.last_pin)
    edits = tuple(withdrawal(suspect, pin, rewrites) for suspect in suspects)
    decision.update(in_force=in_force(history, [*event.edits, *edits], event.checkpoint_of))
    if decision.fits:
        decision.actions.append(Try(edits))


def tolerated(decision: Decision, event: Tolerated) -> None:
    habits, words = decision.state.habits, event.words
    folds = [edit.details["checkpoint"] for edit in event.edits if edit.details["checkpoint"]]
    decision.actions += [Withdraw(edit, words) for edit in event.edits]
    if folds:
        decision.update(latest=decision.checkpoint, pointer=decision.checkpoint.tier_pointer)
        decision.learn(refused_folds=(*habits.refused_folds, max(folds)))
        decision.cool_down()
        text = phrase("The provider refused a checkpoint, so it was withdrawn: {why}", why=words)
    else:
        decision.learn(refused_reminders=habits.refused_reminders + 1)
        text = phrase("The provider refused a reminder, so it was withdrawn: {why}", why=words)
    decision.actions.append(Tell(text))
    if folds and stops_folds(decision):
        decision.actions.append(Tell(NO_MORE_FOLDS))
    elif not folds and stops_reminders(decision):
        decision.actions.append(Tell(NO_MORE_REMINDERS))


def stops_folds(decision: Decision) -> bool:
    return len(decision.state.habits.refused_folds) >= MOST_REFUSED


def stops_reminders(decision: Decision) -> bool:
    return decision.state.habits.refused_reminders >= MOST_REFUSED


def accepted(decision: Decision) -> None:
    """The provider has answered. If that was under a newer checkpoint, it takes them after all."""
    refused_folds = decision.state.habits.refused_folds
    if refused_folds and (decision.checkpoint.id or 0) > max(refused_folds):
        decision.learn(refused_folds=())
