"""Every strategy, through the proxy."""

import pytest

from graph_layer.retrieval import STRATEGIES
from proxy.errors import StartupError
from tests.harness import assistant, at, user
from tests.upstream import Held, failure

WITHOUT_LLM = [name for name in STRATEGIES if name != "agent"]
ALONG_EDGES = ["auto", "bfs", "dfs", "walk", "pagerank", "clause", "policy", "browsenet"]
LIBRARY = {
    "The Salt Lantern": "The Salt Lantern is a 1987 film directed by Odile Varga. It follows a lighthouse keeper.",
    "Odile Varga": "Odile Varga (1941-2009) grew up in Szeged, her native town, and studied painting in Lyon.",
    "Tom Brisk": "Tom Brisk is a film director who was born in Leeds.",
    "Ana Lume": "Ana Lume is a director of short films, born in Braga.",
    "Lantern festival": "A lantern festival is held where the salt road meets the sea.",
    "Ivo Marsh": "Ivo Marsh was born in Cork. He is a film director and a keeper of bees.",
    "Paper Tide": "Paper Tide is a 1990 film directed by Tom Brisk.",
    **{f"Recipe {number}": f"Boil {number} eggs, and serve them with bread." for number in range(12)},
}
BRIDGED = "Where was the director of The Salt Lantern born?"


def stock(proxy):
    documents = [{"title": title, "text": text} for title, text in LIBRARY.items()]
    return dict(
        zip(
            LIBRARY,
            (each["id"] for each in proxy.api("POST", "/documents", {"documents": documents})["results"]),
            strict=True,
        )
    )


def results(proxy, query, **fields):
    return proxy.api("POST", "/search", {"query": query, **fields})["results"]


def test_the_graphs_strategies_follow_a_name_and_explain_the_path(proxy):
    stock(proxy)
    plain = [each["name"] for each in results(proxy, BRIDGED, strategy="hybrid")]
    assert "Odile Varga" not in plain[:3]
    for strategy in ALONG_EDGES:
        found = {each["name"]: each for each in results(proxy, BRIDGED, strategy=strategy, explain=True, top_k=3)}
        assert "Odile Varga" in found, strategy
        explained = found["Odile Varga"]["explain"]
        hop = {"source": found["The Salt Lantern"]["id"], "target": found["Odile Varga"]["id"]}
        assert explained["path"] == [hop | {"kind": "names", "entity": "odile varga"}], strategy
        assert {"cosine", "words", STRATEGIES[strategy].stages[-1].__name__} <= explained["scores"].keys()
    assert results(proxy, BRIDGED)[0]["explain"] is None


def test_paths_raises_what_connects_two_matches(proxy):
    bridge = "Zoltan and Yusuf share a flat."
    for text in ("The violin belongs to Zoltan.", bridge, "The piano was tuned by Yusuf."):
        proxy.remember(text)
    for thing in ("violin case", "piano stool", "violin bow", "piano lamp"):
        proxy.remember(f"A {thing} is on sale.")
    scores = [
        {
            each["memory"]: each["score"]
            for each in results(proxy, "Whose violin, and who tuned the piano?", strategy=name)
        }
        for name in ("hybrid", "paths")
    ]
    assert scores[1][bridge] > scores[0][bridge] + 0.1


def test_every_strategy_recalls_and_leaves_an_unrelated_question_alone(proxy, upstream):
    for strategy in WITHOUT_LLM:
        assert results(proxy, "anything", strategy=strategy) == []
    proxy.remember("My cat is called Miso.", "我在诺维克公司上班。")
    for strategy in WITHOUT_LLM:
        memory = {"strategy": strategy, "mode": "read-only"}
        for question, expected in (("What is my cat called?", "Miso"), ("我在哪家公司上班？", "诺维克")):
            proxy.chat(question, memory=memory)
            assert expected in upstream.last.prompt, strategy
        assert proxy.chat("What is the boiling point of ethanol?", memory=memory).memories == 0, strategy
        assert len(results(proxy, "?", strategy=strategy)) == 2


def test_a_time_range_and_as_of_limit_every_strategy(proxy):
    march, july, told_later, last_week = texts = (
        "I went hiking with Mira.",
        "I went hiking with Mira again.",
        "Back in March we went hiking in the Alps.",
        "我和小雨去爬山了。",
    )
    proxy.remember(*map(at, ("2025-03-10", "2025-07-10", "2025-09-01", "2026-02-25"), texts))
    for strategy in WITHOUT_LLM:
        assert set(proxy.search("Where did I hike last March?", strategy=strategy)) == {march, told_later}, strategy
        assert proxy.search("我上周去哪里爬山了？", strategy=strategy) == [last_week], strategy
        assert set(proxy.search("hiking", strategy=strategy, as_of="2025-08-01T00:00:00")) == {march, july}, strategy
    for unlimited in ("Where shall I hike today?", "I hiked last week. Where else have I hiked?", "Who hiked in 1998?"):
        assert len(proxy.search(unlimited)) == len(texts)


