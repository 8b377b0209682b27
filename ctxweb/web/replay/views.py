"""Starts a replay, shows how far it is and what it found, and applies a policy."""

from contextlib import suppress
from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.conf import settings as deployment
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_http_methods, require_POST

from ctxweb.core.errors import Stale
from ctxweb.replay import policies, wording
from ctxweb.replay.compare import SMALLEST_WINDOW, Options
from ctxweb.replay.report import Report
from ctxweb.store import settings
from ctxweb.store.models import Session
from ctxweb.web.replay import drawings, runs

SOURCES = {
    runs.LOGS: gettext_lazy("Agents' logs on this machine"),
    runs.STORED: gettext_lazy("Sessions that ctxweb has stored"),
}
MOST_NAMED = 100  # skipped files


class Wanted(forms.Form):
    source = forms.ChoiceField()
    since = forms.DateField(label=gettext_lazy("Since"), required=False, input_formats=["%Y-%m-%d"])
    window = forms.IntegerField(
        label=gettext_lazy("Window"), required=False, min_value=SMALLEST_WINDOW, max_value=10**9
    )

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        # A token lets others in, and this machine's logs are not theirs.
        is_private = not (deployment.CTXWEB_TOKEN or deployment.CTXWEB_DEMO)
        self.sources = {name: SOURCES[name] for name in SOURCES if is_private or name != runs.LOGS}
        self.fields["source"] = forms.ChoiceField(
            label=gettext_lazy("Conversations"), choices=list(self.sources.items())
        )

    def options(self) -> Options:
        day, window = self.cleaned_data["since"], self.cleaned_data["window"]
        since = datetime.combine(day, time(), UTC).timestamp() if day else 0
        return Options(settings.load().settings, window or 0, max(since, 0))


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return shown(request)
    form = Wanted(request.POST)
    if not form.is_valid():
        return shown(request, 422, form=form)
    runs.start(runs.Run(form.cleaned_data["source"], form.options(), request.POST.dict()))
    return redirect("replay")


@require_POST
def stop(request: HttpRequest) -> HttpResponse:
    if runs.latest and runs.latest.is_under_way:
        runs.latest.stopped = True
    return redirect("replay")


@require_POST
def use(request: HttpRequest) -> HttpResponse:
    name, saved = request.POST.get("use", ""), settings.load()
    if name not in policies.CHOICES:
        raise Http404
    with suppress(Stale):
        if request.POST.get("revision") == str(saved.revision):
            if (tiers := policies.own_tiers(saved.settings)) and "replace" not in request.POST:
                return shown(request, own_tiers=tiers, wanted=name, label=wording.LABELS[name])
            settings.save(policies.with_policy(saved.settings, name), saved.revision)
            return shown(request, used=wording.LABELS[name])
    return shown(request, 409, is_stale=True)


def shown(request: HttpRequest, status: int = 200, **more: Any) -> HttpResponse:
    run, saved = runs.latest, settings.load()
    first = {"source": runs.STORED} if Session.objects.filter(step_count__gt=1).exists() else {}
    context: dict[str, Any] = {
        "run": run,
        "form": Wanted(initial=run.asked if run else first),
        "revision": saved.revision,
        "in_use": policies.name_of(saved.settings),
    }
    if run and run.report:
        context["skipped"] = sorted(run.report.skipped.items())[:MOST_NAMED]
    if run and run.report and run.report.steps:
        context |= findings(run.report, (request.POST or request.GET).dict())
        if saved.settings.rich_indexing != run.options.settings.rich_indexing:
            context["is_outdated"] = True
            if context["in_use"] == policies.CURRENT:  # that row is of other settings than these
                context["in_use"] = ""
    return render(request, "replay/page.html", context | more, status=status)


def findings(report: Report, asked: dict[str, Any]) -> dict[str, Any]:
    # Where the current settings are one of the others, a row of their own would say nothing.
    names = [name for name in policies.NAMES if name != policies.CURRENT or name == report.in_use]
    best = report.in_use if report.recommended == policies.CURRENT else report.recommended
    usual = report.in_use if best == policies.STOCK else best
    drawn = asked["policy"] if asked.get("policy") in names[1:] else usual
    by_number = {str(number): curves for number, curves in enumerate(report.curves)}
    curves = by_number.get(asked.get("conversation", ""), report.curves[0])
    scatter = drawings.scatter(report, names)
    return {
        "report": report,
        "rows": [
            {
                "name": name,
                "label": wording.LABELS[name],
                "meaning": wording.MEANINGS[name],
                "score": report.scores[name],
                "ratio": report.ratio(name),
                "spread": report.spread(name),
                "can_be_used": name in policies.CHOICES,
            }
            for name in names
        ],
        "best": best,
        "verdict": wording.verdict(report),
        "notes": [wording.check(report), *wording.caveats(report)],
        "scatter": scatter,
        "dots": [(dot, wording.LABELS[dot.name]) for dot in scatter.dots],
        "curves": curves,
        "drawn": drawn,
        "drawn_label": wording.LABELS[drawn],
        "lines": drawings.lines(curves, drawn),
    }
