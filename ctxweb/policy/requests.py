"""The edits that a request takes before it is sent on."""

from dataclasses import replace

from ctxweb.agents.base import Purpose
from ctxweb.core import reminder
from ctxweb.core.edits import Checkpoint, Edit, EditKind
from ctxweb.core.gate import Gate
from ctxweb.core.phrases import phrase
from ctxweb.policy import jobs, notes, overflow, pins, price, refusals, triggers
from ctxweb.policy.actions import Tell
from ctxweb.policy.decision import Decision
from ctxweb.policy.events import Asked
from ctxweb.policy.state import Job, Stage, Trigger

MOVED_ON = phrase("The history had moved on before it could apply.")
REPAIRED = phrase("The provider refused a thinking signature, so the thinking so far was dropped.")
MOST_SPARES = 4


def asked(decision: Decision, event: Asked) -> None:
    is_step = event.purpose is Purpose.STEP
    is_new = is_step and not event.served
    if event.purpose is Purpose.COMPACTION or (is_new and decision.on_line):
        keep_latest_checkpoint(decision)
    if event.gate is not None and event.gate != decision.state.in_force.gate:
        change_gate(decision, event.gate)
    if is_new or (is_step and not decision.fits):
        take_finished_job(decision)
    if is_new and decision.conditions.foldable:
        add_to_own_summary(decision)
        fold_at_once(decision)
    if is_new:
        pass_on_notes(decision)
    if event.must_fit and not decision.fits:
        overflow.make_fit(decision, event)
    elif is_new:
        remind(decision)


def keep_latest_checkpoint(decision: Decision) -> None:
    """A history may stop short of the pin and still hold the cut.

    The person has retyped the last message, or the agent has its older messages summarised.
    """
    latest, history = decision.state.latest, decision.history
    if latest.id in (None, decision.checkpoint.id) or latest.cut not in history:
        return
    if history.tail_start(latest.cut.depth) < len(history):
        decision.pin(pins.checkpoint_edit(decision, latest), latest)


def change_gate(decision: Decision, gate: Gate) -> None:
    state, history = decision.state, decision.history
    # In a new session, or after the agent's own compaction, this is no change of mind.
    from_start = not state.steps or state.root != history.root
    details = {"off": sorted(gate.off), "from_start": from_start, "rewrites": False}
    edit = Edit(EditKind.GATE, pins.place(decision), details)
    rewrites = decision.view.is_changed_by(state.in_force, edit)
    decision.pin(replace(edit, details=details | {"rewrites": rewrites}))


def take_finished_job(decision: Decision) -> None:
    finished = [job for job in decision.state.jobs if job.stage is not Stage.UNDER_WAY]
    for job in sorted(finished, key=lambda job: job.checkpoint.cut.depth, reverse=True):
        if not jobs.serves(decision, job):
            set_aside(decision, job)
        elif not jobs.adds_something(decision, job):
            decision.drop(job, MOVED_ON)
        else:
            pins.apply(decision, jobs.brought_up_to_date(decision, job))
    spares = [job for job in decision.state.jobs if job.stage is Stage.SPARE]
    for job in spares[:-MOST_SPARES]:
        decision.drop(job, MOVED_ON)


def set_aside(decision: Decision, job: Job) -> None:
    """A summary was paid for, and the line of history that it belongs to may come back."""
    if job.stage is Stage.READY:
        decision.update(pointer=decision.checkpoint.tier_pointer)
        if job.route and not job.replaces_id:
            decision.keep(replace(job, stage=Stage.SPARE))
        else:
            decision.drop(job, MOVED_ON)


def add_to_own_summary(decision: Decision) -> None:
    """The agent's own summary lacks the person's words, and does not tell of recall."""
    just_compacted = decision.history.tallies[-1].summary_depth and not decision.on_line
    if not just_compacted or decision.checkpoint != Checkpoint():
        return
    if decision.conditions.settings.rich_indexing.enabled and decision.view.originals().earlier:
        decision.update(pointer=-1)
        job = jobs.by_hand(decision, Trigger.OWN_COMPACTION)
        pins.apply(decision, jobs.built(decision, job, Checkpoint()))


def fold_at_once(decision: Decision) -> None:
    """Without a model, since the agent does not wait for a summary."""
    state = decision.state
    if not (decision.conditions.by_price and decision.on_line) or refusals.stops_folds(decision):
        return
    if state.pending or state.steps < state.cooldown_until or not price.pays_at_once(decision):
        return
    job = triggers.by_price(decision, Trigger.IDLE if price.is_cold(decision) else Trigger.GROWTH)
    if fold := jobs.fold_for(decision, job):
        plan = jobs.planned(decision, fold, decision.checkpoint)
        pins.apply(decision, jobs.built(decision, job, plan))


def remind(decision: Decision) -> None:
    conditions, state, history = decision.conditions, decision.state, decision.history
    wanted = conditions.settings.reminder
    if not (conditions.window and state.meter.reported) or refusals.stops_reminders(decision):
        return
    if not reminder.is_due(wanted, history, conditions.subagent):
        return
    if looks_like_a_new_turn(decision) and state.steps % wanted.every_steps:
        return
    text = reminder.line(decision.occupancy, conditions.window.size)
    if text != state.in_force.window_line:
        add_line(decision, text)


def pass_on_notes(decision: Decision) -> None:
    text, pinned = notes.news(decision)
    if text:
        add_line(decision, text, notes=pinned)


def looks_like_a_new_turn(decision: Decision) -> bool:
    """As each request does that ends in passing text."""
    return decision.state.habits.passing and decision.history.settled != decision.history.end


def add_line(decision: Decision, text: str, **details: object) -> None:
    """Only a message that has not been sent before takes it."""
    history = decision.history
    pin, until = history.end, len(history)
    if looks_like_a_new_turn(decision):
        pin = pins.place(decision)
        until = history.ends[pin.depth]
    if (offset := decision.view.text_offset(pin, until)) is not None:
        details |= {"text": text, "offset": offset}
        decision.pin(Edit(EditKind.REMINDER, pin, details))


def repair(decision: Decision) -> None:
    """Drops all signed thinking so far, if there is any."""
    history, state = decision.history, decision.state
    pin = max(history.settled, state.in_force.last_pin) if state.habits.passing else history.end
    edit = Edit(EditKind.REPAIR, pin)
    if decision.view.is_changed_by(state.in_force, edit):
        decision.pin(edit)
        decision.actions.append(Tell(REPAIRED))
