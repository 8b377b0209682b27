"""Taking a session out of the database for good."""

import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from ctxweb.store import handoff
from ctxweb.store.models import Catalog, Compaction, Content, Edit, Original, Session, Use

# The work is done in pieces, so that the gateway gets its turns at the database in between.
BATCH_ROWS = 100
PAUSE_SECONDS = 0.02
PURGE_AFTER = timedelta(hours=23)  # upkeep comes hourly, so that is within a day


def family(session: Session) -> list[int]:
    """The ids of a session and of its subagents, at any depth."""
    ids = newest = [session.pk]
    while newest:
        below = Session.objects.filter(parent__in=newest, subagent=True).exclude(pk__in=ids)
        newest = list(below.values_list("pk", flat=True))
        ids = ids + newest
    return ids


def batches(rows: QuerySet[Any]) -> list[list[int]]:
    return in_batches(list(rows.values_list("pk", flat=True)))


def in_batches(ids: list[int]) -> list[list[int]]:
    return [ids[start : start + BATCH_ROWS] for start in range(0, len(ids), BATCH_ROWS)]


def delete(session: Session) -> None:
    """Deletes a session, its subagents and whatever no other session holds."""
    sweep(remove(family(session)))


def upkeep(expire_idle_days: int | None) -> None:
    """The hourly round."""
    if expire_idle_days:
        expire(expire_idle_days)
    with suppress(FileNotFoundError):
        if time.time() - purge_due().stat().st_mtime >= PURGE_AFTER.total_seconds():
            purge()


def expire(days: int) -> int:
    """Deletes the sessions that, with all their subagents, have been idle for `days`."""
    cutoff = timezone.now() - timedelta(days=days)
    idle = Session.objects.filter(Q(subagent=False) | Q(parent=None), active_at__lt=cutoff)
    count, texts = 0, set()
    for session in idle.only("pk"):
        with transaction.atomic():
            ids = family(session)
            members = Session.objects.select_for_update().filter(pk__in=ids)
            if all(member.active_at < cutoff for member in members):
                texts |= remove(ids)
                count += len(ids)
    if count:
        sweep(texts)
    return count


@transaction.atomic
def remove(ids: list[int]) -> set[int]:
    """Returns the ids of the texts that the sessions held."""
    with suppress(OSError):  # it is there already; or the disk is full, and deleting must work
        purge_due().touch(0o600, exist_ok=False)
    # The lock keeps a request that is under way from adding rows behind the deletion.
    list(Session.objects.select_for_update().filter(pk__in=ids).values("pk"))
    borrowed = Edit.objects.filter(compaction__session__in=ids).exclude(session__in=ids)
    for compaction, fork in dict(borrowed.values_list("compaction", "session")).items():
        handed_on = Compaction.objects.filter(pk=compaction)
        handed_on.update(session=fork, state=Compaction.State.APPLIED)
    for session in Session.objects.filter(pk__in=ids):  # `ctxweb release` may have left copies
        for checkpoint in (
            None,
            session.checkpoint_id,
            *session.compactions.values_list("pk", flat=True),
        ):
            name = handoff.filename(session, checkpoint)
            (settings.CTXWEB_HOME / "hand-off" / name).unlink(missing_ok=True)
    texts = set(Original.objects.filter(session__in=ids).values_list("content", flat=True))
    for pk, workspace in Session.objects.filter(pk__in=ids).values_list("pk", "workspace"):
        Use.objects.filter(session=pk).update(session=None, workspace=workspace)  # for Trim unused
    Session.objects.filter(pk__in=ids).delete()
    return texts


def sweep(texts: set[int]) -> None:
    """Deletes those of the texts that no session holds. Its cost follows their size."""
    delete_unused(Content.objects.filter(original=None), in_batches(sorted(texts)))
    catalogs = Catalog.objects.filter(session=None)
    delete_unused(catalogs, batches(catalogs))
    if connection.vendor == "sqlite":
        transaction.on_commit(empty_log)


def purge_due() -> Path:
    """A file as old as the first deletion since the last purge."""
    return settings.CTXWEB_HOME / "purge-due"


def purge() -> None:
    """Finishes deletions that were cut short. It looks at every text, so deletions share one."""
    purge_due().unlink(missing_ok=True)  # first: a deletion from here on needs the next purge
    try:
        unused = Content.objects.filter(original=None)
        delete_unused(unused, batches(unused))
        if connection.vendor == "sqlite":
            empty_log()
    except DatabaseError:
        purge_due().touch(0o600)
        raise


def delete_unused(unused: QuerySet[Model], candidates: list[list[int]]) -> None:
    for ids in candidates:
        with transaction.atomic():
            # A request that is about to use one of these rows either holds it, or tries again.
            rows = unused.model._default_manager.filter(pk__in=ids)
            held = list(rows.select_for_update(skip_locked=True).values_list("pk", flat=True))
            unused.filter(pk__in=held).only("pk").delete()
        time.sleep(PAUSE_SECONDS)


def empty_log() -> None:
    """Deleted text lingers in the write-ahead log."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
