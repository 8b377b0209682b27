"""Asking for a compaction, and what becomes of one. `leases` has the worker's side."""

from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from ctxweb.core import ladder, meter
from ctxweb.core.checkpoint import Material
from ctxweb.core.config import Tier
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint, EditKind, along
from ctxweb.core.laws import LAWS
from ctxweb.gate import skills
from ctxweb.store import edits, originals, sessions, settings, sql, windows
from ctxweb.store.models import Compaction, Original, Session

State, Trigger = Compaction.State, Compaction.Trigger
ASSUMED_PRESSURE = 0.5  # for Compact now while the window is unknown
SMALLEST_ASSUMED_ROOM = 32_000


class Refused(Exception):
    """The message says why, in words for the user."""


def pending(session_id: int) -> Compaction | None:
    return Compaction.objects.filter(session_id=session_id, state__in=Compaction.PENDING).first()


def ready(session_id: int) -> Compaction | None:
    query = "SELECT id FROM store_compaction WHERE session_id = %s AND state = %s"
    found = sql.value(query, session_id, State.READY)
    return Compaction.objects.filter(pk=found).first() if found else None


@transaction.atomic
def enqueue(session: Session, trigger: str, tier: Tier, room: int, **fields: Any) -> Compaction:
    """The session's pending compaction, which is a new one if it had none."""
    session = sessions.locked(session.pk)
    defaults = {"tier_pointer": session.tier_pointer, "base_id": session.checkpoint_id}
    return pending(session.pk) or session.compactions.create(
        trigger=trigger,
        law=tier.law,
        retain_ratio=tier.retain_ratio,
        room=room,
        tokens_before=session.tokens,
        **defaults | fields,
    )


def room_of(session: Session) -> int | None:
    known = windows.load(settings.load().settings, [session.model])
    window = known.find(session.provider, session.model)
    return window.room(session.output_cap) if window else None


def compact_now(session: Session) -> Compaction:
    if session.unmanaged:
        raise Refused("The provider keeps this session's history, so ctxweb cannot compact it.")
    if not session.step_count:
        raise Refused("This session has not started yet.")
    tiers = settings.load().settings.rich_indexing.ladder
    room = room_of(session) or max(round(session.tokens / ASSUMED_PRESSURE), SMALLEST_ASSUMED_ROOM)
    tier = tiers[ladder.next_tier(tiers, session.tier_pointer)]
    return enqueue(session, Trigger.MANUAL, tier, room)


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

    before = latest.base or Compaction(law=latest.law)
    returning = session.originals.filter(
        line=Original.Line.CURRENT, position__gte=before.folded, position__lt=latest.folded
    ).aggregate(tokens=Sum("tokens", default=0))["tokens"]
    unfolded = round((returning + before.tokens - latest.tokens) * session.meter.ratio)
    grown = session.tokens + max(unfolded, latest.tokens_before - latest.tokens_after)
    if (room := room_of(session)) and grown > room * meter.FULL:
        raise Refused("Without this checkpoint, the history no longer fits the window.")
    return session.compactions.create(
        **columns_of(before.as_checkpoint(), Fold(before.folded, before.pruned)),
        state=State.READY,
        trigger=Trigger.UNDO,
        law=before.law,
        route=before.route,
        retain_ratio=latest.retain_ratio,
        room=latest.room,
        tier_pointer=session.tier_pointer,
        base=before.base,
        replaces=latest,
        basis_depth=latest.basis_depth,
        basis_digest=latest.basis_digest,
        tokens_before=session.tokens,
        tokens_after=grown,
        finished_at=timezone.now(),
    )


def withdraw(compaction: Compaction, reason: str) -> None:
    compaction.state, compaction.error = State.SKIPPED, reason
    compaction.save(update_fields=["state", "error"])


def cool_down(session: Session) -> None:
    session.cooldown_steps = ladder.next_cooldown(session.cooldown_steps)
    session.cooldown_until = session.step_count + session.cooldown_steps
    session.save(update_fields=["cooldown_steps", "cooldown_until"])


def columns_of(checkpoint: Checkpoint, fold: Fold) -> dict[str, Any]:
    return {
        "text": checkpoint.text,
        "tokens": checkpoint.tokens,
        "summary": checkpoint.summary,
        "summary_depth": checkpoint.summary_depth,
        "cut_depth": checkpoint.cut.depth,
        "cut_digest": checkpoint.cut.digest,
        "prune_depth": checkpoint.prune_depth,
        "prune_limit": checkpoint.prune_limit,
        "folded": fold.cut,
        "pruned": fold.pruned,
    }


def with_stored_parts(material: Material, session: Session) -> Material:
    passed = along(material.history, edits.load(session))
    gates = [edit for edit in passed if edit.kind is EditKind.GATE]
    return replace(
        material,
        messages=skills.as_shown(material.messages, material.history, gates),
        earlier=originals.load(session.pk, Original.Line.EARLIER),
        notes=list(session.notes.order_by("pk").values_list("text", flat=True)),
    )
