"""Redoing and undoing a checkpoint, and handing a summary on. `leases` has the worker's side."""

from dataclasses import replace

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from ctxweb.core import meter
from ctxweb.core.history import History, Place
from ctxweb.core.laws import LAWS
from ctxweb.policy.state import Trigger
from ctxweb.store import sessions, settings, states, windows
from ctxweb.store.models import Compaction, Original, Session

State = Compaction.State
NO_HISTORY = Place(1, "")  # a checkpoint with this basis is put together again before it applies


class Refused(Exception):
    """The message says why, in words for the user."""


def pending(session_id: int) -> Compaction | None:
    waiting = Compaction.objects.filter(session_id=session_id, state__in=Compaction.PENDING)
    return waiting.exclude(trigger=Trigger.IDLE).first()


def room_of(session: Session) -> int | None:
    window = windows.load(settings.load().settings, [session.model]).of(session)
    return window.room(session.output_cap) if window else None


def latest_to_change(session: Session) -> Compaction:
    latest = pending(session.pk) or session.checkpoint
    if latest and latest.state in Compaction.UNDER_WAY:
        raise Refused("A compaction is under way. Try again when it has finished.")
    if latest is None or not (latest.text or latest.prune_depth):
        raise Refused("This session has no checkpoint in force.")
    return latest


@transaction.atomic
def redo(session: Session, compaction: Compaction, law: str, guidance: str) -> Compaction:
    """Writes the latest checkpoint again, over the same stretch. A fork's may be inherited."""
    session = sessions.locked(session.pk)
    if law not in LAWS:
        raise Refused(f"The law must be one of {', '.join(LAWS)}.")
    if latest_to_change(session) != compaction or not compaction.text:
        raise Refused("Only the latest checkpoint can be redone.")
    if compaction.state == State.READY:
        withdraw(compaction, "It was redone before it applied.")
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


@transaction.atomic
def undo(session: Session) -> Compaction:
    """Goes back to the checkpoint before. The pointer stays, or the tier would fire again."""
    session = sessions.locked(session.pk)
    latest = latest_to_change(session)
    if latest.state == State.READY:
        withdraw(latest, "It was undone before it applied.")
        return latest

    before = latest.base or Compaction(trigger=Trigger.UNDO, law=latest.law)
    returning = session.originals.filter(
        line=Original.Line.CURRENT, position__gte=before.folded, position__lt=latest.folded
    ).aggregate(tokens=Sum("tokens", default=0))["tokens"]
    unfolded = round((returning + before.tokens - latest.tokens) * session.meter.ratio)
    grown = session.tokens + max(unfolded, latest.tokens_before - latest.tokens_after)
    if (room := room_of(session)) and grown > room * meter.FULL:
        raise Refused("Without this checkpoint, the history no longer fits the window.")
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
    return session.compactions.create(**columns, state=State.READY, finished_at=timezone.now())


def withdraw(compaction: Compaction, reason: str) -> None:
    compaction.state, compaction.error = State.SKIPPED, reason
    compaction.save(update_fields=["state", "error"])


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
