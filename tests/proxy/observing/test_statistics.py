"""Figures, metrics, spans and logs."""

import json
import logging

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from graph_layer.recall.wording import estimate_tokens
from proxy.observing.logs import _AsJson
from proxy.observing.prices import price_of
from proxy.observing.statistics import figures
from proxy.observing.tallies import _bin
from proxy.server import in_background
from proxy.settings import Settings
from tests.harness import LOCAL
from tests.upstream import Raw, ScriptedUpstream, completion

PRICES = {"prices": {"m": {"input": 2, "output": 10}}}
LONG = completion("Miso.", usage={"prompt_tokens": 1_000, "completion_tokens": 100, "total_tokens": 1_100})


def samples(proxy):
    families = text_string_to_metric_families(httpx.get(f"{proxy.url}/metrics", **LOCAL).text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_savings_are_net_of_blocks(stopped, upstream):
    proxy, question = stopped.start(observability=PRICES), "What is my cat called?"
    proxy.remember("My cat is called Miso.")
    upstream.will(LONG)
    for each in (question, question, "What's my cat called?"):
        proxy.chat(each)
    block = estimate_tokens(upstream.last.prompt.removesuffix(question))
    proxy.chat("Hi", temperature=2, memory={"mode": "off"})
    totals = proxy.api("GET", "/stats")["totals"]
    assert [totals[each] for each in ("requests", "hits", "semantic_hits", "hit_rate")] == [4, 2, 1, 0.5]
    assert totals["reasons"] == {"not-found": 1, "temperature": 1}
    saved = 2 * (1_100 - block)
    assert totals["tokens"] == {"saved": saved, "injected": block, "extraction": 0, "net": saved - block}
    assert totals["dollars"]["net"] == pytest.approx((2 * (2 * (1_000 - block) + 10 * 100) - 2 * block) / 1e6)
    assert totals["latency"].keys() == {"hit", "miss", "added"} and totals["unpriced"] == []


def test_the_proxys_own_calls_are_a_cost(stopped, upstream):
    proxy = stopped.start(memory={"llm": "small"})
    proxy.chat("I live in Porto.")
    proxy.consolidate()
    totals = proxy.api("GET", "/stats")["totals"]
    assert (totals["tokens"]["net"], totals["dollars"]["net"], totals["unpriced"]) == (-18, 0, ["small"])


def test_figures_fall_into_their_periods_and_outlive_a_restart(proxy, clock):
    for wait in (0, 86_400 * 10, 7_200, 120):
        clock.advance(wait)
        proxy.chat("Hi")
    proxy.chat("Hi", key="another")
    proxy.start()
    stats = {period: proxy.api("GET", "/stats", period=period) for period in ("hour", "day", "week", "month")}
    assert [each["totals"]["requests"] for each in stats.values()] == [2, 3, 3, 4]
    assert [each["requests"] for each in stats["hour"]["series"][-3:]] == [1, 0, 1]
    assert [len(each["series"]) for each in stats.values()] == [60, 24, 168, 30]


def test_percentiles_are_within_a_tenth():
    tallies = [(f"ms:hit:{_bin(each / 1000)}", 1) for each in range(1, 201)]
    latency = figures(0, tallies, lambda _: None).latency["hit"]
    assert (latency.p50, latency.p95) == pytest.approx((100, 190), rel=0.1)


def test_prices_come_from_the_list_and_from_deployments():
    deployments = [
        {"model_name": "fast", "litellm_params": {"model": "openai/gpt-4o-mini"}},
        {"model_name": "own", "litellm_params": {"model": "ollama/x", "input_cost_per_token": 1e-6}},
    ]
    prices = [price_of(each, Settings(model_list=deployments)) for each in ("gpt-4o-mini", "fast", "own", "nothing")]
    assert prices[0] == prices[1] and 0 < prices[0]["input"] < prices[0]["output"]
    assert prices[2:] == [{"input": 1e-6, "output": 0, "cache_read": 1e-6, "cache_write": 1e-6}, None]
    assert price_of("deepseek-r1:8b", Settings()) is price_of("ollama_chat/deepseek-r1", Settings()) is None
    assert price_of("text-embedding-3-small", Settings())["input"] > 0


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90, "output_tokens": 5},
        {
            "prompt_tokens": 1_000,
            "prompt_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 90},
            "completion_tokens": 5,
        },
    ],
)
def test_tokens_of_the_providers_prompt_cache_are_saved_at_their_own_price(stopped, upstream, usage):
    prices = {"m": {"input": 10, "output": 100, "cache_read": 1, "cache_write": 20}}
    proxy = stopped.start(observability={"prices": prices})
    upstream.will(completion("Paris.", usage=usage))
    assert [proxy.chat("Capital of France?").cache for _ in range(2)] == ["miss", "hit"]
    totals = proxy.api("GET", "/stats")["totals"]
    assert totals["tokens"]["saved"] == 1_005
    assert totals["dollars"]["saved"] == pytest.approx((10 * 10 + 900 * 1 + 90 * 20 + 5 * 100) / 1e6)


