"""What one process counts for Prometheus."""

from collections.abc import Iterator

from prometheus_client import Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from ctxweb.proxy.histories import Histories

WAIT_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 20)


class Metrics(Collector):
    def __init__(self, histories: Histories) -> None:
        self._histories, self._process = histories, ProcessCollector(registry=None)
        self.requests = Counter(
            "ctxweb_requests",
            "Requests to this gateway, by status, or `left` or `cut` where a side hung up.",
            ["provider", "outcome"],
            registry=None,
        )
        self.waits = Histogram(
            "ctxweb_preparation_seconds",
            "From a model call's last byte to the moment when it could be sent on.",
            buckets=WAIT_BUCKETS,
            registry=None,
        )

    def collect(self) -> Iterator[Metric]:
        yield from self.requests.collect()
        yield from self.waits.collect()
        hits = "Requests whose earlier history was in memory."
        yield CounterMetricFamily("ctxweb_history_cache_hits", hits, self._histories.hits)
        misses = "Requests whose history had to be read from its start."
        yield CounterMetricFamily("ctxweb_history_cache_misses", misses, self._histories.misses)
        yield from self._process.collect()
