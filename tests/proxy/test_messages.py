"""Anthropic's Messages API, driven with Anthropic's own SDK."""

import asyncio
import json
import os
import re
from dataclasses import dataclass
from itertools import pairwise, product

import anthropic
import pytest

from proxy.errors import RequestError
from proxy.protocols.messages import Messages
from proxy.relay import MOST_MENDS
from proxy.server import in_background
from proxy.settings import Settings
from proxy.upstreams.asking import Asker
from proxy.upstreams.choice import Upstreams
from proxy.upstreams.direct import DirectUpstream
from proxy.upstreams.endpoints import anthropic_endpoint
from tests.harness import assistant, user
from tests.messages_upstream import (
    MessagesUpstream,
    as_read,
    event,
    events_of,
    message,
    refusal,
    text,
    thinking,
    tool_result,
    tool_use,
)
from tests.upstream import Raw, completion, frames_of

THINK = {"type": "enabled", "budget_tokens": 1024}
MARK = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": "look_up", "input_schema": {"type": "object"}}]
VERSION = {"anthropic-version": "2023-06-01"}
BODY = {"model": "m", "max_tokens": 2048, "messages": [user("Hi")]}
CAT, ABOUT_CAT = "My cat is called Miso.", "What is my cat called?"


@pytest.fixture(autouse=True)
def no_outside_anthropic(monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def running_claude():
    claude = MessagesUpstream()
    with in_background(claude) as url:
        claude.url = f"{url}/v1"
        yield claude


@pytest.fixture
def claude(running_claude):
    running_claude.reset()
    return running_claude


@pytest.fixture
def start(stopped, claude):
    return lambda upstream=None, **more: stopped.start(
        upstream={"anthropic_base_url": claude.url} | (upstream or {}), **more
    )


@pytest.fixture
def proxy(start):
    return start()


@dataclass
class Said:
    headers: object
    body: dict

    @property
    def cache(self):
        return self.headers["X-Memo-Cache"]

    @property
    def text(self):
        return "".join(each.get("text", "") for each in self.body["content"])

    @property
    def resent(self):
        return assistant(self.body["content"])


def client(proxy, key="key"):
    return anthropic.Anthropic(base_url=proxy.url, api_key=key, max_retries=0)


def ask(proxy, messages, *, stream=False, key="key", **options):
    options = {"model": "m", "max_tokens": 2048} | options
    options["messages"] = [user(messages)] if isinstance(messages, str) else messages
    with client(proxy, key) as sdk:
        if not stream:
            response = sdk.messages.with_raw_response.create(**options)
            return Said(response.headers, response.parse().to_dict(exclude_none=True, warnings=False))
        with sdk.messages.stream(**options) as events:
            return Said(events.response.headers, events.get_final_message().to_dict(exclude_none=True, warnings=False))


def converse(proxy, history, *contents, **options):
    for content in contents:
        history.append(user(content))
        history.append(ask(proxy, history, **options).resent)


def each_extends_the_last(requests):
    read = [as_read(each.body["messages"]) for each in requests]
    return all(later[: len(earlier)] == earlier for earlier, later in pairwise(read))


@pytest.mark.parametrize(("first", "second"), list(product([False, True], repeat=2)))
def test_a_hit_equals_the_miss_but_for_its_id(proxy, claude, upstream, first, second):
    cited = {"type": "web_search_result_location", "url": "u", "title": "t", "cited_text": "c", "encrypted_index": "e"}
    reply = message(
        thinking("Hm… 🤔"),
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "豆腐"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        text("Tofu is ", novel=1),
        text("curd.", citations=[cited, cited]),
        tool_use("toolu_1", q=["x", {"y": 1.5}]),
        tool_use("toolu_2"),
        novel={"a": 1},
    )
    claude.will(reply)
    miss, hit = (ask(proxy, "What is tofu?", stream=each, thinking=THINK, tools=TOOLS) for each in (first, second))
    assert (miss.cache, hit.cache, len(claude.requests), upstream.requests) == ("miss", "hit", 1, [])
    assert hit.body["id"].startswith("msg_") and hit.body["id"] != miss.body["id"]
    assert hit.body | {"id": ""} == miss.body | {"id": ""}
    assert (hit.body["content"][1:], hit.body["usage"]) == (reply["content"][1:], reply["usage"])


def test_a_paraphrase_hits(proxy):
    said = [ask(proxy, each, system="Be brief.") for each in ("How do I lock my card?", "How can I lock my card?")]
    assert [(each.cache, each.text) for each in said] == [("miss", "Reply 1."), ("semantic-hit", "Reply 1.")]
    assert ask(proxy, "How do I lock my card?", system="Be kind.").cache == "miss"


@pytest.mark.parametrize("over_chat", [False, True])
def test_what_was_told_over_either_api_is_recalled(proxy, claude, over_chat):
    proxy.chat(CAT) if over_chat else ask(proxy, CAT, stream=True)
    ask(proxy, ABOUT_CAT, system="Be brief.")
    assert "Miso" in claude.last.prompt and claude.last.prompt.endswith(ABOUT_CAT)
    assert claude.last.body["system"] == "Be brief."


@pytest.mark.parametrize("stream", [False, True])
def test_a_thinking_tool_loop_keeps_its_signatures(proxy, claude, stream):
    proxy.remember(CAT)
    claude.will(message(thinking(), tool_use("a", z=1, b=2)), message(thinking("More."), "Again.", tool_use("b")))
    results = [tool_result("a"), text("<system-reminder>I live in Oslo.</system-reminder>")], [tool_result("b")]
    converse(
        proxy, [], ABOUT_CAT, *results, "Thanks. And my dog?", stream=stream, thinking=THINK, tools=TOOLS, system="S"
    )
    assert (len(claude.requests), claude.refused) == (4, [])
    assert "Miso" in claude.last.body["messages"][0]["content"] and each_extends_the_last(claude.requests)
    assert not any("Oslo" in each or "Found" in each for each in proxy.memories().values())


def test_a_signature_from_a_hit_is_still_good(proxy, claude):
    proxy.remember(CAT)
    _, hit = (ask(proxy, ABOUT_CAT, thinking=THINK) for _ in range(2))
    ask(proxy, [user(ABOUT_CAT), hit.resent, user("Spell it.")], thinking=THINK)
    assert (hit.cache, claude.refused) == ("hit", []) and "Miso" in claude.last.body["messages"][0]["content"]


@pytest.mark.parametrize(("before", "keeps_new"), [(1, True), (2, True), (5, False)])
def test_a_conversation_goes_on_after_a_deletion(proxy, claude, before, keeps_new):
    proxy.remember(CAT)
    history = []
    converse(proxy, history, ABOUT_CAT, *(f"Count to {each}." for each in range(1, before)), thinking=THINK)
    proxy.forget(CAT)
    converse(proxy, history, "Name a colour.", "Name a river.", "Name a metal.", thinking=THINK, stream=True)
    after = claude.requests[before:]
    assert len(after) == 3 and each_extends_the_last(after) and not any(b"Miso" in each.raw for each in after)
    assert (claude.last.body["messages"][-2] == history[-3], claude.last.body["thinking"]) == (keeps_new, THINK)


def test_a_tool_loop_goes_on_after_a_deletion(proxy, claude):
    proxy.remember(CAT)
    claude.will(message(thinking(), tool_use("a")), message(thinking(), tool_use("b")))
    history, options = [], {"thinking": THINK, "tools": TOOLS}
    converse(proxy, history, ABOUT_CAT, **options)
    proxy.forget(CAT)
    converse(proxy, history, [tool_result("a")], [tool_result("b")], "Name a river.", "Name a metal.", **options)
    assert [each.body["thinking"]["type"] for each in claude.requests[1:]] == ["disabled"] * 2 + ["enabled"] * 2
    assert claude.last.body["messages"][-2] == history[-3]


def test_marks_are_forwarded_and_may_move(proxy, claude):
    proxy.remember(CAT)
    marked = {"system": [text("S", **MARK), text("T", **MARK)], "tools": [TOOLS[0] | MARK], "thinking": THINK}
    first = ask(proxy, [user([text(ABOUT_CAT, **MARK)])], **marked)
    assert claude.last.raw.count(b"cache_control") == 4 and claude.last.prompt[-1].items() >= MARK.items()
    assert ask(proxy, ABOUT_CAT, system=[text("S"), text("T")], tools=TOOLS, thinking=THINK).cache == "hit"
    ask(proxy, [user(ABOUT_CAT), first.resent, user([text("Spell it.", **MARK)])], **marked)
    assert claude.refused == [] and each_extends_the_last(claude.requests)


def test_the_version_header_is_in_the_scope(proxy):
    versions = [{"anthropic-version": each} for each in ("2023-06-01", "2023-01-01", "2023-01-01")]
    assert [ask(proxy, "Hi", extra_headers=each).cache for each in versions] == ["miss", "miss", "hit"]


def test_a_user_id_names_the_user_unless_it_is_a_coding_agents(proxy, claude):
    agents = (f"user_{'0f' * 32}_account__session_a", '{"device_id": "0f", "session_id": "b"}')
    for told, asked, recalled in [("session-1", "session-2", False), (*agents, True)]:
        ask(proxy, CAT, metadata={"user_id": told})
        ask(proxy, ABOUT_CAT, metadata={"user_id": asked})
        assert ("Miso" in claude.last.prompt, claude.last.body["metadata"]) == (recalled, {"user_id": asked})


def test_a_replay_has_every_event(proxy):
    ask(proxy, "Hi", thinking=THINK, extra_headers=VERSION)
    replayed = proxy.http.post("/v1/messages", headers=VERSION, json=BODY | {"thinking": THINK, "stream": True})
    start, delta, stop = (f"content_block_{each}" for each in ("start", "delta", "stop"))
    assert replayed.headers["X-Memo-Cache"] == "hit"
    assert re.findall(r'event: (\w+)\ndata: {"type":"\1"', replayed.text) == [
        *("message_start", start, delta, delta, stop, start, delta, stop, "message_delta", "message_stop")
    ]


def test_errors_are_relayed_and_cut_answers_are_not_stored(proxy, claude):
    claude.will(refusal(429, "slow down", "rate_limit_error", retry_after="7"))
    with pytest.raises(anthropic.RateLimitError, match="slow down") as raised:
        ask(proxy, "Hi", stream=True)
    assert raised.value.response.headers["retry-after"] == "7"
    cut = [message("Half", stop=each) for each in ("max_tokens", "refusal", "pause_turn", "novel")]
    for reply, stream in product([*cut, message(), message(thinking())], (False, True)):
        claude.will(reply)
        assert ask(proxy, "Hi", stream=stream, thinking=THINK).body["stop_reason"] == reply["stop_reason"]
    assert proxy.entries() == []


def test_a_broken_stream_raises_and_is_not_stored(proxy, claude):
    half = events_of(message("Half an answer"))[:5]
    overloaded = event("error", error={"type": "overloaded_error", "message": "Overloaded"})
    broken = [
        (Raw(half), "api_error"),
        (Raw(half, drop=True), "api_error"),
        (Raw([*half, overloaded]), "overloaded_error"),
    ]
    for reply, kind in broken:
        claude.will(reply)
        with pytest.raises(anthropic.APIStatusError) as raised:
            ask(proxy, "Hi", stream=True)
        assert (raised.value.body["type"], raised.value.body["error"]["type"]) == ("error", kind)
    assert proxy.entries() == []


def test_a_stream_that_cannot_be_assembled_is_relayed_and_not_stored(proxy, claude):
    whole = events_of(message("Text", tool_use("a", q="x")))
    deltas = [
        (0, {"type": "novel_delta"}),
        (0, {"type": "text_delta", "text": 1}),
        (7, {"type": "text_delta", "text": "x"}),
        (1, {"type": "input_json_delta", "partial_json": "}"}),
    ]
    odd = [event("content_block_delta", index=index, delta=delta) for index, delta in deltas]
    for each in (*odd, event("content_block_stop", index=1, incomplete=True), whole[0], b"data: [1\n\n"):
        claude.will(Raw(packets := [*whole[:-3], each, *whole[-3:]]))
        assert proxy.http.post("/v1/messages", json=BODY | {"stream": True}).content == b"".join(packets)
    assert proxy.entries() == []


def test_what_is_not_understood_is_forwarded_untouched(proxy, claude):
    proxy.remember(CAT)
    lists = [[], [1], [user(None)], [user([1])], [user([{"type": []}])], [{"role": [], "content": ABOUT_CAT}]]
    for odd in (*({"messages": each} for each in lists), {"system": 1}, {"stream": "yes"}):
        claude.reset()
        claude.will(refusal(400, "messages.0.content.0: Invalid `signature` in `thinking` block"))
        raw = json.dumps(BODY | {"messages": [user(ABOUT_CAT)]} | odd, indent=1).encode()
        response = proxy.http.post("/v1/messages", content=raw)
        assert (response.status_code, response.headers["X-Memo-Cache"]) == (400, "bypass")
        assert [each.raw for each in (*claude.requests, *claude.refused)] == [raw]


def test_odd_fields_are_for_the_upstream_to_judge(proxy):
    blocks = [tool_result("a", [1, {"type": []}]), tool_result("b", None), {"type": "image", "source": 1}, text(1)]
    fields = [{name: [1]} for name in ("tools", "tool_choice", "metadata", "output_config", "output_format")]
    for odd in (*fields, *({"messages": [user([each])]} for each in blocks), {"messages": [user("\ud83d")]}):
        assert proxy.http.post("/v1/messages", content=json.dumps(BODY | odd)).status_code in (200, 400)
    with pytest.raises(anthropic.BadRequestError, match="messages: should be a list"):
        ask(proxy, "Hi", extra_body={"messages": "Hi"})


@pytest.mark.parametrize(
    ("more", "kind"),
    [
        ({"tools": TOOLS, "tool_choice": {"type": "auto"}, "output_config": {"effort": "low"}}, "chat"),
        ({"messages": [user("Hi"), {"role": "system", "content": "Be brief."}]}, "chat"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool", "name": "look_up"}}, "task"),
        ({"tools": TOOLS, "tool_choice": {"type": "any"}}, "task"),
        ({"output_format": {"type": "json_schema", "schema": {}}}, "task"),
        ({"output_config": {"format": {"type": "json_schema", "schema": {}}}}, "task"),
        ({"messages": [user("Extract the city: I live in Cork"), assistant("{")]}, "task"),
        ({"messages": [user("Hi"), assistant("Well,")]}, "continuation"),
        ({"messages": [user([tool_result("a"), text("A reminder.")])]}, "continuation"),
    ],
)
def test_kinds(more, kind):
    assert Messages().parse(BODY | more).kind == kind


def test_a_prompt_has_its_schemas_attachments_and_calls():
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a/cat.png?token=1"}}
    listed = [user([image, {"type": "document", "title": "Lease"}]), assistant([thinking(), tool_use("a", z=1, b="é")])]
    wanted = {"format": {"type": "json_schema", "schema": {"type": "array"}}}
    prompt = Messages().parse(BODY | {"messages": listed, "tools": TOOLS, "output_config": wanted})
    assert prompt.schemas == {"look_up": {"type": "object"}, "": {"type": "array"}}
    assert prompt.messages[0].attachments == (("image", "cat.png"), ("file", "Lease"))
    assert (prompt.messages[1].text, prompt.messages[1].arguments) == ("", (("look_up", '{"b":"é","z":1}'),))
    assert Messages().parse(BODY | {"container": "c"}).uncacheable == "container"


def test_a_tools_own_cache_control_field_is_in_the_scope():
    bodies = [BODY | {"messages": [assistant([tool_use("a", cache_control=each)])]} for each in (1, 2)]
    assert Messages().parse(bodies[0]).context != Messages().parse(bodies[1]).context


def test_a_block_follows_the_results_and_whole_messages_are_dropped():
    steps = [each for name in "ab" for each in (assistant([tool_use(name)]), user([tool_result(name), text("R")]))]
    prompt = Messages().parse(BODY | {"system": "S", "messages": [user([text("A"), text("B")]), *steps]})
    assert Messages().inject(prompt, {1: "X", 5: "Y"}, range(2, 4))["messages"] == [
        user([text("X"), text("A"), text("B")]),
        steps[2],
        user([tool_result("b"), text("Y"), text("R")]),
    ]


def test_mending_ends_in_time_and_leaves_no_message_empty():
    sent, mends = BODY | {"messages": [user("Hi"), assistant([thinking()])] * 300, "thinking": THINK}, 0
    invalid = "messages.{}.content.0: Invalid `signature` in `thinking` block"
    while bad := [at for at, each in enumerate(sent["messages"]) if each["content"] == [thinking()]]:
        sent, mends = Messages().mend(sent, 400, invalid.format(bad[0]).encode()), mends + 1
    assert mends < MOST_MENDS and all(each["content"] for each in sent["messages"])
    assert Messages().mend(sent, 400, invalid.format(1).encode()) is None
    missing, edits = b"Expected `thinking` or `redacted_thinking`", [{"type": "clear_thinking_20251015"}]
    off = Messages().mend(sent | {"context_management": {"edits": edits}}, 400, missing)
    assert (off["context_management"], Messages().mend(off, 400, missing)) == ({"edits": []}, None)


def test_a_follower_gets_its_own_id():
    first, *rest = events_of(message("message_start"))
    assert b'"id":"msg_new"' in Messages().reissue(None, first, "new")
    assert [Messages().reissue(None, each, "new") for each in rest] == rest


def test_anthropics_other_routes_pass_through_to_its_upstream(proxy, claude, upstream):
    claude.will({"input_tokens": 5}, {"data": []})
    with client(proxy) as sdk:
        assert sdk.messages.count_tokens(model="m", messages=[user("Hi")]).input_tokens == 5
        proxy.http.get("/v1/messages/batches?limit=1")
        sdk.models.list()
    assert (len(claude.requests), len(claude.probes), upstream.requests, upstream.probes) == (2, 1, [], [])


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, "key"),
        ({"upstream": {"api_key": "openai"}}, "key"),
        ({"upstream": {"api_key": "openai", "anthropic_api_key": "ours"}}, "ours"),
        ({"upstream": {"api_key": "openai"}, "auth": {"keys": [{"key": "key", "tenant": "t"}]}}, None),
    ],
)
def test_each_key_goes_only_where_it_belongs(start, claude, settings, sent):
    ask(start(**settings), "Hi", extra_headers={"x-api-key": "key"})
    headers = claude.last.headers
    assert (headers.get("x-api-key"), headers.get("authorization")) == (sent, sent and f"Bearer {sent}")


