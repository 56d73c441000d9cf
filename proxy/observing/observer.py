"""Takes each request's report, and later makes its trace, tallies, metrics and spans in one batch."""

import threading
from typing import TYPE_CHECKING

from cache_policies.ports import Clock
from proxy.access.credentials import Credentials
from proxy.errors import StartupError, missing_extra
from proxy.observing.metrics import Metrics
from proxy.observing.report import Asked, Report
from proxy.observing.tallies import Tallies
from proxy.observing.traces import Traces
from proxy.protocols.base import Tokens
from proxy.settings import Settings

if TYPE_CHECKING:
    from proxy.observing.spans import Spans

# If the store hangs, later requests go unobserved.
MOST_WAITING = 50_000


class Observer:
    """Follows the requests under way, and records those that have been answered."""

    def __init__(
        self, settings: Settings, traces: Traces, tallies: Tallies, credentials: Credentials, clock: Clock
    ) -> None:
        self._credentials = credentials
        self.traces = traces
        self.tallies = tallies
        self.metrics = Metrics(settings.server.shadow)
        self._spans = _spans(endpoint) if (endpoint := settings.observability.otlp_endpoint) else None
        self._clock = clock
        self._waiting: dict[str, Report] = {}
        self._saving = threading.Lock()

    def follow(self, report: Report) -> None:
        report.began = self._clock()
        if len(self._waiting) < MOST_WAITING:
            self._waiting[report.id] = report

    def spend(self, tenant: str, model: str, tokens: Tokens) -> None:
        self.tallies.spend(tenant, model, tokens)
        self.metrics.spend(tokens)

    def save(self) -> None:
        """Record the requests that have been answered. Whatever reads traces or figures calls this first."""
        with self._saving:
            traced = []
            for report in [waiting for waiting in list(self._waiting.values()) if waiting.traceable]:
                del self._waiting[report.id]
                self.metrics.count(report)
                if self._spans:
                    self._spans.add(report)
                if (asked := report.asked) and self._keeps(asked, report):
                    self.tallies.count(asked, report)
                    traced.append((asked, report))
            self.traces.add(traced)
            self.tallies.save()

    def _keeps(self, asked: Asked, report: Report) -> bool:
        """Return whether a request is worth a row. Anyone can make up a key, so a failed one draws on the allowance."""
        doubtful = asked.own_key and report.status >= 300
        return report.status != 401 and (not doubtful or self._credentials.try_charge(asked.caller.tenant))

    def close(self) -> None:
        try:
            self.save()
            self.traces.reinforce()
        finally:
            if self._spans:
                self._spans.close()


def _spans(endpoint: str) -> "Spans":
    try:
        from proxy.observing.spans import Spans
    except ImportError as error:
        raise StartupError(missing_extra("observability.otlp_endpoint", "otel")) from error
    return Spans(endpoint)
