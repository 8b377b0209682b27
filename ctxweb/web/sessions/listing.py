"""The first page: every session, or a guide to connecting while there is none."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, F, Q, QuerySet, Sum, Window
from django.db.models.functions import RowNumber
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from ctxweb import takeover
from ctxweb.core.config import Settings
from ctxweb.core.messages import Kind
from ctxweb.recall import project
from ctxweb.store import gates, notices, search, settings
from ctxweb.store.models import Notice, Session
from ctxweb.web import pressure
from ctxweb.web.bill import Bill
from ctxweb.web.sessions.conversation import SPEAKERS

PAGE_SIZE = 20
SUBAGENTS_SHOWN = 3
ACTIVE_FOR = timedelta(minutes=5)
NOTICES_SHOWN_FOR = timedelta(days=1)
SEARCHED = ("title", "public_id", "workspace", "model")
FILTERS = {"agent": "agent", "workspace": "workspace", "under": "parent__public_id"}


@dataclass(frozen=True)
class Row:
    session: Session
    pressure: pressure.Pressure
    bill: Bill
    gate: gates.Status
    nested: bool
    subagents: int

    @property
    def active(self) -> bool:
        return self.session.step_count > 0 and self.session.active_at > timezone.now() - ACTIVE_FOR


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    current = settings.load().settings
    recent = Notice.objects.filter(session=None, seen_at__gt=timezone.now() - NOTICES_SHOWN_FOR)
    shared = {
        "notices": [*notices.unsaved(), *recent.order_by("-seen_at")[:3]],
        "settings": current,
    }
    choices = set(Session.objects.values_list("agent", "workspace").distinct())
    if not choices:
        url = request.build_absolute_uri("/").rstrip("/")
        guide = {"agents": takeover.statuses(url), "server_url": url}
        return render(request, "sessions/guide.html", shared | guide)

    asked = {name: search.cleaned(request.GET.get(name, "")) for name in ("q", *FILTERS)}
    matching = filtered(asked)
    flat = bool(asked["q"] or asked["under"])
    listed = matching if flat else matching.filter(Q(subagent=False) | Q(parent=None))
    page = Paginator(listed.order_by("-active_at", "-pk"), PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    totalled = matching if page else filtered(asked | {"q": ""})  # those that are searched
    context = {
        "asked": asked,
        "agents": sorted({agent for agent, _ in choices}),
        "workspaces": sorted({workspace for _, workspace in choices}),
        "notches": [f"{tier.ratio:.1%}" for tier in current.rich_indexing.ladder],
        "page": page,
        "rows": rows_of(list(page), current, flat),
        "bill": Bill.total(totalled),
        "totals": totalled.aggregate(
            sessions=Count("pk"),
            active=Count(
                "pk", filter=Q(step_count__gt=0, active_at__gt=timezone.now() - ACTIVE_FOR)
            ),
            steps=Sum("step_count", default=0),
        ),
    }
    if asked["q"] and request.headers.get("HX-Trigger") != "live":  # a refresh keeps its hits
        context |= hits_for(asked, request.GET.get("skip", ""))
    return render(request, "sessions/list.html", shared | context)


def hits_for(asked: dict[str, str], skipped: str) -> dict[str, Any]:
    skip = int(skipped) if re.fullmatch("[0-9]{1,9}", skipped) else 0
    hits, more = project.page(filtered(asked | {"q": ""}), asked["q"], skip, PAGE_SIZE)
    return {
        "hits": [(hit, SPEAKERS.get(Kind(hit.original.kind))) for hit in hits],
        "previous_hits": str(max(skip - PAGE_SIZE, 0)) if skip else "",
        "next_hits": skip + PAGE_SIZE if more else "",
    }


def filtered(asked: dict[str, str]) -> QuerySet[Session]:
    exact = {field: asked[name] for name, field in FILTERS.items() if asked[name]}
    sessions = Session.objects.filter(**exact)
    if asked["under"]:
        sessions = sessions.filter(subagent=True)
    for word in search.words_of(asked["q"]):
        # A pattern, since SQLite's LIKE knows the case of ASCII letters only.
        anywhere = [(f"{field}__iregex", re.escape(word)) for field in SEARCHED]
        sessions = sessions.filter(Q(*anywhere, _connector=Q.OR))
    return sessions


def rows_of(parents: list[Session], current: Settings, flat: bool) -> list[Row]:
    """Each session, followed by its latest subagents."""
    subagents = Session.objects.filter(subagent=True)
    rank = Window(RowNumber(), partition_by=F("parent"), order_by=["-active_at", "-pk"])
    latest = subagents.filter(parent__in=[] if flat else parents).annotate(rank=rank)
    children = list(latest.filter(rank__lte=SUBAGENTS_SHOWN).order_by("rank"))
    sessions = [
        session
        for parent in parents
        for session in (parent, *(child for child in children if child.parent_id == parent.pk))
    ]
    counts = dict(subagents.filter(parent__in=sessions).values_list("parent").annotate(Count("pk")))
    nested = set(children)
    levels, statuses = pressure.of(sessions, current), gates.statuses(sessions)
    return [
        Row(session, level, Bill.of(session), gate, session in nested, counts.get(session.pk, 0))
        for session, level, gate in zip(sessions, levels, statuses, strict=True)
    ]
