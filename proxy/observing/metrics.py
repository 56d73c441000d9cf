"""Exports metrics for Prometheus. Each label's value is one of a fixed few words of the proxy's own."""

import os
from collections.abc import Callable, Mapping
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from proxy.observing.report import Report
from proxy.processes import SHARED_METRICS
from proxy.protocols.base import Tokens

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    """Keeps the counters and histograms behind `/metrics`, for all tenants together."""

    def __init__(self, shadow: bool) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            # Finding a child by its labels costs more than counting.
            return cache(Counter(name, meaning, labels, "memoproxy", registry=registry).labels)

        def histogram(name: str, meaning: str, *labels: str) -> Callable[..., Histogram]:
            return cache(Histogram(name, meaning, labels, "memoproxy", registry=registry, buckets=BUCKETS).labels)

        self._requests = counter("requests", "Requests, by their outcome.", "route", "status", "cache", "reason")
        self._degraded = counter("degraded", "Requests that went on without a stage.", "stage")
        self._memories = counter("memories_injected", "Memories added to prompts.", "route")
        self._tokens = counter("tokens", "Tokens saved by hits, injected, or spent on extraction.", "use")
        self._seconds = histogram("request_seconds", "Time to the first byte.", "route", "cache")
        self._stages = histogram("stage_seconds", "Time in each stage.", "stage")
        gauge = partial(Gauge, namespace="memoproxy", registry=registry, multiprocess_mode="mostrecent")
        self._stored = gauge("stored", "What the database holds.", ["kind"])
        gauge("shadow", "1 if the outcomes are only what would have been.").set(shadow)
        if SHARED_METRICS in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

    def count(self, report: Report) -> None:
        word = report.cache_word or "none"
        reason = report.reason if report.outcome else "none"
        self._requests(report.route, f"{report.status // 100}xx", word, reason).inc()
        self._seconds(report.route, word).observe(report.timer.to_first_byte)
        for stage, seconds in report.timer.steps.items():
            self._stages(stage).observe(seconds)
        if report.degraded:
            self._degraded(report.degraded).inc()
        if word.endswith("hit"):
            self._tokens("saved").inc(report.saved.total)
        elif report.injected and report.status == 200:
            self._tokens("injected").inc(report.injected)
            self._memories(report.route).inc(report.recalled)

    def spend(self, tokens: Tokens) -> None:
        self._tokens("extraction").inc(tokens.total)

    def measure(self, sizes: Mapping[str, int]) -> None:
        for kind, size in sizes.items():
            self._stored.labels(kind).set(size)

    def text(self) -> bytes:
        return generate_latest(self._registry)
