"""The OpenAI SDK for Node, and Vercel's AI SDK."""

import pytest

from tests.responses_upstream import function_call, reasoning, response

FACT = "My cat is called Miso."
QUESTION = "What is my cat called?"
PAIRS = [
    ("openai_app.js", "/v1/chat/completions", "chat", "chat_streamed"),
    ("openai_app.js", "/v1/responses", "respond", "respond_streamed"),
    ("vercel_app.js", "/v1/responses", "generate", "stream"),
]
both_sdks = pytest.mark.parametrize("script", ["openai_app.js", "vercel_app.js"])


@pytest.mark.parametrize("streams_first", [False, True], ids=["plain-first", "streamed-first"])
@pytest.mark.parametrize(("script", "route", "plain", "streamed"), PAIRS, ids=["chat", "responses", "vercel"])
def test_a_memory_is_recalled_and_the_answer_is_served_plain_and_streamed(
    start, upstream, script, route, plain, streamed, streams_first
):
    app, first = start(script), streamed if streams_first else plain
    upstream.will("Noted.", "Your cat is called Miso.")
    assert app(first, FACT) == "Noted."
    assert app(first, QUESTION) == "Your cat is called Miso."
    assert upstream.last.target == route
    assert b"Miso" in upstream.last.raw

    for call in (plain, streamed):
        for question in (QUESTION, "What's my cat called?"):
            assert app(call, question) == "Your cat is called Miso."
    assert len(upstream.requests) == 2


@both_sdks
def test_a_second_turn_follows_a_hit(start, proxy, upstream, script):
    """The upstream refuses any id that it did not give."""
    app = start(script)
    proxy.remember(FACT)
    upstream.will("Lisbon.", "About half a million.", "Miso would like the sardines.")
    assert app("converse", "What is the capital of Portugal?", "How many people live there?") == "About half a million."
    assert app("converse", "What is the capital of Portugal?", "Would my cat like it?").endswith("sardines.")
    assert len(upstream.requests) == 3
    assert b"Miso" in upstream.last.raw
    assert {"Would my cat like it?", "Miso would like the sardines."} <= set(proxy.memories().values())


@both_sdks
def test_a_repeated_conversation_hits_at_both_turns(start, upstream, script):
    app = start(script)
    for _ in range(2):
        assert app("converse", "What is the capital of Portugal?", "How many people live there?") == "Reply 2."
    assert len(upstream.requests) == 2


def test_a_tool_loop_hits_at_each_step(start, proxy, upstream):
    app, question = start("vercel_app.js"), "When can I take my cat to the clinic?"
    proxy.remember(FACT)
    upstream.will(response(reasoning("I need the hours."), function_call("call_1")), "From nine.")
    for _ in range(2):
        assert app("use_tool", question) == "From nine."
    assert [b"Miso" in each.raw for each in upstream.requests] == [True, True]
    assert list(proxy.memories().values()) == [FACT, question, "From nine."]


def test_the_base_url_chooses_the_profile_and_the_user(start, proxy, upstream):
    app = start("vercel_app.js", "/p/chat-ui/u/ada/v1")
    proxy.remember(FACT, user_id="ada")
    assert app("stream", QUESTION) == "Reply 1."
    assert b"Miso" in upstream.last.raw
    assert app("stream", QUESTION) == "Reply 2."
    assert proxy.memories() == {}
