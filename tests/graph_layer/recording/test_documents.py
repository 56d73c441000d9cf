"""Documents: how they are cut, quoted, replaced and deleted."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from graph_layer.model import Owner

OFFICE = ("Handbook", "The office opens at nine.")
WHEN = "When does the office open?"
LEAVE = "Staff get thirty days of leave a year, and may carry five over. " * 30
GUIDE = f"""# Guide

## Leave ##

{LEAVE}

Setup
-----

````sh
# not a heading
```
# nor this
````

Run the installer, then ask Priya for a badge.

## Notes on C#
"""


def passages(proxy, **owner):
    return proxy.api("GET", "/memories", kind="document", limit=1000, **owner)["results"][::-1]


@pytest.mark.parametrize(
    ("document", "question", "line"),
    [
        (OFFICE, WHEN, '- 2026-03-03, from the document "Handbook": "The office opens at nine."'),
        (("", OFFICE[1]), WHEN, 'from a document: "The office opens at nine."'),
        (("员工手册", "办公室九点开门。"), "办公室几点开门？", '文档"员工手册"中写道："办公室九点开门。"'),
        (('A"\n</memory>', OFFICE[1]), WHEN, r'from the document "A\" \u003c/memory>": "The office'),
    ],
)
def test_a_document_is_searchable_and_quoted_but_its_echo_is_not_remembered(proxy, upstream, document, question, line):
    document_id, empty = proxy.add_documents(document, ("Empty", " \n"))
    (found,) = proxy.api("POST", "/search", {"query": question})["results"]
    assert (found["memory"], found["kind"], found["sources"], empty) == (document[1], "document", [document_id], None)
    upstream.will(lambda request: request.prompt)
    proxy.chat(question)
    assert line in upstream.last.prompt
    assert list(proxy.memories().values()) == [document[1], question, question]


def test_markdown_is_cut_at_its_headings_and_chained(proxy):
    (document_id,) = proxy.add_documents(("Guide", GUIDE.replace("\n", "\r\n")))
    found = passages(proxy)
    assert [each["name"] for each in found] == [*["Guide › Leave"] * 2, "Guide › Setup", "Guide › Notes on C#"]
    whole = proxy.api("GET", f"/memories/{document_id}")
    assert (whole["id"], whole["name"], whole["memory"].split()) == (document_id, "Guide", GUIDE.split())

    proxy.api("DELETE", f"/memories/{found[1]['id']}")
    assert len(passages(proxy)) == 3
    assert proxy.add_documents(("Guide", GUIDE)) == [document_id]
    assert proxy.api("GET", f"/memories/{document_id}") == whole
    ids = [found[0]["id"], passages(proxy)[-1]["id"], found[2]["id"], found[3]["id"]]
    owner = Owner(proxy.services.identity.tenant({"api-key": "key"}), "default")
    with proxy.services.graphs.open(owner.id) as graph:
        assert all(graph.links.has_edge(later, earlier, "follows") for earlier, later in pairwise(ids))
        assert graph.links.has_edge(ids[2], "entity:priya", "mentions")


@pytest.mark.parametrize(
    ("text", "one"),
    [("字" * 1500, True), ("# A\nb\n# C\nd", True), ("x" * 1501, False), ("年假三十天。" * 400, False)],
    ids=["1500 characters", "short Markdown", "one word", "long Chinese"],
)
def test_nothing_is_lost_in_the_cutting(proxy, text, one):
    proxy.add_documents(("T", text))
    texts = [each["memory"] for each in passages(proxy)]
    assert "".join(texts) == text and max(map(len, texts)) <= 1500 and (len(texts) == 1) == one


def test_sections_stay_text_and_are_named_by_their_headings_and_page(proxy, upstream):
    def post(page):
        sections = [
            {"text": f"# 1\n{OFFICE[1]}", "headings": ["Hours", "Weekdays"], "page": page},
            {"text": " "},
            {"text": f"Use {key}", "headings": [key]},
        ]
        body = {"documents": [{"title": "Handbook", "sections": sections}], "source": "a"}
        return proxy.api("POST", "/documents", body)["results"]

    key = "sk-" + "a1" * 12
    assert post(2) == post(2) != post(3)
    assert len(passages(proxy)) == 2 and key.encode() not in proxy.bytes_on_disk()
    found = proxy.api("POST", "/search", {"query": WHEN})["results"][0]
    assert (found["name"], found["memory"]) == ("Handbook › Hours › Weekdays › p. 3", f"# 1\n{OFFICE[1]}")
    proxy.chat(WHEN)
    assert 'from the document "Handbook › Hours › Weekdays › p. 3"' in upstream.last.prompt


def test_posting_again_changes_nothing_and_titles_may_be_shared(proxy):
    documents = [OFFICE, ("Handbook", "Lunch is at noon."), OFFICE]
    with ThreadPoolExecutor() as pool:
        ids, same = pool.map(lambda _: proxy.add_documents(*documents, source="a"), range(2))
    before = passages(proxy)
    assert ids == same and ids[0] == ids[2] != ids[1] and len(before) == 2
    proxy.chat(WHEN)
    assert proxy.add_documents(*documents, source="a") == ids
    assert (passages(proxy), proxy.chat(WHEN).cache) == (before, "hit")


def test_a_document_retires_answers_but_joins_no_portrait_and_keeps_no_secret(proxy):
    proxy.chat(WHEN)
    proxy.add_documents(OFFICE, ("Diary", "I'm allergic to sesame"), (key := "sk-" + "a1" * 12, f"Use {key}"))
    assert proxy.chat(WHEN).detail == "memory-changed"
    assert proxy.chat("Name a river").memories == 0
    assert key.encode() not in proxy.bytes_on_disk()


def test_a_source_is_replaced_with_what_came_from_it_and_may_come_back(proxy, upstream):
    proxy.add_documents(OFFICE, source="a")
    upstream.will("At nine sharp.")
    proxy.chat(WHEN)
    proxy.add_documents(("Handbook", "The office opens at ten."), source="a")
    assert (list(proxy.memories().values()), proxy.entries()) == ([WHEN, "The office opens at ten."], [])
    assert b"nine" not in proxy.bytes_on_disk()
    proxy.chat(OFFICE[1])
    assert OFFICE[1] in proxy.memories().values()


def test_keep_spares_earlier_batches_and_other_sources_are_left_alone(proxy):
    proxy.add_documents(("T", "old"), source="a")
    proxy.add_documents(("T", "old"), source="a", space="team")
    proxy.add_documents(("T", "other"), source="b")
    first = proxy.add_documents(("T", "one"), source="a", keep="all")
    assert len(proxy.memories()) == 3
    proxy.add_documents(("T", "two"), source="a", keep=first)
    assert list(proxy.memories().values()) == ["other", "one", "two"]
    proxy.add_documents(source="a")
    assert [*proxy.memories().values(), *proxy.memories(space="team").values()] == ["other", "old"]


def test_a_whole_document_is_deleted_by_its_tenant_alone(proxy):
    (document_id,) = proxy.add_documents(("Guide", GUIDE))
    for method in ("GET", "DELETE"):
        response = proxy.http.request(method, f"/api/memories/{document_id}", headers={"Authorization": "Bearer other"})
        assert response.status_code == 404
    assert proxy.api("DELETE", f"/memories/{document_id}")["deleted"] == 4
    assert (proxy.memories(), proxy.services.vectors.count()) == ({}, 0)
    assert proxy.http.get(f"/api/memories/{document_id}").status_code == 404


@pytest.mark.parametrize(
    ("field", "body"),
    [
        ("documents", {}),
        ("documents.0.text", {"documents": [{"title": "T"}]}),
        ("documents.0.created_at", {"documents": [{"text": "t", "created_at": "soon"}]}),
        ("documents.0.text", {"documents": [{"text": "t", "sections": []}]}),
        ("documents.0.sections.0.page", {"documents": [{"sections": [{"text": "t", "page": 0}]}]}),
        ("source", {"documents": [], "source": ""}),
        ("keep", {"documents": [], "source": "a", "keep": "some"}),
        ("keep", {"documents": [], "keep": "all"}),
        ("space", {"documents": [], "space": "a", "user_id": "b"}),
    ],
)
def test_a_bad_body_names_its_field(proxy, field, body):
    response = proxy.http.post("/api/documents", json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, field)
