import json
import re

import openai
import pytest

from proxy.http import bodies
from tests.harness import user

QUESTION, REWORDED = "How do I lock my card?", "How can I lock my card?"


@pytest.fixture(params=["body", "header"])
def control(request):
    """Gives the options for one control, in each of its two spellings."""
    return lambda body, name, value: body if request.param == "body" else {"headers": {name: value}}


def test_no_cache_on_a_rewording_replaces_the_answer_it_matched(proxy, control):
    proxy.chat(QUESTION)
    fresh = proxy.chat(REWORDED, **control({"cache": {"no-cache": True}}, "Cache-Control", "no-cache"))
    assert fresh.headers["Cache-Status"] == "memoproxy; fwd=request; stored; detail=no-cache"
    assert proxy.chat(QUESTION).text == proxy.chat(REWORDED).text == fresh.text == "Reply 2."
    assert proxy.entries() == [REWORDED]


def test_no_store_reads_but_does_not_write(proxy, control):
    options = control({"cache": {"no-store": True}}, "Cache-Control", "no-store")
    assert [proxy.chat(QUESTION, **each).cache for each in (options, {}, options)] == ["miss", "miss", "hit"]


def test_max_age(proxy, clock, control):
    options = control({"cache": {"s-maxage": 60}}, "Cache-Control", "private, Max-Age=60")
    proxy.chat(QUESTION)
    clock.advance(60)
    assert proxy.chat(QUESTION, **options).cache == "hit"
    clock.advance(1)
    assert proxy.chat(QUESTION, **options).detail == "max-age"
    assert proxy.chat(QUESTION).text == "Reply 2."


def test_litellms_other_controls(stopped, clock):
    proxy, opted = stopped.start(cache={"mode": "off"}), {"use-cache": True}
    assert [proxy.chat(QUESTION, cache=each).cache for each in (opted, {}, opted)] == ["miss", "bypass", "hit"]
    proxy = stopped.start()
    assert proxy.chat(REWORDED, cache=opted).cache == "semantic-hit"
    assert proxy.chat(QUESTION, cache={"use-cache": False}).cache == "bypass"
    clock.advance(61)
    assert proxy.chat(QUESTION, cache={"s-max-age": 60}).detail == "max-age"


def test_only_if_cached(proxy, upstream, control):
    options = control({"cache": {"only-if-cached": True}}, "Cache-Control", "only-if-cached")
    with pytest.raises(openai.APIStatusError) as raised:
        proxy.chat(QUESTION, **options)
    headers = raised.value.response.headers
    assert (raised.value.status_code, headers["x-should-retry"], headers["X-Memo-Cache"]) == (504, "false", "miss")
    assert upstream.requests == []
    proxy.chat(QUESTION)
    assert proxy.chat(REWORDED, **options).cache == "semantic-hit"


def test_ttl(proxy, clock, control):
    proxy.chat(QUESTION, **control({"cache": {"ttl": 600}}, "X-Memo-Cache-TTL", "600"))
    clock.advance(599)
    assert proxy.chat(QUESTION).headers["Cache-Status"] == "memoproxy; hit; ttl=1; detail=exact"
    clock.advance(1)
    assert proxy.chat(QUESTION).cache == "miss"


def test_namespace(proxy, control):
    options = control({"cache": {"namespace": "faq"}}, "X-Memo-Cache-Namespace", "faq")
    assert [proxy.chat(QUESTION, **each).cache for each in ({}, options, options)] == ["miss", "miss", "hit"]


def test_mode(proxy, control):
    off, exact = (control({"cache": {"mode": mode}}, "X-Memo-Cache-Mode", mode) for mode in ("off", "exact"))
    assert [proxy.chat(QUESTION, **each).cache for each in (off, exact, exact, off)] == [
        "bypass",
        "miss",
        "hit",
        "bypass",
    ]
    assert proxy.chat(REWORDED, **exact).cache == "miss"


def test_threshold(proxy, control):
    proxy.chat(QUESTION)
    assert proxy.chat(REWORDED, **control({"cache": {"threshold": 1}}, "X-Memo-Cache-Threshold", "1")).cache == "miss"


def test_memory_modes(proxy, upstream, control):
    proxy.remember("My cat is called Miso.")
    for mode, reads, writes in [("off", 0, 0), ("read-only", 1, 0), ("write-only", 0, 1), ("on", 1, 1)]:
        question = f"What is my cat called? ({mode})"
        chat = proxy.chat(question, **control({"memory": {"mode": mode}}, "X-Memo-Memory", mode))
        assert chat.headers["X-Memo-Memory"] == f"{mode}; reason=requested"
        assert ("Miso" in upstream.last.prompt, question in proxy.memories().values()) == (reads, writes)


def test_memory_budget(proxy, control):
    proxy.remember(*(f"My cat likes toy number {number}." for number in range(30)))
    counts = [
        proxy.chat("What does my cat like?", **control({"memory": {"max_tokens": n}}, "X-Memo-Memory-Tokens", str(n)))
        for n in (0, 150, 1000)
    ]
    assert 0 == counts[0].memories < counts[1].memories < counts[2].memories


