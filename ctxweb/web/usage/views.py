"""The Usage page and its download."""

from collections import Counter
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_safe
from pydantic import ValidationError

from ctxweb.core.figures import Figures
from ctxweb.store.models import Spender
from ctxweb.store.spending import By, Report
from ctxweb.web import misses
from ctxweb.web.api import usage
from ctxweb.web.usage import chart
from ctxweb.web.usage.query import Query, zone_named

ZONE_COOKIE = "ctxweb_zone"  # static/usage.js sets it
PAGE_SIZE, UNPRICED_SHOWN, USUAL_RANGE = 31, 5, "30"
LONGEST_CHART = timedelta(days=3_660)
RANGES = {
    "7": gettext_lazy("7 days"),
    "30": gettext_lazy("30 days"),
    "90": gettext_lazy("90 days"),
    "365": gettext_lazy("A year"),
    "all": gettext_lazy("All time"),
}
GROUPINGS = {
    "day": gettext_lazy("Day"),
    "workspace": gettext_lazy("Workspace"),
    "model": gettext_lazy("Model"),
    "agent": gettext_lazy("Agent"),
}


def asked_in(request: HttpRequest) -> tuple[Query, str, date]:
    """With the ready-made range that it stands for, if any, and the viewer's today."""
    cookie = request.COOKIES.get(ZONE_COOKIE, "")
    query = Query.model_validate({"tz": cookie if zone_named(cookie) else ""} | request.GET.dict())
    today = datetime.now(zone_named(query.tz)).date()
    if query.since or query.until:
        return query, "", today
    chosen = request.GET.get("range", "")
    chosen = chosen if chosen in RANGES else USUAL_RANGE
    if chosen != "all":
        query.since, query.until = today - timedelta(days=int(chosen) - 1), today
    return query, chosen, today


def problem_in(error: ValidationError) -> str:
    return {
        "day": _("A date must look like 2026-12-31."),
        "order": _("The last day must not be before the first."),
        "zone": _("This time zone is not known."),
    }.get(error.errors()[0]["type"], _("Usage is grouped by day, workspace, model or agent."))


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {"ranges": RANGES, "groupings": GROUPINGS}
    try:
        query, chosen, today = asked_in(request)
    except ValidationError as error:
        context |= {"problem": problem_in(error), "dates": request.GET}
        return render(request, "usage/page.html", context, status=422)
    report = query.report()
    listed, rows = rows_of(report, query.by, request.GET.get("page"))
    context |= {
        "query": query,
        "chosen": chosen,
        "dates": {"since": str(query.since or ""), "until": str(query.until or "")},
        "total": report.total,
        "unpriced": unpriced_in(report),
        "misses": misses.listed(report.misses()[""], report.total.cost),
        "page": listed,
        "rows": rows,
    }
    if rows:
        first, last = report.days[0], report.days[-1]
        last = max(last, min(query.until or today, today))
        first = min(first, max(query.since or first, last - LONGEST_CHART))
        in_money = report.total.cost > 0 and request.GET.get("show") != "tokens"
        context["chart"] = chart.draw(report, first, last, in_money)
    return render(request, "usage/page.html", context)


def rows_of(
    report: Report, by: By, number: str | None
) -> "tuple[Page[Any], list[tuple[str, Figures]]]":
    """One page of the table. Days are listed from the latest, and only those are summed."""
    if by != "day":
        groups = Paginator(list(report.rows(by).items()), PAGE_SIZE).get_page(number)
        return groups, list(groups)
    days = Paginator(report.days_in_use()[::-1], PAGE_SIZE).get_page(number)
    rows = replace(report, since=days[-1], until=days[0]).rows(by) if days else {}
    return days, list(rows.items())[::-1]


def unpriced_in(report: Report) -> list[tuple[Spender, int, bool]]:
    """One spender for each model, the model's calls, and whether a price can be set for it."""
    calls: Counter[tuple[str, str]] = Counter()
    spenders = {}
    for spender, figures in report.by_spender.items():
        calls[spender.provider, spender.model] += figures.unpriced
        spenders[spender.provider, spender.model] = spender
    return [
        (spenders[name, model], count, bool(model) and name in report.settings.all_providers)
        for (name, model), count in calls.most_common(UNPRICED_SHOWN)
        if count
    ]


@require_safe
def download(request: HttpRequest) -> HttpResponse:
    try:
        query = asked_in(request)[0]
    except ValidationError as error:
        return HttpResponse(problem_in(error), "text/plain; charset=utf-8", status=422)
    text = usage.as_csv(query.report(), query.by)
    headers = {"Content-Disposition": f'attachment; filename="ctxweb-usage-by-{query.by}.csv"'}
    # The byte order mark is how Excel tells UTF-8.
    return HttpResponse(text.encode("utf-8-sig"), "text/csv; charset=utf-8", headers=headers)