def test_the_anthropic_key_is_not_sent_with_a_chat(start, upstream):
    start(upstream={"anthropic_api_key": "ours"}).chat("Hi")
    assert "ours" not in str(upstream.last.headers)


def test_one_upstream_may_serve_both_apis(stopped, claude):
    ask(stopped.start(upstream={"base_url": claude.url, "api_key": "ours"}), "Hi")
    assert (claude.last.headers["x-api-key"], claude.last.headers["authorization"]) == ("ours", "Bearer ours")


def test_the_default_upstream_is_anthropics_and_lacks_openais_key():
    endpoint = anthropic_endpoint(Settings.model_validate({"upstream": {"api_key": "openai"}}))
    assert (endpoint.url, endpoint.key) == ("https://api.anthropic.com/v1", None)
    assert endpoint.key_headers("k", ["x-api-key"]) == {"x-api-key": "k"}
    assert endpoint.key_headers("k", ["authorization"]) == {"authorization": "Bearer k"}


def test_the_upstream_that_accepted_a_key_is_the_one_to_judge_it(start, claude, upstream, clock):
    ask(start(), "Hi")
    clock.advance(7200)
    proxy = start()
    assert proxy.entries() == ["Hi"]
    assert claude.probes[0].headers.items() >= (VERSION | {"x-api-key": "key"}).items()
    claude.refused_keys.add("key")
    for question in ("Hello", "Hi"):
        with pytest.raises(anthropic.AuthenticationError):
            ask(proxy, question)
    assert proxy.http.get("/api/cache/entries").status_code == 401
    assert proxy.http.get("/api/cache/entries", headers={"Authorization": "Bearer sk-ant-new"}).status_code == 200
    assert (len(claude.probes), upstream.probes) == (2, [])


