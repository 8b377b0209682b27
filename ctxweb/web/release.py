"""Release: first what it would cost, then the deed."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from ctxweb import agents, takeover
from ctxweb.store import settings
from ctxweb.web import pressure


@require_http_methods(["GET", "POST"])
def release(request: HttpRequest) -> HttpResponse:
    name = request.GET.get("agent", "")
    agent = agents.named(name) if name else None
    if agent is agents.UNKNOWN:
        raise Http404("There is no agent of this name.")
    if request.method == "POST":
        context = {"agent": agent, "report": takeover.release(name or None)}
        return render(request, "released.html", context)

    statuses = takeover.statuses(request.build_absolute_uri("/"))
    at_risk = [session for session in takeover.at_risk() if name in ("", session.agent)]
    return render(
        request,
        "release.html",
        {
            "agent": agent,
            "connected": [
                s for s in statuses if name in ("", s.name) and s.state != "not connected"
            ],
            "at_risk": pressure.of(at_risk, settings.load().settings),
        },
    )
