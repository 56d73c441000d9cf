"""Opens the report of a request or of a WebSocket's turn, and logs it at the end."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from starlette.types import Scope

from proxy.backends.failures import describe, server_of
from proxy.background.traffic import Traffic
from proxy.errors import RequestError
from proxy.http.paths import for_the_log, route_label
from proxy.observing.observer import Observer
from proxy.observing.report import Report
from proxy.observing.request_log import log_request
from proxy.pipeline.modes import Mode


@dataclass(frozen=True)
class Reporter:
    """Has the parts that follow each request."""

    mode: Mode
    observer: Observer
    traffic: Traffic

    @contextmanager
    def report(self, scope: Scope, headers: Mapping[str, str], method: str, followed: bool = True) -> Iterator[Report]:
        """Give a new report. Unless it is `followed`, it is only logged."""
        route = route_label(scope)
        report = self.mode.report_type(route, headers.get("traceparent", ""))
        if route.startswith("/v1"):
            self.traffic.note()
        if followed and route != "other":
            self.observer.follow(report)
        try:
            yield report
        finally:
            report.timer.stop()
            # Probes, scrapers and an open dashboard would drown the rest.
            polls = method == "GET" and report.status < 400 and not route.startswith("/v1")
            log_request(report, method, for_the_log(scope["raw_path"]), logging.DEBUG if polls else logging.INFO)


def refusal_for(error: Exception, report: Report) -> RequestError:
    """Return what to tell the client of an error, and note it in the report."""
    refusal = error if isinstance(error, RequestError) else unexpected(error)
    # A 4xx may quote the request.
    report.problem = str(refusal) if refusal.status >= 500 else refusal.code
    return refusal


def unexpected(error: Exception) -> RequestError:
    """Return the error that tells a client of the proxy's own failure, without any of the user's text."""
    status, code = (503, "store_unavailable") if server_of(error) else (500, "internal_error")
    return RequestError(status, code, f"The proxy failed: {describe(error)}.")