def test_the_operator_sees_every_tenant_and_a_key_only_its_own(proxy, clock):
    for key in ("key", "another"):
        clock.advance(1)
        proxy.chat("Hi", key=key)
    own, every = proxy.api("GET", "/tenants"), proxy.http.get("/api/tenants", headers=proxy.as_operator).json()
    assert (own["operator"], every["operator"], len(every["results"])) == (False, True, 2)
    assert own["results"] == every["results"][1:]


def test_a_sign_in_link_opens_the_api_for_a_day_and_is_never_sent_upstream(proxy, upstream, clock):
    key = proxy.services.identity.sign_in_link(proxy.url).partition("#key=")[2]

    def status(route, key=key):
        return proxy.http.get(route, headers={"Authorization": f"Bearer {key}"}).status_code

    later = key.replace(str(int(clock())), str(int(clock()) + 1))
    assert [status("/api/tenants"), status("/v1/models"), status("/api/tenants", later)] == [200, 401, 401]
    clock.advance(86_400)
    assert (status("/api/tenants"), upstream.requests, upstream.probes) == (401, [], [])


def test_metrics_count_requests_under_fixed_labels(proxy):
    for number in (1, 1, 2):
        proxy.chat(f"Zebra {number}", user=f"zebra-{number}", model=f"zebra-{number}", extra={"zebra": number})
    proxy.http.post("/v1/zebra")
    proxy.http.post("/v1/chat/completions", content="zebra")
    found = samples(proxy)
    assert {key[1:]: value for key, value in found.items() if key[0] == "memoproxy_requests_total"} == {
        ("miss", "not-found", "/v1/chat/completions", "2xx"): 2,
        ("hit", "exact", "/v1/chat/completions", "2xx"): 1,
        ("bypass", "route", "/v1", "2xx"): 1,
        ("none", "none", "/v1/chat/completions", "4xx"): 1,
    }
    assert (found["memoproxy_tokens_total", "saved"], found["memoproxy_stored", "entries"]) == (18, 2)
    assert "zebra" not in str(found).lower()


def test_metrics_take_the_operators_key_from_afar(proxy):
    afar = {"X-Forwarded-For": "203.0.113.7"}
    assert [proxy.http.get("/metrics", headers=each).status_code for each in (afar, afar | proxy.as_operator)] == [
        401,
        200,
    ]


def test_spans_join_the_clients_trace(stopped):
    collector, trace_id = ScriptedUpstream(), "4bf92f3577b34da6a3ce929d0e0e4736"
    collector.will(Raw([b""], headers={}))
    with in_background(collector) as url:
        proxy = stopped.start(observability={"otlp_endpoint": url})
        proxy.chat("Zebra?", user="zebra", headers={"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"})
        proxy.stop()
    (exported,) = ExportTraceServiceRequest.FromString(collector.last.raw).resource_spans
    *stages, request = exported.scope_spans[0].spans
    assert (collector.last.target, request.name, request.trace_id.hex()) == (
        "/v1/traces",
        "/v1/chat/completions",
        trace_id,
    )
    own = ["exact", "embed", "semantic", "recall", "upstream", "commit"]
    of_replica = ["embed", "exact", "catch-up", "semantic", "recall", "mark", "upstream", "commit"]
    assert [each.name for each in stages] == (of_replica if proxy.servers else own)
    assert all(request.start_time_unix_nano <= each.end_time_unix_nano <= request.end_time_unix_nano for each in stages)
    values = {each.key: each.value.string_value or each.value.int_value for each in request.attributes}
    assert {name.removeprefix("gen_ai."): values[name] for name in values if name.startswith("gen_ai.")} == {
        "operation.name": "chat",
        "provider.name": "openai",
        "request.model": "m",
        "response.model": "m",
        "usage.input_tokens": 11,
        "usage.output_tokens": 7,
    }
    assert b"zebra" not in collector.last.raw.lower()


def test_a_json_log_line_has_the_requests_fields(proxy, caplog):
    caplog.set_level(logging.INFO, "memoproxy")
    chat = proxy.chat("Zebra?", path="/u/zebra/v1")
    proxy.stop()
    (line,) = (_AsJson().format(each) for each in caplog.records if each.name == "memoproxy")
    wanted = {"level": "info", "status": 200, "cache": "miss", "request_id": chat.headers["X-Memo-Request-Id"]}
    assert wanted.items() <= json.loads(line).items() and "zebra" not in line.lower()


def test_openapi_types_every_reply_and_its_page_is_local(proxy):
    paths = proxy.http.get("/openapi.json").json()["paths"]
    replies = [each["responses"]["200"] for path in paths if path.startswith("/api/") for each in paths[path].values()]
    assert len(replies) > 20 and all(content["schema"] for each in replies for content in each["content"].values())
    assert "//" not in proxy.http.get("/docs").text.replace("<!--", "").replace("// ", "")
    assert proxy.http.get("/docs/static/swagger-ui-bundle.js").status_code == 200
