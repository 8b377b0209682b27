"""Redoing and undoing a checkpoint, and handing a summary on. `leases` has the worker's side."""

from dataclasses import replace

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from ctxweb.checkpoint.laws import LAWS
from ctxweb.core import meter
from ctxweb.core.errors import Refused
from ctxweb.core.history import History, Place
from ctxweb.core.phrases import phrase
from ctxweb.policy.actions import Drop
from ctxweb.policy.state import Trigger
from ctxweb.store import sessions, settings, states, windows
from ctxweb.store.models import Compaction, Original, Session

State = Compaction.State
NO_HISTORY = Place(1, "")  # a checkpoint with this basis is put together again before it applies
UNDONE = phrase("It was undone before it applied.")


def pending(session_id: int) -> Compaction | None:
    return Compaction.objects.filter(session_id=session_id, state__in=Compaction.PENDING).first()


def room_of(session: Session) -> int | None:
    window = windows.load(settings.load().settings, [session.model]).of(session)
    return window.room(session.output_cap) if window else None


def changeable(session: Session) -> Compaction:
    """The checkpoint that Redo and Undo can act on: the one that is ready, or else in force."""
    latest = pending(session.pk) or session.checkpoint
    if latest and latest.state in Compaction.UNDER_WAY:
        raise Refused(phrase("A compaction is under way. Try again when it has finished."))
    if latest and (latest.state, latest.trigger) == (State.READY, Trigger.UNDO):
        raise Refused(phrase("An undo is waiting for the agent's next step."))
    if latest is None or not (latest.text or latest.prune_depth):
        raise Refused(phrase("This session has no checkpoint in force."))
    return latest


def as_named(session: Session, checkpoint_id: int | None) -> Compaction:
    latest = changeable(session)
    if checkpoint_id not in (None, latest.pk):
        raise Refused(phrase("A newer checkpoint or a rewind has taken this one's place."))
    return latest


@transaction.atomic
def redo(session: Session, compaction: Compaction, law: str, guidance: str) -> Compaction:
    """Writes the latest checkpoint again, over the same stretch. A fork's may be inherited."""
    session = sessions.locked(session.pk)
    if law not in LAWS:
        raise Refused(phrase("The law must be one of {laws}.", laws=", ".join(LAWS)))
    compaction = as_named(session, compaction.pk)
    if not compaction.text:
        raise Refused(phrase("This session has no checkpoint in force."))
    # One that is ready may still apply meanwhile, and is ready again if the redo comes to nothing.
    session.compactions.filter(pk=compaction.pk, state=State.READY).update(state=State.SPARE)
    return session.compactions.create(
        trigger=Trigger.REDO,
        law=law,
        guidance=guidance,
        retain_ratio=compaction.retain_ratio,
        room=compaction.room,
        tier_pointer=compaction.tier_pointer,
        base=compaction.base,
        replaces=compaction,
        tokens_before=session.tokens,
    )


def before_of(checkpoint: Compaction | None) -> Compaction | None:
    """What Undo goes back to. An undo is a copy, so it leads on from what it is a copy of."""
    if checkpoint and checkpoint.replaces and checkpoint.trigger == Trigger.UNDO:
        return before_of(before_of(checkpoint.replaces))
    return checkpoint and (checkpoint.replaces or checkpoint.base)


def was_undone(session: Session, checkpoint_id: int | None) -> bool:
    latest = pending(session.pk) or session.checkpoint
    if latest and latest.trigger == Trigger.UNDO and latest.replaces_id == checkpoint_id:
        return True
    return session.compactions.filter(pk=checkpoint_id or 0, error=UNDONE).exists()


@transaction.atomic
def undo(session: Session, checkpoint_id: int | None = None) -> None:
    """Goes back to the checkpoint before. The pointer stays, or the tier would fire again."""
    session = sessions.locked(session.pk)
    if was_undone(session, checkpoint_id):
        return
    latest = as_named(session, checkpoint_id)
    if latest.state == State.READY:
        states.carry_out(session, Drop(states.job_of(latest), UNDONE))
        return

    before = before_of(latest) or Compaction(trigger=Trigger.UNDO, law=latest.law)
    returning = session.originals.filter(
        line=Original.Line.CURRENT, position__gte=before.folded, position__lt=latest.folded
    ).aggregate(tokens=Sum("tokens", default=0))["tokens"]
    unfolded = round((returning + before.tokens - latest.tokens) * session.meter.ratio)
    grown = session.tokens + max(unfolded, latest.tokens_before - latest.tokens_after)
    if (room := room_of(session)) and grown > room * meter.FULL:
        raise Refused(phrase("Without this checkpoint, the history no longer fits the window."))
    job = replace(
        states.job_of(before),
        trigger=Trigger.UNDO,
        retain_ratio=latest.retain_ratio,
        room=latest.room,
        tier_pointer=session.tier_pointer,
        replaces_id=latest.pk,
        basis=latest.basis,
        tokens_before=session.tokens,
        tokens_after=grown,
    )
    columns = states.columns_of(job)
    session.compactions.create(**columns, state=State.READY, finished_at=timezone.now())


def inherit_summaries(session: Session, history: History) -> None:
    """A fork gets a copy of each summary that was paid for, has not applied, and fits it."""
    unused = Compaction.objects.filter(
        state__in=[State.READY, State.SPARE], session__workspace=session.workspace, replaces=None
    )
    others = unused.exclude(route="").exclude(session=session)
    for pk, depth, digest in others.values_list("pk", "cut_depth", "cut_digest"):
        if Place(depth, digest) in history and (row := others.filter(pk=pk).first()):
            columns = states.columns_of(replace(states.job_of(row), basis=NO_HISTORY))
            session.compactions.create(**columns, state=State.SPARE, finished_at=row.finished_at)