def test_a_date_is_resolved_against_when_it_was_said(proxy, upstream, clock):
    proxy.chat("My exam is tomorrow.")
    clock.advance(100 * 86_400)
    upstream.will(lambda request: request.prompt)
    proxy.chat("When is my exam?")
    assert '"My exam is tomorrow." [about 2026-03-04, now past]\n' in upstream.last.prompt
    assert results(proxy, "exam tomorrow")[0]["dates"] == [{"text": "tomorrow", "date": "2026-03-04"}]
    assert not any("now past" in text for text in proxy.memories().values())


@pytest.mark.parametrize(
    ("fact", "first", "follow_up"),
    [
        ("I ran the Lisbon marathon in October 2024.", "Which marathon did I run?", "and when was that?"),
        ("我在2024年十月跑了厦门马拉松。", "我跑过哪个马拉松？", "那是什么时候？"),
    ],
)
def test_a_follow_up_is_recalled_with_the_latest_messages(proxy, upstream, fact, first, follow_up):
    proxy.remember(fact)
    proxy.remember("The dentist was on Monday.")
    history = [user(first), assistant("Let me think."), user(follow_up)]
    assert [proxy.chat(history).cache for _ in range(2)] == ["miss", "hit"]
    assert fact in upstream.last.prompt
    proxy.remember(f"{fact} 3:58")
    assert proxy.chat(history).detail == "memory-changed"


@pytest.mark.parametrize(
    ("told", "question"),
    [
        (["Robert Klein, also known as Bobby, is new here.", "Robert Klein keeps bees."], "what does bobby keep?"),
        (["I spent a week in New York City."], "ever been to nyc?"),
        (["张伟，外号大熊，是新来的。", "张伟养了两只鹦鹉。"], "大熊养了什么？"),
    ],
)
def test_an_alias_or_a_synonym_counts_as_the_name(proxy, told, question):
    for text in ("Tomas Berg keeps pigeons.", "李娜养了两只仓鼠。", "I spent a week in Dover.", *told):
        proxy.remember(text)
    assert told[-1] in proxy.search(question, top_k=len(told))


def test_look_alikes_stay_apart(proxy):
    for text in (facts := ["db-eu-01 runs Postgres", "db-eu-02 runs MySQL"]):
        proxy.remember(text)
    assert [proxy.search(f"What does db-eu-0{number} run?")[0] for number in (1, 2)] == facts


def test_a_reply_gives_its_relevant_part(proxy, upstream):
    reply = (
        "Pack warm clothes and good boots. " * 40 + "\n\nThe ferry to Hitra leaves at 7:15.\n\n" + "Drink water. " * 90
    )
    proxy.remember("Plan my trip", assistant(reply))
    question = "What did you say about when the ferry to Hitra leaves?"
    # All of it would not fit.
    proxy.chat(question, memory={"mode": "read-only", "max_tokens": 300})
    assert "7:15" in upstream.last.prompt and len(upstream.last.prompt) < len(reply) / 2
    whole, fitted = (results(proxy, question, kinds=["message"], **more)[0] for more in ({}, {"max_tokens": 200}))
    assert whole["memory"] == reply.strip()
    assert "7:15" in whole["passage"] and whole["passage"] in fitted["memory"] != whole["memory"]


def test_what_is_deleted_leaves_no_trace_in_the_ranking(proxy):
    ids, kept = stock(proxy), {"user_id": "other"}
    proxy.search(BRIDGED)
    for title in ("Odile Varga", "Tom Brisk"):
        proxy.api("DELETE", f"/memories/{ids[title]}")
    proxy.remember("I met Odile Varga.")
    documents = [
        {"title": title, "text": text} for title, text in LIBRARY.items() if title not in ("Odile Varga", "Tom Brisk")
    ]
    proxy.api("POST", "/documents", {"documents": documents, **kept})
    proxy.remember("I met Odile Varga.", **kept)
    ours, fresh = (
        {each["memory"]: each["score"] for each in results(proxy, BRIDGED, strategy="bfs", **who)} for who in ({}, kept)
    )
    assert ours == pytest.approx(fresh, abs=1e-4)


def test_the_agent_runs_the_searches_that_the_model_plans(stopped, upstream):
    proxy = stopped.start(memory={"llm": "planner"})
    proxy.remember("The boiler's service code is 4471.")
    assert proxy.chat("Sort out the usual, please", memory={"mode": "read-only"}).memories == 0
    upstream.will("1. boiler service code\n2. heating")
    proxy.chat("Sort out the usual, please", memory={"strategy": "agent"})
    _, planning, chat = upstream.requests
    assert (planning.body["model"], planning.headers["authorization"]) == ("planner", "Bearer key")
    assert "4471" in chat.prompt


