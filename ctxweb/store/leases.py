"""The worker's hold on a compaction.

Delivery is at least once: a lease that is not renewed runs out, and another process takes the
job over. Every write is fenced on the number of claims, so the first holder can commit nothing.
All times are the database's, so the nodes' clocks need not agree.
"""

from collections.abc import Container
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from ctxweb.store import sql
from ctxweb.store.models import Compaction

State = Compaction.State
LEASE = timedelta(seconds=9)
# The process that served the request gets this long to claim: only it can read from cache.
HEAD_START = timedelta(seconds=1)
UNDER_WAY = "SELECT id FROM store_compaction WHERE state IN (%s, %s)"


def claim(
    sessions_with_key: Container[int],
    already_held: Container[int],
    takes_over: bool = True,
    busy: Container[tuple[str, str]] = (),
) -> Compaction | None:
    """`busy` are the providers and accounts for which this process has enough in hand."""
    if all(pk in already_held for (pk,) in sql.rows(UNDER_WAY, *Compaction.UNDER_WAY)):
        return None  # as at most of the polls
    states = Compaction.UNDER_WAY if takes_over else [State.QUEUED]
    free = Compaction.objects.filter(state__in=states, lease_until__lte=Now())
    lockable = free.select_related("session").select_for_update(skip_locked=True, of=["self"])
    # No process holds a sign-in, so for such a session none is better placed than another.
    for_anyone = Q(session__login=True) | Q(needs_key=False, lease_until__lte=Now() - HEAD_START)
    waiting = free.annotate(for_anyone=for_anyone).order_by("pk")
    columns = ("pk", "session_id", "for_anyone", "session__provider", "session__account")
    for pk, session_id, is_for_anyone, provider, account in waiting.values_list(*columns):
        if pk in already_held or (provider, account) in busy:
            continue
        if not (is_for_anyone or session_id in sessions_with_key):
            continue
        with transaction.atomic():
            if job := lockable.filter(pk=pk).first():
                job.state, job.lease_until, job.needs_key = State.RUNNING, Now() + LEASE, False
                job.claims += 1
                job.save(update_fields=["state", "lease_until", "needs_key", "claims"])
                return job
    return None


def held(job: Compaction) -> QuerySet[Compaction]:
    return Compaction.objects.filter(pk=job.pk, claims=job.claims, state=State.RUNNING)


def renew(job: Compaction) -> bool:
    return bool(held(job).update(lease_until=Now() + LEASE))


def release(job: Compaction, needs_key: bool = False) -> None:
    held(job).update(state=State.QUEUED, lease_until=Now(), needs_key=needs_key)
