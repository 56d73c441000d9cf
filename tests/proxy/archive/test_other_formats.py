"""import of a ChatGPT export and of Mem0's memories."""

import gzip
import json
import zipfile
from datetime import date

import pytest

from graph_layer.extraction.facts import claims
from graph_layer.extraction.reported import in_first_person
from proxy.cli.formats import mem0

MARKED = 'See \ue200entity\ue202["city","Gaia",0]\ue201.\ue200cite\ue202turn0search1\ue201'
SPEAKERS = [("ann", "sesame"), ("bo", "shrimp")]
NOTES = [
    {"id": "1", "memory": "Lives in Porto", "user_id": "ann", "created_at": "2025-01-01T04:00:00.5-08:00"},
    {"id": "2", "memory": "对花生过敏，喜欢喝茶", "user_id": "小明", "metadata": None, "updated_at": None},
    {"id": "3", "memory": "Refunds take five days", "agent_id": "support"},
]


def node(parent, role, *parts, kind="text", **more):
    content = {"content_type": kind, "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, "create_time": None} | more}


def conversation(key="c1", **more):
    mapping = {
        "root": {"parent": None, "message": None},
        "system": node("root", "system", ""),
        "hidden": node("system", "user", "Context", metadata={"is_visually_hidden_from_conversation": True}),
        "asked": node("hidden", "user", {"asset_pointer": "file"}, "I live in Porto.", kind="multimodal_text"),
        "call": node("asked", "assistant", "search('walks')", recipient="web"),
        "tool": node("call", "tool", "Results"),
        "answer": node("tool", "assistant", MARKED, create_time=1735732860.25),
        "regenerated": node("asked", "assistant", "Another branch"),
    }
    return {"id": key, "create_time": 1735732800.0, "mapping": mapping, "current_node": "answer"} | more


def test_a_chatgpt_export_gives_what_was_on_screen(proxy, run, tmp_path):
    spoken = node(None, "user", {"content_type": "audio_transcription", "text": "我对花生过敏。"})
    with zipfile.ZipFile(file := tmp_path / "export.zip", "w") as archive:
        archive.writestr("export/conversations-000.json", json.dumps([conversation()]))
        archive.writestr("export/conversations-001.json", json.dumps([{"mapping": {"a": spoken}}]))
        archive.writestr("__MACOSX/export/._conversations-000.json", b"\0\5")
    assert run.json("import", file, "--user", "ann")["added"] == 3
    said = {memory["memory"]: memory["created_at"] for memory in proxy.listed(user_id="ann", kind="message")}
    assert list(said) == ["I live in Porto.", "See Gaia.", "我对花生过敏。"]
    assert said["I live in Porto."] == "2025-01-01T12:00:00Z" and len(proxy.facts(user_id="ann")) == 2

    run("memory", "forget", next(iter(proxy.memories(user_id="ann"))))
    assert run.json("import", file, "--user", "ann")["added"] == 0
    assert "Porto" not in str(proxy.listed(user_id="ann"))


def test_a_conversation_that_chatgpt_was_not_to_remember_stays_out(proxy, run, tmp_path):
    private = {"mapping": {"a": node(None, "user", "I take sertraline.")}, "is_do_not_remember": True}
    ordinary = [conversation(is_do_not_remember=False), conversation("c2", is_do_not_remember=None)]
    (file := tmp_path / "conversations.json").write_text(json.dumps([private, *ordinary]))
    assert "1 conversation left out, being marked" in run("import", file, "--user", "ann")
    assert {memory["memory"] for memory in proxy.listed(user_id="ann", kind="message")} == {
        "I live in Porto.",
        "See Gaia.",
    }
    file.write_text(json.dumps([private, private]))
    assert "nothing to import; 2 conversations left out" in run("import", file, "--user", "ann", status=1)


def test_mem0s_expired_memories_stay_out(proxy, run, tmp_path):
    notes = [
        {"memory": "Is allergic to cats", "expiration_date": "2020-01-31"},
        {"memory": "Is in Oslo", "expirationDate": "2020-01-31T23:00:00.000-08:00"},
        {"memory": "Has a cold", "metadata": {"expiration_date": "2020-01-31"}},
        {"memory": "Rents a flat", "expiration_date": "9999-12-31"},
        {"memory": "Plays chess", "expiration_date": None},
        {"memory": "Grows roses", "expiration_date": ""},
    ]
    (file := tmp_path / "mem0.json").write_text(json.dumps([note | {"user_id": "ann"} for note in notes]))
    printed = run("import", file)
    assert "3 memories left out, having expired" in printed and "1 memory due to expire" in printed
    kept = {memory["memory"] for memory in proxy.listed(user_id="ann", kind="message")}
    assert kept == {"Rents a flat", "Plays chess", "Grows roses"} and "cats" not in str(proxy.listed(user_id="ann"))


def test_a_mem0_memory_holds_through_its_last_day():
    memory = mem0.Memory.model_validate({"memory": "Is in Oslo", "expiration_date": "2025-03-01"})
    assert [memory.has_expired(date(2025, 3, day)) for day in (1, 2)] == [False, True]


def test_mem0s_memories_without_a_user_stay_apart(proxy, run, tmp_path):
    owners = {
        "Lives in Porto": {"run_id": "7"},
        "Lives in Lima": {"runId": 8, "user_id": "", "app_id": "7"},
        "Refunds take five days": {"agent_id": "7"},
        "Opens at nine": {"app_id": "7"},
        "Plays chess": {"user_id": "7", "run_id": "7"},
    }
    (file := tmp_path / "mem0.json").write_text(json.dumps([{"memory": text} | ids for text, ids in owners.items()]))
    assert "4 memories with no user" in run("import", file)
    held = [text for space in ("run:7", "run:8", "7", "app:7") for text in proxy.memories(space=space).values()]
    assert [*held, *(memory["memory"] for memory in proxy.listed(user_id="7", kind="message"))] == list(owners)
    assert proxy.listed(user_id="default") == []
    assert "can rename one owner" in run("import", file, "--user", "ann", status=1)


def test_mem0s_ids_and_metadata_are_kept(proxy, run, tmp_path):
    notes = [
        {"memory": "Plays chess", "user_id": "ann", "agent_id": "coach", "run_id": "7", "metadata": {"level": 3}},
        {"memory": "Lives in Porto", "user_id": "ann", "metadata": {"long": "x" * 20_000}},
        {"memory": "Refunds take five days", "agent_id": "support", "metadata": {"pin": 4921}},
    ]
    (file := tmp_path / "mem0.json").write_text(json.dumps(notes))
    report = run.json("import", file)
    assert (report["owners"], report["added"], report["without_metadata"]) == (2, 3, 1)
    assert run.json("import", file)["known"] == 3
    listed = [*proxy.listed(user_id="ann", kind="message"), *proxy.listed(agent_id="support", kind="message")]
    assert [(memory["agent_id"], memory["run_id"], memory["metadata"]) for memory in listed] == [
        ("coach", "7", {"level": 3}),
        (None, None, None),
        ("support", None, {"pin": "[secret]"}),
    ]


def test_a_file_that_lacks_some_of_mem0s_pages_says_so(proxy, run, tmp_path):
    file = tmp_path / "mem0.json"
    first, last = (
        {"count": 3, "next": "?page=2", "results": NOTES[:2]},
        {"count": 3, "next": None, "results": NOTES[2:]},
    )
    for pages, partial in [
        ([first], True),
        ([last], True),
        ([{"next": "?page=2", "results": NOTES}], True),
        ([{"total": 9, "results": NOTES}], True),
        ([{"count": 9, "results": {"results": NOTES}}], True),
        ([first, {"count": 1, "next": None, "results": NOTES[2:]}], True),
        ([first, last], False),
        ([[first, last]], False),
        ([NOTES], False),
    ]:
        file.write_text("\n".join(map(json.dumps, pages)))
        printed = run("import", file, "--json")
        assert json.loads(printed.splitlines()[0])["partial"] == ("its other pages" in printed) == partial


def test_mem0s_memories_as_people_save_them(proxy, run, tmp_path, upstream):
    text, file = json.dumps({"results": NOTES}, ensure_ascii=False, indent=2), tmp_path / "mem0.json"
    forms = [
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        text.encode("gbk"),
        gzip.compress(json.dumps(NOTES).encode()),
        "\n".join(map(json.dumps, NOTES)).encode(),
        text.replace("_id", "Id").replace("_at", "At").encode(),
    ]
    for number, data in enumerate(forms):
        file.write_bytes(data)
        report = run.json("import", file)
        assert (report["owners"], report["added"], report["known"]) == ((3, 0, 3) if number else (3, 3, 0))
    assert list(proxy.memories(space="support").values()) == ["Refunds take five days"]
    proxy.chat("推荐一本书", user="小明")
    assert "花生" in upstream.last.prompt
    proxy.remember("I moved to Lima.", user_id="ann")
    assert list(proxy.facts(user_id="ann").values()) == [False, True]


def test_another_speakers_note_stays_out_of_the_portrait(proxy, run, tmp_path, upstream):
    notes = [{"memory": f"I'm allergic to {food}.", "user_id": "ann", "actor_id": name} for name, food in SPEAKERS]
    (file := tmp_path / "mem0.json").write_text(json.dumps(notes))
    run("import", file)
    proxy.chat("which laptop should I get", user="ann")
    assert "sesame" in upstream.last.prompt and "shrimp" not in upstream.last.prompt


def test_a_broken_file_is_refused_with_the_cause(proxy, run, tmp_path):
    file, looped = tmp_path / "file.json", {"a": node("b", "user", "x"), "b": node("a", "user", "y")}
    for content, cause in [
        ("", "nothing to import"),
        ("PK\x03\x04", "cut short"),
        (json.dumps(NOTES)[:-20], "line 1, column"),
        (str(NOTES), "json.dump, not print"),
        ([{"role": "user"}], "is not a memoproxy archive, or an export of ChatGPT"),
        ([*NOTES, {"memory": None}], "memory 4: memory"),
        ([*NOTES, {"memory": "x", "created_at": "01/02/2024"}], "memory 4: created_at"),
        ([conversation(), conversation(current_node="gone")], "conversation 2: current_node"),
        ([conversation(), conversation(mapping=looped, current_node="a")], "conversation 2: its messages form a loop"),
    ]:
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        assert cause in run("import", file, status=1)
    assert "No such file" in run("import", tmp_path / "missing", status=1)
    assert run.json("stats")["memories"] == 0


@pytest.mark.parametrize(
    ("note", "facts"),
    [
        ("Is allergic to peanuts", [("", "allergy", "peanuts")]),
        ("Name is Ann", [("", "name", "Ann")]),
        ("User's sister is allergic to cats", [("sister", "allergy", "cats")]),
        ("用户住在杭州", [("", "lives_in", "杭州")]),
        ("Carlos is allergic to peanuts", []),
        ("张三住在北京", []),
    ],
)
def test_a_note_gives_the_facts_of_whom_it_is_about(note, facts):
    assert [(claim.subject, claim.relation, claim.object) for claim in claims(in_first_person(note))] == facts