def test_conversation(proxy, control):
    proxy.chat("Hello there, bot.", **control({"memory": {"conversation": "c1"}}, "X-Memo-Conversation", "c1"))
    assert {each["conversation_id"] for each in proxy.api("GET", "/memories")["results"]} == {"c1"}


def test_the_body_wins_and_controls_do_not_go_upstream(proxy, upstream):
    headers = {"X-Memo-Cache-Mode": "off", "X-Memo-User": "ann", "Cache-Control": "max-age=5", "X-Trace": "t"}
    assert proxy.chat(QUESTION, cache={"mode": "exact"}, memory={"mode": "off"}, headers=headers).cache == "miss"
    assert upstream.last.body == {"model": "m", "messages": [user(QUESTION)]}
    assert [name for name in map(str.lower, headers) if name in upstream.last.headers] == ["x-trace"]


def test_the_response_headers(proxy):
    miss, hit = proxy.chat(QUESTION), proxy.chat(QUESTION)
    assert miss.headers["Cache-Status"] == "memoproxy; fwd=miss; stored; detail=not-found"
    assert miss.headers["X-Memo-Memory"] == hit.headers["X-Memo-Memory"] == "on; reason=chat"
    assert miss.headers["X-Memo-Request-Id"] != hit.headers["X-Memo-Request-Id"]
    assert ("Age" in miss.headers, hit.headers["Age"], hit.memories) == (False, "0", 0)
    stages = re.findall(r"(\w+);dur=\d+\.\d+", miss.headers["Server-Timing"])
    assert stages == ["exact", "embed", "semantic", "recall", "upstream", "commit", "total"]


def test_a_bad_control_or_body_is_a_400_that_names_the_field(proxy, upstream):
    good = {"model": "m", "messages": [user(QUESTION)]}
    cases = [
        ("cache", good | {"cache": True}, {}),
        ("cache.ttl", good | {"cache": {"ttl": -1}}, {}),
        ("cache.ttl", good | {"cache": {"ttl": True}}, {}),
        ("cache.nocache", good | {"cache": {"nocache": True}}, {}),
        ("cache.no-store", good | {"cache": {"no-store": "perhaps"}}, {}),
        ("cache.threshold", good | {"cache": {"threshold": 0.1}}, {}),
        ("cache.namespace", good | {"cache": {"namespace": "\ud83d"}}, {}),
        ("memory.mode", good | {"memory": {"mode": "maybe"}}, {}),
        ("memory.strategy", good | {"memory": {"strategy": "luck"}}, {}),
        ("X-Memo-Cache-TTL", good, {"X-Memo-Cache-TTL": "nan"}),
        ("X-Memo-Memory-Tokens", good, {"X-Memo-Memory-Tokens": "lots"}),
        ("Cache-Control: max-age", good, {"Cache-Control": "max-age=soon"}),
        ("user", good | {"user": {"id": 1}}, {}),
        ("messages", {"model": "m", "messages": "hi"}, {}),
        ("messages", {"model": "m"}, {}),
        ("body", [good], {}),
        ("body", b"{", {}),
        ("body", b"\xff", {}),
        ("body", b'{"a":' * 201 + b"1" + b"}" * 201, {}),
        ("body", b"[" * 100_000, {}),
    ]
    for field, body, headers in cases:
        content = body if isinstance(body, bytes) else json.dumps(body)
        response = proxy.http.post("/v1/chat/completions", content=content, headers=headers)
        error = response.json()["error"]
        assert (response.status_code, error["param"]) == (400, field)
        assert error["message"].startswith(f"{field}: ")
    assert upstream.requests == []


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/api/memories"])
def test_a_body_over_the_limit_is_a_413(proxy, monkeypatch, route):
    monkeypatch.setattr(bodies, "MOST_BYTES", 1000)
    for content in (b" " * 1001, iter([b" " * 600] * 2)):
        assert proxy.http.post(route, content=content).status_code == 413


def test_what_is_not_understood_is_forwarded_for_the_upstream_to_judge(proxy, upstream):
    for messages in ([], ["hi"], [{"content": "hi"}], [user(7)], [user(["hi"])]):
        response = proxy.http.post("/v1/chat/completions", json={"messages": messages})
        assert (response.status_code, response.headers["X-Memo-Cache"]) == (200, "bypass")
        assert upstream.last.body == {"messages": messages}


def test_a_temporary_chat_leaves_nothing_behind(proxy, upstream):
    proxy.remember("My cat is called Miso.")
    for text in ("I play the oboe.", "What is my cat called?"):
        proxy.chat(text, headers={"X-OpenWebUI-Chat-Id": "temporary:abc"})
    assert "Miso" not in upstream.last.prompt and "oboe" not in str(proxy.memories()) and proxy.entries() == []
    proxy.chat("I play the oboe.", headers={"X-OpenWebUI-Chat-Id": "abc"})
    assert "oboe" in str(proxy.memories())
