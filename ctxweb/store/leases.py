"""The worker's hold on a compaction.

Delivery is at least once: a lease that is not renewed runs out, and another process takes the
job over. Every write is fenced on the number of claims, so the first holder can commit nothing.
"""

from collections.abc import Container
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from ctxweb.store.models import Compaction

State = Compaction.State
LEASE = timedelta(seconds=9)
# The process that served the request gets this long to claim: only it can read from cache.
HEAD_START = timedelta(seconds=1)


def claim(sessions_with_key: Container[int], already_held: Container[int]) -> Compaction | None:
    now = timezone.now()
    free = Compaction.objects.filter(state__in=Compaction.UNDER_WAY, lease_until__lte=now)
    columns = ("pk", "session_id", "needs_key", "created_at", "session__login")
    for pk, session_id, needs_key, created_at, login in free.order_by("pk").values_list(*columns):
        # No process holds a sign-in, so none is better placed than another.
        for_anyone = login or (not needs_key and created_at < now - HEAD_START)
        if pk in already_held or not (for_anyone or session_id in sessions_with_key):
            continue
        with transaction.atomic():
            if job := free.select_for_update(skip_locked=True).filter(pk=pk).first():
                job.state, job.lease_until, job.needs_key = State.RUNNING, now + LEASE, False
                job.claims += 1
                job.save(update_fields=["state", "lease_until", "needs_key", "claims"])
                return job
    return None


def held(job: Compaction) -> QuerySet[Compaction]:
    return Compaction.objects.filter(pk=job.pk, claims=job.claims, state=State.RUNNING)


def renew(job: Compaction) -> bool:
    return bool(held(job).update(lease_until=timezone.now() + LEASE))


def release(job: Compaction, needs_key: bool = False) -> None:
    held(job).update(state=State.QUEUED, lease_until=timezone.now(), needs_key=needs_key)
