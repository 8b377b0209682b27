"""The policy's state, to and from rows."""

from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from typing import Any

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint, InForce
from ctxweb.core.history import Place
from ctxweb.core.phrases import phrase
from ctxweb.policy.actions import Action, Drop, Keep, Pin, Start, Tell, Withdraw
from ctxweb.policy.state import Habits, Job, Ledger, Stage, State, Trigger
from ctxweb.store import edits, notices, sql
from ctxweb.store.models import Compaction, Session

Row = Compaction.State
OPEN = (*Compaction.PENDING, Row.SPARE)
FINISHED = {Stage.READY: Row.READY, Stage.SPARE: Row.SPARE}
STAGES: dict[str, Stage] = {row: stage for stage, row in FINISHED.items()}


def load(session: Session, in_force: InForce, latest: Checkpoint) -> State:
    return State(
        in_force=in_force,
        latest=latest,
        meter=session.meter,
        jobs=open_jobs(session),
        steps=session.step_count,
        active_at=session.active_at.timestamp(),
        root=session.root,
        head=session.head,
        settled=session.settled,
        largest_served=session.largest_served,
        pointer=session.tier_pointer,
        cooldown_steps=session.cooldown_steps,
        cooldown_until=session.cooldown_until,
        ledger=ledger_of(session),
        habits=habits_of(session),
    )


def open_jobs(session: Session) -> tuple[Job, ...]:
    condition = "session_id = %s AND state IN (%s, %s, %s, %s) ORDER BY id"
    return tuple(map(job_of, sql.every(Compaction, condition, session.pk, *OPEN)))


def habits_of(session: Session) -> Habits:
    return msgspec.convert(session.habits, Habits)


def ledger_of(session: Session) -> Ledger:
    return msgspec.convert(session.ledger, Ledger)


def job_of(row: Compaction) -> Job:
    return Job(
        Trigger(row.trigger),
        row.law,
        row.retain_ratio,
        row.room,
        row.tier_pointer,
        id=row.pk,
        stage=STAGES.get(row.state, Stage.UNDER_WAY),
        budget=row.budget,
        basis=row.basis,
        base_id=row.base_id,
        replaces_id=row.replaces_id,
        checkpoint=row.as_checkpoint(),
        fold=Fold(row.folded, row.pruned),
        route=row.route,
        tokens_before=row.tokens_before,
        tokens_after=row.tokens_after,
    )


def columns_of(job: Job) -> dict[str, Any]:
    made = job.checkpoint
    return {
        "trigger": job.trigger,
        "law": job.law,
        "retain_ratio": job.retain_ratio,
        "room": job.room,
        "budget": job.budget,
        "tier_pointer": job.tier_pointer,
        "base_id": job.base_id,
        "replaces_id": job.replaces_id,
        **place_columns("basis_", job.basis),
        "route": job.route,
        "tokens_before": job.tokens_before,
        "tokens_after": job.tokens_after,
        "text": made.text,
        "tokens": made.tokens,
        "summary": made.summary,
        "summary_depth": made.summary_depth,
        **place_columns("cut_", made.cut),
        "prune_depth": made.prune_depth,
        "prune_limit": made.prune_limit,
        "spared": made.spared,
        "media": made.media,
        "part_tokens": made.part_tokens,
        "folded": job.fold.cut,
        "pruned": job.fold.pruned,
    }


def place_columns(prefix: str, place: Place) -> dict[str, Any]:
    return {f"{prefix}depth": place.depth, f"{prefix}digest": place.digest}


def session_columns(state: State) -> dict[str, Any]:
    return {
        "checkpoint_id": state.latest.id,
        "reported": state.meter.reported,
        "counted": state.meter.counted,
        "scale": state.meter.scale,
        "step_count": state.steps,
        "root": state.root,
        **place_columns("", state.head),
        **place_columns("settled_", state.settled),
        "largest_served": state.largest_served,
        "tier_pointer": state.pointer,
        "cooldown_steps": state.cooldown_steps,
        "cooldown_until": state.cooldown_until,
        "ledger": asdict(state.ledger),
    }


def save(session: Session, before: State, after: State, actions: Iterable[Action]) -> int | None:
    """Within `sessions.changing`. Returns the id of the compaction that was started or applied.

    Only what the decision changed is written, since the row may be newer than `before`.
    """
    old = session_columns(before)
    for name, value in session_columns(after).items():
        if value != old[name]:
            setattr(session, name, value)
    for name in (each.name for each in fields(Habits) if before.habits != after.habits):
        if (value := getattr(after.habits, name)) != getattr(before.habits, name):
            session.habits = session.habits | {name: value}
    return max(filter(None, [carry_out(session, action) for action in actions]), default=None)


def carry_out(session: Session, action: Action) -> int | None:
    match action:
        case Start(job):
            waiting = session.compactions.filter(state__in=Compaction.PENDING)
            other = waiting.first()  # another process was first
            return (other or session.compactions.create(**columns_of(job))).pk
        case Keep(job):
            finished = {"state": FINISHED[job.stage], "finished_at": timezone.now()}
            open_row(job).update(**columns_of(job), **finished)
        case Drop(job, reason, failed):
            ended = {"state": Row.FAILED if failed else Row.SKIPPED, "finished_at": timezone.now()}
            if open_row(job).update(error=reason, **ended) and job.trigger is Trigger.REDO:
                ready_again(session, job.replaces_id)
        case Pin(edit, None):
            edits.add(session, edit)
        case Pin(edit, Job() as job):
            session.checkpoint_id = applied(session, job)
            edits.add(session, replace(edit, checkpoint_id=session.checkpoint_id))
            return session.checkpoint_id
        case Withdraw(edit, reason):
            edits.add(session, edit)
            if not edit.details["rewrites"]:  # no model has seen it
                unseen = session.compactions.filter(pk=edit.details["checkpoint"] or 0)
                unseen.update(state=Row.FAILED, error=phrase("It was refused: {why}", why=reason))
        case Tell(text):
            notices.add(text, session.pk)
    return None


def ready_again(session: Session, redone_id: int | None) -> None:
    if not session.compactions.filter(state__in=Compaction.PENDING).exists():
        session.compactions.filter(pk=redone_id or 0, state=Row.SPARE).update(state=Row.READY)


def open_row(job: Job) -> QuerySet[Compaction]:
    return Compaction.objects.filter(pk=job.id or 0, state__in=OPEN)


def applied(session: Session, job: Job) -> int:
    columns = columns_of(job) | {"state": Row.APPLIED, "step_number": session.step_count + 1}
    if job.id is None:
        now = timezone.now()
        return session.compactions.create(**columns, created_at=now, finished_at=now).pk
    if not open_row(job).update(**columns):
        raise edits.Outdated  # it was undone or redone just now
    return job.id