@pytest.mark.parametrize("strategy", ["agent", "browsenet"])
def test_a_model_that_fails_or_is_late_is_done_without(stopped, upstream, strategy):
    proxy = stopped.start(memory={"llm": "planner", "llm_deadline": 0.5})
    proxy.remember("My cat is called Miso.")
    for reply in (failure(500), "No.", held := Held()):
        upstream.will(reply)
        assert proxy.search("What is my cat called?", strategy=strategy) == ["My cat is called Miso."]
    held.release.set()


def test_browsenet_takes_its_sub_questions_from_the_model(stopped, upstream):
    proxy = stopped.start(memory={"llm": "planner"})
    stock(proxy)
    upstream.will("1. Who directed Paper Tide?\n2. Where was #1 born?")
    assert proxy.search("that second one", strategy="browsenet", top_k=2) == [
        LIBRARY["Paper Tide"],
        LIBRARY["Tom Brisk"],
    ]


def test_the_agent_needs_a_model(proxy):
    chat = {"model": "m", "messages": [user("Hi")], "memory": {"strategy": "agent"}}
    for path, body in (("/v1/chat/completions", chat), ("/api/search", {"query": "x", "strategy": "agent"})):
        response = proxy.http.post(path, json=body)
        assert response.status_code == 400 and "memory.llm" in response.text


def test_the_optional_models_reorder_results_and_find_more_names(stopped):
    proxy = stopped.start(
        memory={"reranker": "cross-encoder/ms-marco-MiniLM-L6-v2", "recogniser": "dslim/bert-base-NER"}
    )
    for text in ("Will is my landlord.", "Will is a keen sailor.", "The rent is due."):
        proxy.remember(text)
    found = {
        each["memory"]: each["explain"] for each in results(proxy, "Who is my landlord?", strategy="bfs", explain=True)
    }
    assert found["Will is my landlord."]["scores"]["reranker"] > found["The rent is due."]["scores"]["reranker"]
    assert found["Will is a keen sailor."]["path"]


@pytest.mark.parametrize("setting", ["ranker", "reranker", "recogniser"])
def test_a_model_that_cannot_be_loaded_is_named(stopped, tmp_path, setting):
    with pytest.raises(StartupError, match=rf"memory\.{setting}: cannot load"):
        stopped.start(memory={setting: str(tmp_path / "missing")})


def test_a_recalled_request_brings_its_reply(proxy, upstream):
    upstream.will("Crumb & Co.")
    proxy.chat("Suggest a name for my bakery")
    proxy.chat("What name did you suggest for my bakery?")
    assert "Crumb & Co." in upstream.last.prompt


def test_an_earlier_question_sets_no_limit_in_time(proxy, upstream):
    proxy.remember(at("2026-02-20", "My passport number is K1234567."), at("2026-03-02", "Was it sunny yesterday?"))
    proxy.chat("What was the passport number that I gave you yesterday?")
    assert "K1234567" in upstream.last.prompt


def test_the_planner_sees_no_secret_and_is_not_asked_in_vain(stopped, upstream):
    proxy, agent = stopped.start(memory={"llm": "planner"}), {"strategy": "agent"}
    proxy.chat("Hello?", memory=agent)
    proxy.remember("My cat is called Miso.")
    body = {"model": "m", "messages": [user("Who?")], "memory": agent, "cache": {"only-if-cached": True}}
    assert (proxy.http.post("/v1/chat/completions", json=body).status_code, len(upstream.requests)) == (504, 1)
    told = "My key is sk-proj-Ab3dEf6hIj9kLm2nOp5q" + " and so on" * 28
    proxy.chat([user(told), assistant("Noted."), user("Why?")], memory=agent)
    assert upstream.requests[1].body["model"] == "planner" and "Lm2nOp5q" not in upstream.requests[1].prompt


def test_an_odd_title_and_a_huge_budget_do_no_harm(stopped):
    proxy = stopped.start(storage={"ram_mb": 0})
    proxy.add_documents(("📌 (draft) (old)", "Some notes."), ("Plan", "The draft of the plan is ready."))
    assert len(proxy.search("plan", max_tokens=10**12)) == 2


def test_a_passage_is_known_by_all_its_headings(proxy):
    office = "## {}\n\n### Door code\n\nIt is {}.\n\n### Desks\n\n" + "Book one a day ahead. " * 40 + "\n\n"
    proxy.add_documents(("Offices", office.format("Berlin", 1111) + office.format("Lisbon", 2222)))
    best = results(proxy, "What is the door code in Lisbon?")[0]
    assert (best["name"], "2222" in best["memory"]) == ("Offices › Lisbon › Door code", True)
