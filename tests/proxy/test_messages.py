"""Anthropic's Messages API, driven with Anthropic's own SDK."""

import os
from dataclasses import dataclass
from itertools import pairwise, product

import anthropic
import pytest

from proxy.server import in_background
from tests.harness import assistant, user
from tests.messages_upstream import MessagesUpstream, as_read, message, text, thinking, tool_result, tool_use

THINK = {"type": "enabled", "budget_tokens": 1024}
MARK = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": "look_up", "input_schema": {"type": "object"}}]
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
