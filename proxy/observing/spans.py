"""Sends OpenTelemetry a span for each request and each of its steps, within the client's trace if it sent one."""

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from proxy.observing.report import Report
from proxy.observing.tallies import LONGEST_MODEL

# For each route, this has the conventions' names of its operation and of the provider whose API it is.
OPERATIONS = {
    "/v1/chat/completions": ("chat", "openai"),
    "/v1/responses": ("chat", "openai"),
    "/v1/messages": ("chat", "anthropic"),
    "/v1/embeddings": ("embeddings", "openai"),
}


class Spans:
    """Exports spans through a provider of its own, so no library's spans, which may hold users' text, go too."""

    def __init__(self, endpoint: str) -> None:
        self._provider = TracerProvider(resource=Resource.create({"service.name": "memoproxy"}), shutdown_on_exit=False)
        url = f"{endpoint.rstrip('/').removesuffix('/v1/traces')}/v1/traces"
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=3)))
        self._tracer = self._provider.get_tracer("memoproxy")

    def add(self, report: Report) -> None:
        def at(counter: float) -> int:
            return int((report.began + counter - report.timer.started) * 1e9)

        parent = TraceContextTextMapPropagator().extract({"traceparent": report.traceparent})
        attributes = {f"memoproxy.{name}": value for name, value in report.fields().items()}
        attributes |= {"http.route": report.route, "http.response.status_code": report.status}
        attributes.update(_gen_ai(report))
        span = self._tracer.start_span(
            report.route, parent, SpanKind.SERVER, attributes, start_time=at(report.timer.started)
        )
        for stage, began in report.timer.step_starts.items():
            inner = self._tracer.start_span(stage, set_span_in_context(span), start_time=at(began))
            inner.end(at(began + report.timer.steps.get(stage, 0)))
        if report.status >= 500:
            span.set_status(StatusCode.ERROR)
        span.end(at(max(report.timer.ended, report.timer.started + report.timer.to_first_byte)))

    def close(self) -> None:
        self._provider.shutdown()


def _gen_ai(report: Report) -> dict[str, str | int]:
    """Return the attributes of OpenTelemetry's conventions for generative AI. None of them holds a user's text."""
    if not report.asked or report.route not in OPERATIONS:
        return {}
    operation, provider = OPERATIONS[report.route]
    attributes: dict[str, str | int] = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": report.asked.model[:LONGEST_MODEL],
        "gen_ai.response.model": report.origin.answer_model[:LONGEST_MODEL],
    }
    # A hit has used no tokens, and tools add these up as costs.
    if report.shadow or not (report.cache_word or "").endswith("hit"):
        attributes |= {
            "gen_ai.usage.input_tokens": report.tokens.input,
            "gen_ai.usage.output_tokens": report.tokens.output,
            "gen_ai.usage.cache_read.input_tokens": report.tokens.cache_read,
            "gen_ai.usage.cache_creation.input_tokens": report.tokens.cache_write,
        }
    return {name: value for name, value in attributes.items() if value}
