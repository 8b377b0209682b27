"""What a session's tabs and their buttons share."""

from collections.abc import Callable
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from ctxweb.store import gates, sessions
from ctxweb.store.compactions import Refused
from ctxweb.store.models import Session
from ctxweb.web.language import translated


def found(public_id: str) -> Session:
    session = sessions.find(public_id)
    if session is None:
        raise Http404("There is no session with this id.")
    return session


def tab(request: HttpRequest, session: Session, name: str, **context: Any) -> HttpResponse:
    shared = {"session": session, "tab": name, "gate": gates.statuses([session])[0]}
    return render(request, f"sessions/{name}.html", shared | context)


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
