"""The budgets of a graph search, and the training of CLAUSE's policies."""

from random import Random
from statistics import mean

import pytest

from bench import fit_clause
from bench.fit_clause.rollouts import Rollout
from bench.recall_sets import Corpus, Question
from bench.searching import Loaded
from tests.graph_layer.retrieval.test_strategies import BRIDGED, LIBRARY, stock


def search(proxy, strategy, **fields):
    return proxy.api("POST", "/search", {"query": BRIDGED, "strategy": strategy, "explain": True, **fields})


def test_explain_gives_each_action_and_why_each_policy_stopped(proxy):
    stock(proxy)
    found = search(proxy, "clause")
    (course,), ids = found["searches"], {result["name"]: result["id"] for result in found["results"]}
    moves = [(each["agent"], each["action"], each["source"], each["target"]) for each in course["actions"]]
    bridge = ids["The Salt Lantern"], ids["Odile Varga"]
    assert {("architect", "add", *bridge), ("curator", "pick", None, bridge[1])} <= set(moves)
    added, walked = ([move[2:] for move in moves if move[0] == agent] for agent in ("architect", "navigator"))
    assert bridge in walked and set(walked) <= set(added)
    assert (course["edges"], course["steps"]) == (len(added), len(walked))
    assert course["stopped"].keys() == {"architect", "navigator", "curator"}
    (alone,) = search(proxy, "policy")["searches"]
    assert {each["agent"] for each in alone["actions"]} == alone["stopped"].keys() == {"navigator"}
    assert "searches" not in search(proxy, "clause", explain=False)


@pytest.mark.parametrize("strategy", ["clause", "policy", "bfs", "walk", "pagerank"])
def test_a_search_keeps_within_its_budgets(proxy, strategy):
    stock(proxy)
    for edges, steps in ((0, 5), (5, 0), (1, 1), (3, 2), (1_000, 1_000)):
        found = search(proxy, strategy, max_edges=edges, max_steps=steps)
        assert all(course["edges"] <= edges and course["steps"] <= steps for course in found["searches"])
        has_followed = any(result["explain"]["path"] for result in found["results"])
        assert not has_followed if 0 in (edges, steps) else has_followed or edges < 5


def test_a_spent_budget_is_the_reason_for_a_stop(proxy):
    stock(proxy)
    (course,) = search(proxy, "clause", max_edges=0, max_tokens=40)["searches"]
    assert course["stopped"] == {"architect": "budget", "navigator": "exhausted", "curator": "budget"}
    assert 0 < course["tokens"] <= 40
    refused = proxy.http.post("/api/search", json={"query": BRIDGED, "max_steps": -1})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "max_steps")


def test_a_chats_budgets_limit_its_recall_and_keep_its_answers_apart(proxy):
    stock(proxy)
    memory = {"strategy": "clause", "mode": "read-only"}
    chats = [proxy.chat(BRIDGED, memory=memory | budgets) for budgets in ({"max_edges": 0}, {"max_edges": 9}) * 2]
    assert [chat.cache for chat in chats] == ["miss", "miss", "hit", "hit"]
    assert [any(each["path"] for each in proxy.recalled(chat)) for chat in chats[:2]] == [False, True]


def test_training_finds_the_evidence_and_a_multiplier_lowers_its_cost(proxy, monkeypatch):
    documents = [{"title": title, "text": text} for title, text in LIBRARY.items()]
    body = {"documents": documents, "user_id": "reader"}
    added = proxy.http.post("/api/documents", json=body, headers={"Authorization": ""}).json()["results"]
    asked = {
        BRIDGED: ("The Salt Lantern", "Odile Varga"),
        "Where is Paper Tide's director from?": ("Paper Tide", "Tom Brisk"),
    }
    questions = [Question(text, frozenset(evidence), 0) for text, evidence in asked.items()]
    corpus = Corpus(
        "own", "reader", [], [], questions, {each["id"]: {title} for each, title in zip(added, LIBRARY, strict=True)}
    )
    tasks = list(fit_clause.tasks_of(Loaded(proxy.services, [corpus]).cases([proxy.services.retriever.networks])))
    monkeypatch.setattr(fit_clause, "EPISODES", 12)

    def trained(budget):
        monkeypatch.setitem(fit_clause.BUDGETS, "curator", budget)
        networks, random = fit_clause.train(tasks, rounds=80), Random(1)
        rollouts = [Rollout(task, networks, random) for task in tasks * 30]
        rewards = [sum(decision.reward for decision in rollout.decisions) for rollout in rollouts]
        return mean(rewards), mean(rollout.curator.spent / rollout.curator.budget for rollout in rollouts)

    monkeypatch.setattr(fit_clause, "MULTIPLIER_RATE", 0.05)
    (free_reward, free_cost), (_, tight_cost) = trained(1), trained(0.05)
    assert free_reward > 0.9 and tight_cost < free_cost / 2
