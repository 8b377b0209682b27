"""Continue in…, and the hand-off as a file."""

import shlex

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from ctxweb import agents
from ctxweb.store import handoff
from ctxweb.takeover.status import option, url_option
from ctxweb.web.sessions import frame


@require_safe
def offer(request: HttpRequest, public_id: str) -> HttpResponse:
    session, names = frame.found(public_id), [agent.name for agent in agents.KNOWN]
    asked = request.GET.get("agent")
    chosen = asked if asked in names else "codex" if session.agent == "claude" else "claude"
    server = url_option(request.build_absolute_uri("/"))
    command = shlex.join(["ctxweb", "run", *server, *option("--from", session.public_id), chosen])
    context = {"session": session, "agents": names, "chosen": chosen, "command": command}
    context["is_private"] = handoff.is_private(session)
    return render(request, "sessions/handover.html", context)


@require_safe
def download(request: HttpRequest, public_id: str, pk: int | None = None) -> HttpResponse:
    """Of the whole session, also at the address that names one of its checkpoints."""
    session = frame.found(public_id)
    disposition = content_disposition_header(True, handoff.filename(session, pk))
    return HttpResponse(
        handoff.as_file(session),
        content_type="text/markdown; charset=utf-8",
        headers={"Content-Disposition": disposition},
    )
