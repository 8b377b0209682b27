"""What a session's tabs and their buttons share."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from ctxweb.core.errors import Refused
from ctxweb.store import gates, sessions
from ctxweb.store.models import Compaction, Session
from ctxweb.web.language import translated

NEWS_FOR = timedelta(minutes=10)


def found(public_id: str) -> Session:
    session = sessions.find(public_id)
    if session is None:
        raise Http404("There is no session with this id.")
    return session


def tab(request: HttpRequest, session: Session, name: str, **context: Any) -> HttpResponse:
    shared = {"session": session, "tab": name, "gate": gates.statuses([session])[0]}
    return render(request, f"sessions/{name}.html", shared | context)


def opened_at(request: HttpRequest) -> datetime:
    """When the page was loaded, which a refresh says."""
    with suppress(KeyError, ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(float(request.headers["X-Opened"]), UTC)
    return timezone.now()


def job_of(request: HttpRequest, session: Session) -> dict[str, Compaction | None]:
    """The compaction that is open, and the latest one if it came to nothing."""
    jobs = session.compactions.defer("text", "summary").order_by("pk")
    latest = jobs.last()
    if latest is None or latest.state not in (Compaction.State.FAILED, Compaction.State.SKIPPED):
        return {"latest": latest}
    # A tier's failure holds until the next try. A button's is over once the agent has gone on.
    seen = max(timezone.now() - NEWS_FOR, min(opened_at(request), session.active_at))
    by_button = latest.trigger in (Compaction.Trigger.REDO, Compaction.Trigger.MANUAL)
    is_over = by_button and (latest.finished_at or latest.created_at) < seen
    waiting = jobs.filter(state__in=Compaction.PENDING).last()
    return {"latest": waiting, "ended": None if is_over else latest}


def changed() -> HttpResponse:
    """Has the page close the dialog that asked, and refresh at once."""
    return HttpResponse(status=204, headers={"HX-Trigger": "changed"})


def refusal(request: HttpRequest, title: str, reason: str, status: int = 409) -> HttpResponse:
    context = {"title": title, "reason": reason}
    return render(request, "sessions/refusal.html", context, status=status)


def attempt(request: HttpRequest, failure: str, action: Callable[[], object]) -> HttpResponse:
    try:
        action()
    except Refused as refused:
        return refusal(request, failure, translated(refused.args[0]))
    return changed()
