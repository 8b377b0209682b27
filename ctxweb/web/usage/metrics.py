"""`/metrics`: the database's totals, and what this process has counted since it started."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from ctxweb.core.figures import Figures
from ctxweb.store import settings
from ctxweb.store.models import Compaction, Session
from ctxweb.store.spending import Report

PROCESS = "ctxweb.metrics"  # the key under which the server puts its own into a request's scope
LABELS = ["provider", "model", "agent"]
COUNTERS = {
    "steps": ("steps", "Steps that were answered."),
    "calls": ("calls", "Steps, retries, side calls and summaries."),
    "failed_calls": ("failed", "Requests that ended in an error."),
    "unreported_calls": ("unreported", "Calls whose usage was missing or cut short."),
    "prompt_tokens": ("prompt_tokens", "All input, with cache reads and writes."),
    "cache_read_tokens": ("cache_read_tokens", "Input that was read from a provider's cache."),
    "cache_write_tokens": ("cache_write_tokens", "Input that was written to a provider's cache."),
    "output_tokens": ("output_tokens", "Output, with reasoning."),
    "cost_dollars": ("cost", "US dollars at the price known at the time, with summaries."),
    "summary_cost_dollars": ("summary_cost", "The part of the cost for ctxweb's summaries."),
    "unpriced_calls": ("unpriced", "Calls that had no price when they were made."),
}


class Stored(Collector):
    def collect(self) -> Iterator[Metric]:
        # A price that is set later is left out, since a counter must never fall.
        report = Report(settings.load().settings, zone=UTC, prices_late=False)
        sums: dict[tuple[str, ...], Figures] = defaultdict(Figures)
        for spender, figures in report.by_spender.items():
            sums[spender.provider, spender.model, spender.agent] += figures
        for name, (field, meaning) in COUNTERS.items():
            counter = CounterMetricFamily(f"ctxweb_{name}", meaning, labels=LABELS)
            for labels, figures in sums.items():
                counter.add_metric(labels, getattr(figures, field))
            yield counter
        meaning = "US dollars against the stock policy: an estimate, which can fall."
        saved = GaugeMetricFamily("ctxweb_saved_dollars", meaning, labels=LABELS)
        for labels, figures in sums.items():
            saved.add_metric(labels, figures.saved)
        yield saved

        yield GaugeMetricFamily("ctxweb_sessions", "Stored sessions.", Session.objects.count())
        jobs = GaugeMetricFamily("ctxweb_compactions", "Stored compactions.", labels=["state"])
        counts = dict(Compaction.objects.values_list("state").annotate(Count("pk")))
        for state in Compaction.State.values:
            jobs.add_metric([state], counts.get(state, 0))
        yield jobs


@require_safe
def scrape(request: HttpRequest) -> HttpResponse:
    registry = CollectorRegistry()
    registry.register(Stored())
    if process := getattr(request, "scope", {}).get(PROCESS):
        registry.register(process)
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return HttpResponse(encode(registry), content_type)
