"""Replies that bend the rules, but that a client could read if it called the upstream itself."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.harness import eventually, user
from tests.upstream import Raw, completion, frame, frames_of

JSON = {"content-type": "application/json"}
TOLD = "My cat is called Miso."


def post(proxy, **fields):
    return proxy.http.stream("POST", "/me/v1/chat/completions", json={"model": "m", "messages": [user(TOLD)]} | fields)


def test_blank_lines_reach_the_client_while_the_model_works(proxy, upstream):
    done = threading.Event()
    upstream.will(Raw([b"\n", b" \n", done, json.dumps(completion("Noted.")).encode()], headers=JSON))
    with post(proxy) as response, ThreadPoolExecutor() as pool:
        chunks = response.iter_raw()
        assert next(chunks).isspace()
        with post(proxy, stream=True) as follower:
            events = pool.submit(follower.read)
            done.set()
            assert b"Noted." in events.result() and events.result().endswith(b"[DONE]\n\n")
        assert json.loads(b"".join(chunks)) == completion("Noted.")
    assert proxy.chat(TOLD).cache == "hit" and len(upstream.requests) == 1


def test_a_block_that_is_refused_after_blank_lines_is_taken_out(proxy, upstream):
    proxy.remember(TOLD)
    refusal = json.dumps({"error": {"code": "context_length_exceeded"}}).encode()
    upstream.will(Raw([b"\n", done := threading.Event(), refusal], headers=JSON))
    with post(proxy, messages=[user("What is my cat called?")]) as response:
        done.set()
        assert json.loads(response.read())["choices"]
    assert ["Miso" in request.prompt for request in upstream.requests] == [True, False]


def test_a_quick_reply_that_starts_with_a_blank_line_is_sent_whole(proxy, upstream, monkeypatch):
    monkeypatch.setattr("proxy.upstreams.shapes.PATIENCE", 60)
    upstream.will(Raw([b"\n", json.dumps(completion("Noted.")).encode()], headers=JSON))
    chat = proxy.chat(TOLD)
    assert chat.text == "Noted." and "stored" in chat.headers["Cache-Status"] and "content-length" in chat.headers


@pytest.mark.parametrize("headers", [{}, JSON, {"content-type": "text/plain"}])
def test_a_stream_is_known_by_its_events_whatever_its_content_type(proxy, upstream, headers):
    first, *rest = frames_of(completion("Noted."))
    upstream.will(Raw([first[:2], first[2:], seen := threading.Event(), *rest], headers=headers))
    with post(proxy, stream=True) as response:
        assert next(chunks := response.iter_raw()) == first
        seen.set()
        assert b"".join(chunks) == b"".join(rest)
    assert list(proxy.memories().values()) == [TOLD, "Noted."]


@pytest.mark.parametrize("without", [1, 2])
def test_a_last_event_needs_no_newline(proxy, upstream, without):
    *frames, last = frames_of(completion("Noted."), with_usage=True)[:-without]
    upstream.will(Raw([*frames, last.rstrip()]))
    assert len(proxy.chat(TOLD, stream=True).chunks) == len(frames) + 1
    assert proxy.chat(TOLD).cache == "hit"


ERROR = {"error": {"message": "Too busy for Miso.", "code": "overloaded"}}


@pytest.mark.parametrize(
    "ending", [json.dumps(ERROR), json.dumps([ERROR], indent=2) + "\n", json.dumps(ERROR) + "\n\n"]
)
@pytest.mark.parametrize("drop", [False, True])
def test_a_bare_error_keeps_the_providers_code_and_message(proxy, upstream, caplog, ending, drop):
    caplog.set_level("INFO", "memoproxy")
    upstream.will(Raw([*frames_of(completion("Noted."))[:2], ending.encode()], drop=drop))
    with pytest.raises(openai.APIError, match="Too busy") as raised:
        proxy.chat(TOLD, stream=True)
    assert raised.value.code == "overloaded"
    eventually(lambda: "ended its stream" in caplog.text)
    assert "Miso" not in caplog.text and not proxy.entries()


def test_a_replayed_stream_has_no_line_break_within_an_event(proxy, upstream):
    text = "one\u2028two\u2029three\x85four"
    upstream.will(Raw([frame(json.dumps(json.loads(each[6:]))) for each in frames_of(completion(text))[:-1]]))
    proxy.chat(TOLD, stream=True)
    with post(proxy, stream=True) as response:
        assert response.headers["X-Memo-Cache"] == "hit"
        events = [json.loads(line[6:]) for line in response.read().decode().splitlines()[:-2] if line]
    assert "".join(event["choices"][0]["delta"].get("content", "") for event in events) == text
