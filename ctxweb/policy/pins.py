"""Where a new edit is pinned, and how a checkpoint comes into force."""

from dataclasses import replace

from ctxweb.core.edits import Checkpoint, Edit, EditKind, InForce
from ctxweb.core.history import START, Place
from ctxweb.policy.actions import Pin
from ctxweb.policy.decision import Decision
from ctxweb.policy.state import Job, Trigger

STEPS_AFTER_UNDO = 24  # or the next step would fold the same history again


def place(decision: Decision, not_before: Place = START) -> Place:
    """Before any typed text that the next request may not hold, if no request has passed there."""
    history, state = decision.history, decision.state
    is_new = decision.on_line and history.settled.depth > state.settled.depth
    return max(history.settled if is_new else history.end, state.in_force.last_pin, not_before)


def checkpoint_edit(decision: Decision, checkpoint: Checkpoint) -> Edit:
    details = {"session": decision.conditions.session_id}
    return Edit(EditKind.CHECKPOINT, place(decision, checkpoint.cut), details, checkpoint.id)


def under(decision: Decision, checkpoint: Checkpoint) -> InForce:
    """What would be in force with this checkpoint."""
    return decision.state.in_force.plus(checkpoint_edit(decision, checkpoint), checkpoint)


def apply(decision: Decision, job: Job) -> None:
    before, checkpoint = decision.occupancy, job.checkpoint
    edit = checkpoint_edit(decision, checkpoint)
    decision.update(
        in_force=decision.state.in_force.plus(edit, checkpoint),
        latest=checkpoint,
        pointer=job.tier_pointer,
        jobs=decision.jobs_but(job) if job.id else decision.state.jobs,
    )
    applied = replace(job, tokens_before=before, tokens_after=decision.occupancy)
    decision.actions.append(Pin(edit, applied))
    if job.route:
        decision.learn(unused=0, trial=START, trial_until=0)
    # Where even a checkpoint leaves it at the last tier, the next would do no better.
    room, last_tier = (
        decision.conditions.room,
        decision.conditions.settings.rich_indexing.ladder[-1],
    )
    if room and decision.occupancy >= room * last_tier.ratio:
        decision.cool_down()
    elif job.trigger is Trigger.UNDO and decision.conditions.by_price:
        decision.update(cooldown_until=decision.state.steps + STEPS_AFTER_UNDO)
    else:
        decision.update(cooldown_steps=0, cooldown_until=0)
