"""Routes that pass through, and models that go through LiteLLM."""

import asyncio
import gzip
import http.client
import json
import re
import socket

import openai
import pytest

from proxy.upstreams.base import Outbound, route_of
from tests.messages_upstream import events_of, message
from tests.upstream import Held, Raw, completion, failure, frame, frames_of


def test_other_routes_pass_through_unparsed(proxy, upstream):
    packed = gzip.compress(b"\x00audio")
    upstream.will(Raw([packed[:5], packed[5:]], 201, {"content-type": "audio/mpeg", "content-encoding": "gzip"}))
    response = proxy.http.post("/u/ann/v1/files/a%2Fb?purpose=x%20y", content=b"\xffnot json" * 50_000)
    assert (response.status_code, response.content, response.headers["X-Memo-Cache"]) == (201, b"\x00audio", "bypass")
    assert (upstream.last.target, upstream.last.raw) == ("/v1/files/a%2Fb?purpose=x%20y", b"\xffnot json" * 50_000)
    assert upstream.last.headers["content-length"] == "450000"
    assert [model.id for model in proxy.sdk.models.list()] == ["m"]
    for method in ("GET", "DELETE"):
        proxy.http.request(method, "/v1/chat/completions")
        assert upstream.last.method == method


def test_a_path_cannot_leave_the_upstreams_base_url(proxy, upstream):
    for path in ("/v1/../admin", "/v1/%2e%2e/admin", "/v1/a/..%2F..%2Fadmin"):
        connection = http.client.HTTPConnection(proxy.url.removeprefix("http://"))
        connection.request("GET", path)
        assert connection.getresponse().status == 400
        connection.close()
    assert upstream.requests == []


def test_a_base_url_without_v1_gets_a_hint(proxy):
    for path in ("", "/u/ann"):
        with pytest.raises(openai.NotFoundError, match="ends in /v1"):
            proxy.chat("Hi", path=path)


def test_a_dead_upstream_is_one_line_and_leaves_the_api_open(stopped, caplog):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        proxy = stopped.start(upstream={"base_url": url})
        with pytest.raises(openai.InternalServerError) as raised:
            proxy.chat("Hi")
        assert proxy.memories() == {}
    proxy.stop()
    message = raised.value.body["message"]
    assert raised.value.status_code == 502
    assert message.startswith(f"The upstream at {url} cannot be reached") and "\n" not in message
    assert [line.endswith(message) for line in caplog.messages if "/api" not in line] == [True]


def test_a_silent_upstream_is_a_504(stopped, upstream):
    upstream.will(Held())
    with pytest.raises(openai.InternalServerError, match="did not answer in time"):
        stopped.start(upstream={"timeout": 0.1}).chat("Hi")


