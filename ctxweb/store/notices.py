"""Telling the user, on the dashboard, what went wrong."""

import logging
import threading
import traceback
from collections import deque
from contextlib import suppress

from django.db import Error, transaction
from django.db.models import F

from ctxweb.core import secrets
from ctxweb.core.phrases import phrase
from ctxweb.store.models import Notice, Session

KEPT = 20  # for each session, and for none

log = logging.getLogger(__name__)
_unsaved: deque[Notice] = deque(maxlen=KEPT)
_saving = threading.Lock()


def add(text: str, session_id: int | None = None) -> None:
    """Takes a `phrase`. It leaves the database, which may be what is wrong, to `save`."""
    text = secrets.mask(text)
    if not any((each.text, each.session_id) == (text, session_id) for each in unsaved()):
        log.warning("%s", text)
        _unsaved.append(Notice(text=text, session_id=session_id))


def failure(doing: str, error: Exception, session_id: int | None = None) -> None:
    """Only a database error's first line is quoted: any other message may hold content."""
    cause = type(error).__name__
    if isinstance(error, Error):
        cause = str(error).partition("\n")[0][:200]
    else:
        log.error("%s\n%s", cause, "".join(traceback.format_tb(error.__traceback__)))
    add(phrase("ctxweb could not {doing} ({cause}).", doing=doing, cause=cause), session_id)


def unsaved() -> list[Notice]:
    return list(_unsaved)


def texts_of(session_id: int) -> list[str]:
    waiting = [each.text for each in unsaved() if each.session_id == session_id]
    stored = Notice.objects.filter(session=session_id).order_by("seen_at")
    return list(dict.fromkeys([*stored.values_list("text", flat=True), *waiting]))


def save() -> None:
    with _saving, suppress(Error):
        while _unsaved:
            store(_unsaved[0])
            _unsaved.popleft()


@transaction.atomic
def store(notice: Notice) -> None:
    if notice.session_id and not Session.objects.filter(pk=notice.session_id).exists():
        return
    others = Notice.objects.filter(session=notice.session_id)
    if not others.filter(text=notice.text).update(count=F("count") + 1, seen_at=notice.seen_at):
        notice.save()
        others.filter(
            pk__in=list(others.order_by("-seen_at").values_list("pk", flat=True)[KEPT:])
        ).delete()
