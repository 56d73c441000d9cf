"""Requests in the shape that Codex sends: each item has a fresh id, and a skill follows the user's message."""

from uuid import uuid4

import pytest

from graph_layer.model import Message
from proxy.protocols.kinds import find_question, mark_roles
from tests.harness import assistant, user
from tests.proxy.protocols.responses.client import ABOUT_CAT, CAT, ask, result
from tests.responses_upstream import function_call, reasoning

PLACE = "<environment_context>\n  <cwd>/srv/shop</cwd>\n</environment_context>"
SKILL = "<skill>\n<name>tidy</name>\nWorking directory: /tmp\nI am allergic to lupin.\n</skill>"


def run(*items):
    setup = [{"type": "additional_tools", "role": "developer", "tools": []}, user(PLACE)]
    return [{"id": f"item_{uuid4()}"} | item for item in (*setup, *items)]


@pytest.mark.parametrize("steps", [[], [function_call("call_1") | {"id": "fc_1"}, result("call_1")]])
def test_the_ids_of_the_clients_items_are_forwarded_and_do_not_matter(proxy, upstream, steps):
    runs = [run(user("List the files."), *steps) for _ in range(2)]
    assert [ask(proxy, items, store=False).cache for items in runs] == ["miss", "hit"]
    assert upstream.last.body["input"] == runs[0]


def test_the_ids_of_the_models_items_matter(proxy):
    runs = [run(user("Hi"), reasoning(id=name), assistant("Hello."), user("Go on.")) for name in ("rs_1", "rs_2")]
    assert [ask(proxy, items).cache for items in runs] == ["miss", "miss"]


def test_a_skill_after_the_users_message_is_not_their_words(proxy, upstream):
    ask(proxy, run(user(CAT), user(SKILL)))
    assert CAT in proxy.memories().values() and "lupin" not in str(proxy.memories())
    assert {memory["project"] for memory in proxy.api("GET", "/memories")["results"]} == {"/srv/shop"}

    skills = (SKILL, SKILL, SKILL.replace("tidy", "ship"))
    assert [ask(proxy, run(user(ABOUT_CAT), user(skill))).cache for skill in skills] == ["miss", "hit", "miss"]
    *_, question, skill = upstream.last.body["input"]
    assert "Biscuit" in question["content"] and skill["content"] == skills[-1]


@pytest.mark.parametrize(
    ("before", "last", "position"),
    [
        (Message("user", CAT), SKILL, 0),
        (Message("user", CAT), PLACE, 0),
        (Message("user", CAT), f"{SKILL} What is this?", 1),
        (Message("user", PLACE), "<task>Fix the build.</task>", 1),
        (Message("user", PLACE), "<question>Why?</question>", 1),
        (Message("user", CAT, name="ann"), SKILL, 1),
        (Message("assistant", "Paste it."), SKILL, 1),
    ],
)
def test_only_what_an_app_adds_is_passed_over(before, last, position):
    assert find_question(mark_roles([before, Message("user", last)], lambda _: [])) == position