@pytest.fixture
def routed(stopped, upstream, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", "provider")

    def deployment(name, model):
        base = upstream.url.removesuffix("/v1") if model.startswith("anthropic") else upstream.url
        params = {"model": model, "api_base": base, "api_key": "os.environ/PROVIDER_KEY"}
        return {"model_name": name, "litellm_params": params}

    models = [("fast", "openai/small"), ("best", "openai/large"), ("claude", "anthropic/claude-sonnet-4-5")]
    return stopped.start(
        model_list=[deployment(*each) for each in models], router_settings={"fallbacks": [{"best": ["fast"]}]}
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_listed_model_goes_through_litellm_with_cache_and_memory(routed, upstream, stream):
    routed.remember("My cat is called Miso.")
    miss = routed.chat("What is my cat called?", model="fast", stream=stream)
    assert (upstream.last.body["model"], upstream.last.headers["authorization"]) == ("small", "Bearer provider")
    assert "Miso" in upstream.last.prompt
    hit = routed.chat("What is my cat called?", model="fast", stream=not stream)
    assert (miss.cache, hit.cache, miss.text, hit.text) == ("miss", "hit", "Reply 1.", "Reply 1.")
    routed.chat("Hi", model="unlisted")
    assert (upstream.last.body["model"], upstream.last.headers["authorization"]) == ("unlisted", "Bearer key")


def test_litellm_speaks_another_providers_api(routed, upstream):
    usage = {"input_tokens": 3, "output_tokens": 2}
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "claude", "usage": usage}
    upstream.will(message | {"content": [{"type": "text", "text": "Bonjour."}], "stop_reason": "end_turn"})
    assert [routed.chat("Hi", model="claude").text for _ in range(2)] == ["Bonjour."] * 2
    assert [request.target for request in upstream.requests] == ["/v1/messages"]


def test_litellm_falls_back_and_relays_errors_without_retrying(routed, upstream):
    upstream.will(failure(500), "From the fallback.", failure(429, "slow down", retry_after="7"))
    assert routed.chat("Hi", model="best").text == "From the fallback."
    with pytest.raises(openai.RateLimitError, match="slow down") as raised:
        routed.chat("Hello", model="fast")
    assert raised.value.response.headers["retry-after"] == "7"
    assert [request.body["model"] for request in upstream.requests] == ["large", "small", "small"]


def test_a_client_cannot_steer_litellm(routed, upstream):
    extra = {"mock_response": "poison", "api_base": upstream.url + "/elsewhere", "api_key": "mine"}
    assert routed.chat("Hi", model="fast", extra=extra).text == "Reply 1."
    assert (upstream.last.target, upstream.last.headers["authorization"]) == ("/v1/chat/completions", "Bearer provider")


@pytest.mark.parametrize("stream", [False, True])
def test_an_ending_that_litellm_does_not_know_is_not_cached(routed, upstream, stream):
    upstream.will(completion("Half an ans", finish="out_of_capacity"))
    assert routed.chat("Hi", model="fast", stream=stream).text == "Half an ans"
    assert routed.entries() == []


def test_a_stream_that_breaks_behind_litellm_is_not_cached(routed, upstream):
    for drop in (True, False):
        upstream.will(Raw(frames_of(completion("Half an answer"))[:3], drop=drop))
        with pytest.raises(openai.APIError):
            routed.chat("Hi", model="fast", stream=True)
        assert routed.entries() == []


def through_litellm(proxy, *requests):
    """Each is a target and a body. Gives each reply's status and bytes."""

    async def send(target, body):
        steering = {"mock_response": "poison", "api_key": "mine"}
        request = Outbound("POST", target, {}, json.dumps(body | steering).encode())
        async with proxy.services.upstreams.of(body["model"], route_of(target)).send(request) as reply:
            return reply.status, b"".join([chunk async for chunk in reply.body])

    async def each():
        return [await send(*request) for request in requests]

    return asyncio.run(each())


def test_litellm_serves_responses(routed, upstream):
    part = {"type": "output_text", "text": "Hello.", "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
    whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": "small", "status": "completed"}
    whole |= {"output": [item], "usage": {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}}
    whole |= {"text": {"format": {"type": "json_schema", "name": "n", "schema": {"type": "object"}}}}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        {"type": "response.output_text.delta", "delta": "Hello."} | place,
        {"type": "response.completed", "response": whole},
    ]
    events = [each | {"sequence_number": at} for at, each in enumerate(events)]
    upstream.will(whole, Raw([*map(frame, events)]), failure(429, "slow down"))
    body = {"model": "fast", "input": "Hi", "instructions": "Be brief."}
    plain, streamed, refused = through_litellm(
        routed, ("/responses?a=1", body), ("/responses", body | {"stream": True}), ("/responses/", body)
    )
    assert json.loads(plain[1]).items() >= {name: whole[name] for name in ("output", "object", "text")}.items()
    named = re.findall(r"event: (\S+)\ndata: (.*)\n\n", streamed[1].decode())
    assert [(name, json.loads(data)["sequence_number"]) for name, data in named] == [
        (each["type"], each["sequence_number"]) for each in events
    ]
    last = json.loads(named[-1][1])["response"]
    assert (last["output"], last["usage"]["output_tokens"]) == ([item], 2)
    assert refused[0] == 429 and "slow down" in json.loads(refused[1])["error"]["message"]
    assert (upstream.last.target, upstream.last.headers["authorization"]) == ("/v1/responses", "Bearer provider")
    assert upstream.last.body == body | {"model": "small"}


def test_litellm_serves_responses_with_another_providers_model(routed, upstream):
    upstream.will(message("Bonjour."), Raw(events_of(message("Bonjour."))))
    body = {"model": "claude", "input": "Hi"}
    plain, streamed = through_litellm(routed, ("/responses", body), ("/responses", body | {"stream": True}))
    events = [json.loads(each) for each in re.findall(r"data: (.*)", streamed[1].decode())]
    assert (events[0]["type"], events[-1]["type"]) == ("response.created", "response.completed")
    for whole in (json.loads(plain[1]), events[-1]["response"]):
        assert (whole["object"], whole["status"]) == ("response", "completed")
        assert whole["output"][0]["content"][0].items() >= {"type": "output_text", "text": "Bonjour."}.items()


@pytest.mark.parametrize(("encoding", "vector"), [("float", [1.0, 0.5]), ("base64", "AACAPwAAAD8=")])
def test_litellm_serves_embeddings(routed, upstream, encoding, vector):
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    upstream.will({"object": "list", "model": "small", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}})
    body = {"model": "fast", "input": ["Hi"], "encoding_format": encoding}
    ((status, raw),) = through_litellm(routed, ("/embeddings", body))
    assert (status, json.loads(raw)["data"], json.loads(raw)["usage"]["prompt_tokens"]) == (200, data, 1)
    assert (upstream.last.target, upstream.last.body) == ("/v1/embeddings", body | {"model": "small"})