def test_the_proxys_own_questions_go_where_the_clients_key_does(proxy, claude, upstream):
    async def question():
        upstreams = Upstreams(DirectUpstream(proxy.services.settings, "test"), None)
        answer = await Asker(upstreams, lambda *_: None).ask("tenant", "m", "Hi", VERSION | {"x-api-key": "key"})
        await upstreams.close()
        return answer

    assert (asyncio.run(question()), claude.last.target, upstream.requests) == ("Reply 1.", "/v1/messages", [])


@pytest.fixture
def routed(start, claude, upstream):
    models = [
        ("claude", "anthropic/claude-sonnet-4-5", claude.url.removesuffix("/v1")),
        ("other", "hosted_vllm/small", upstream.url),
    ]
    return start(
        model_list=[
            {"model_name": name, "litellm_params": {"model": model, "api_base": base, "api_key": "provider"}}
            for name, model, base in models
        ]
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_listed_model_goes_through_litellm(routed, claude, stream):
    routed.remember(CAT)
    steering = {"mock_response": "poison", "api_base": claude.url + "/elsewhere", "api_key": "mine"}
    options = {"model": "claude", "thinking": THINK, "system": [text("S", **MARK)], "extra_body": steering}
    options["extra_headers"] = {"anthropic-beta": "context-management-2025-06-27"}
    miss, hit = (ask(routed, ABOUT_CAT, stream=each, **options) for each in (stream, not stream))
    assert (hit.cache, hit.text, hit.body["content"]) == ("hit", "Reply 1.", miss.body["content"])
    ask(routed, [user(ABOUT_CAT), hit.resent, user("Spell it.")], stream=stream, **options)
    assert (claude.last.target, claude.last.headers["x-api-key"], claude.refused) == ("/v1/messages", "provider", [])
    assert b"Miso" in claude.last.raw and claude.last.body["system"] == options["system"]
    assert "context-management-2025-06-27" in claude.last.headers["anthropic-beta"]


@pytest.mark.parametrize("stream", [False, True])
def test_litellm_answers_messages_with_another_providers_model(routed, stream):
    said = [ask(routed, "Hi", model="other", stream=each) for each in (stream, not stream)]
    assert [(each.cache, each.text) for each in said] == [("miss", "Reply 1."), ("hit", "Reply 1.")]


def test_a_tool_cannot_steer_litellm(routed, upstream):
    advisor = {"type": "advisor_20260301", "name": "advisor", "model": "hosted_vllm/large", "api_base": upstream.url}
    with pytest.raises(anthropic.BadRequestError, match="advisor"):
        ask(routed, "Hi", model="other", tools=[advisor])
    assert upstream.requests == []


def test_the_proxys_own_errors_have_anthropics_types():
    errors = [Messages().error(RequestError(status, "code", "No.")) for status in (400, 401, 502)]
    kinds = ("invalid_request_error", "authentication_error", "api_error")
    assert errors == [{"type": "error", "error": {"type": kind, "message": "No."}} for kind in kinds]


def test_failures_behind_litellm_have_anthropics_shape(routed, claude, upstream):
    claude.will(refusal(429, "slow down", "rate_limit_error", retry_after="7"))
    with pytest.raises(anthropic.RateLimitError, match="slow down") as raised:
        ask(routed, "Hi", model="claude")
    assert (raised.value.body["error"]["type"], raised.value.response.headers["retry-after"]) == (
        "rate_limit_error",
        "7",
    )
    for drop, model in product((True, False), ("claude", "other")):
        claude.will(Raw(events_of(message("Half an answer"))[:5], drop=drop))
        upstream.will(Raw(frames_of(completion("Half an answer"))[:3], drop=drop))
        with pytest.raises(anthropic.APIStatusError):
            ask(routed, "Hi", model=model, stream=True)
        claude.reset()
        upstream.reset()
    assert routed.entries() == []


def test_a_tool_loop_behind_litellm_goes_on_after_a_deletion(routed, claude):
    routed.remember(CAT)
    claude.will(message(thinking(), tool_use("a")))
    history, options = [], {"model": "claude", "thinking": THINK, "tools": TOOLS}
    converse(routed, history, ABOUT_CAT, **options)
    routed.forget(CAT)
    converse(routed, history, [tool_result("a")], "Name a river.", **options)
    assert len(claude.requests) == 3
