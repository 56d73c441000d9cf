"""These tests import the exports of Claude and of OpenMemory."""

import gzip
import json
import zipfile
from collections import Counter

import pytest

from proxy.cli.commands.import_ import reading, unpacking
from proxy.errors import StartupError

ROOT = "00000000-0000-4000-8000-000000000000"


def text(words):
    return {"type": "text", "text": words}


def message(key, parent, sender, minute, *blocks, **more):
    fields = {"uuid": key, "parent_message_uuid": parent, "sender": sender, "text": "Flattened", "content": blocks}
    return fields | {"created_at": f"2025-01-01T13:{minute:02}:00.000000+01:00"} | more


def chat(*messages, account="a1"):
    return {"uuid": f"of-{account}", "account": {"uuid": account}, "chat_messages": messages}


def says(words, account="a1"):
    return chat(message("m", ROOT, "human", 0, text(words)), account=account)


WORK = [
    {"type": "thinking", "thinking": "Let me think."},
    {"type": "tool_use", "name": "web_search", "input": {"query": "walks"}},
    {"type": "tool_result", "content": [text("I live in Oslo.")]},
]
PASTED = [{"file_name": "", "extracted_content": "I am allergic to cats."}]
BRANCHED = chat(
    message("edited", ROOT, "human", 2, text("I live in Porto."), attachments=PASTED),
    message("retried", "edited", "assistant", 4, *WORK, text("See Gaia.")),
    message("first", ROOT, "human", 0, text("I live in Lima.")),
    message("reply", "edited", "assistant", 3, text("See Braga.")),
    message("stopped", "retried", "assistant", 5, *WORK),
)
CLAUDE = {
    "conversations.json": [BRANCHED, chat()],
    "memories.json": [
        {
            "account_uuid": "a1",
            "conversations_memory": "**Personal context**\n\nThe user is allergic to sesame.\n\n*Now*\n- Plays chess",
            "project_memories": {"p1": "**Purpose**\n\nThe shop is deployed with Helm.", "gone": "It has no name."},
        }
    ],
    "projects.json": [{"uuid": "p1", "name": "shop", "prompt_template": "Be brief.", "docs": []}],
    "users.json": [{"uuid": "a1", "full_name": "Ann", "email_address": "ann@example.com"}],
}


def row(content, state="active", **more):
    times = {"created_at": "2025-01-01T12:00:00+00:00", "updated_at": "2025-02-01T12:00:00"}
    return {"content": content, "state": state, "metadata": {}} | times | more


def backup(*rows, user="ann"):
    return {
        "user": {"id": f"id-{user}", "user_id": user},
        "apps": [{"id": "1", "name": "cursor", "is_active": False}],
        "categories": [{"id": "1", "name": "health"}],
        "memories": [{"user_id": f"id-{user}", "app_id": "1", "category_ids": ["1"]} | fields for fields in rows],
        "access_controls": [],
        "export_meta": {"version": "1"},
    }


ROWS = [
    row("Is allergic to sesame", metadata={"level": 3}),
    row("Takes sertraline", "deleted"),
    row("Lives in Oslo", "archived"),
    row("Has a cold", "paused"),
]
LINES = gzip.compress("\n".join(json.dumps(one | {"app": "cursor", "categories": ["health"]}) for one in ROWS).encode())


def save(path, files):
    """Write the files into a zip, or into a folder if the path does not end in .zip."""
    contents = {name: data if isinstance(data, bytes) else json.dumps(data).encode() for name, data in files.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in contents.items():
                archive.writestr(name, data)
        return path
    for name, data in contents.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


def read(path):
    """Return the texts that an import would send for each user, and its counts."""
    counts, texts = Counter(), {}
    for record in map(json.loads, reading._as_archive(path, None, counts).splitlines()):
        if record["type"] == "owner":
            held = texts.setdefault(record.get("name"), [])
        elif record["type"] == "conversation":
            held += [said["text"] for said in record["messages"]]
    return texts, +counts


def test_claudes_export_gives_what_was_said_and_remembered(proxy, run, tmp_path, upstream):
    report = run.json("import", file := save(tmp_path / "data.zip", CLAUDE), "--user", "ann")
    names = ("owners", "added", "other_branches", "attachments", "empty", "without_project")
    assert [report[name] for name in names] == [1, 5, 2, 1, 1, 1]
    said = {memory["memory"]: memory for memory in proxy.listed(user_id="ann", kind="message")}
    assert {words: memory["project"] for words, memory in said.items()} == {
        "I live in Porto.": None,
        "See Gaia.": None,
        "The user is allergic to sesame.": None,
        "Plays chess": None,
        "The shop is deployed with Helm.": "shop",
    }
    assert said["I live in Porto."]["created_at"] == "2025-01-01T12:02:00Z"
    proxy.chat("What am I allergic to?", user="ann")
    assert "sesame" in upstream.last.prompt and "cats" not in upstream.last.prompt

    assert run.json("import", save(tmp_path / "data", CLAUDE), "--user", "ann")["known"] == 5
    run("memory", "forget", said["I live in Porto."]["id"])
    assert run.json("import", file, "--user", "ann")["added"] == 0


def test_claudes_notes_about_others_give_no_facts_about_the_user(proxy, run, tmp_path):
    files = {
        "/profile.md": "---\nname: profile\n---\n\n- [stated] Lives in Porto\n- [inferred] Is allergic to cats",
        "/people/sister.md": "## Health\n- [stated] Is allergic to peanuts\n- [stated] allergic to shrimp",
        "/people/张三.md": "- [stated] 对花生过敏\n- [stated] 住在北京",
        "/projects/gone/areas/shop.md": "- [stated] Works at Acme",
    }
    listed = [{"path": path, "content": body, "updated_at": "2025-03-01T12:00:00Z"} for path, body in files.items()]
    memories = {"account_uuid": "a1", "conversations_memory": "Lives in Oslo", "memory_files": listed}
    report = run.json("import", save(tmp_path / "memories-000.zip", {"memories/a1.json": memories}), "--user", "ann")
    assert (report["added"], report["outdated_summary"], report["without_project"]) == (6, 1, 1)
    assert ["Porto" in fact for fact in proxy.facts(user_id="ann")] == [True]
    assert "people/sister: Is allergic to peanuts" in proxy.memories(user_id="ann").values()


def test_an_older_claude_export_has_no_links_or_blocks(tmp_path):
    reply = '<antThinking>Hm.</antThinking>Here.<antArtifact title="a">x = 1</antArtifact>'
    notice = "\n```\nThis block is not supported on your current device yet.\n```\n"
    turns = chat({"sender": "human", "text": "Write it."}, {"sender": "assistant", "text": reply + notice})
    assert read(save(tmp_path, {"conversations.json": [turns]}))[0] == {None: ["Write it.", "Here."]}


def test_claudes_memory_loses_its_headings_and_marks_but_no_sentence(tmp_path):
    markdown = "**Work context**\r\n---\r\n-\xa0[stated]\xa0Plays chess\r\n**Never use emoji.**"
    texts, _ = read(save(tmp_path, {"memories.json": [{"conversations_memory": markdown}]}))
    assert texts == {None: ["Plays chess", "**Never use emoji.**"]}


def test_a_folder_gives_claudes_parts_and_no_other_export(tmp_path):
    save(tmp_path / "conversations-000.zip", {"conversations.json": [says("One")]})
    save(tmp_path / "conversations-001.zip", {"conversations.json": [says("Two")]})
    save(tmp_path / "conversations-001", {"conversations.json": [says("Two")]})
    save(
        tmp_path / "memories-000", {"memories/a1.json": {"conversations_memory": "Three"}, "memories/._a1.json": b"\0"}
    )
    save(tmp_path / "bo", {"conversations.json": [says("Another's", "b2")]})
    save(tmp_path / "bo.zip", {"conversations.json": [says("Another's", "b2")]})
    assert read(tmp_path)[0] == {None: ["One", "Two", "Three"]}


def test_a_teams_accounts_stay_apart(tmp_path):
    memories = [{"account_uuid": "b2", "conversations_memory": "Three"}]
    team = {"conversations.json": [says("One"), says("Two", "b2")], "memories.json": memories}
    assert read(save(tmp_path / "team.zip", team)) == ({"a1": ["One"], "b2": ["Two", "Three"]}, {"accounts": 2})
    users = [{"uuid": key, "full_name": key} for key in ("a1", "b2")]
    assert read(save(tmp_path / "one.zip", {"memories.json": memories, "users.json": users}))[0] == {"b2": ["Three"]}


def test_chatgpts_other_files_are_passed_over(tmp_path):
    said = {"message": {"author": {"role": "user"}, "content": {"parts": ["One"]}}}
    files = {"conversations.json": [{"mapping": {"a": said}}], "projects.json": [{"id": "p1"}]}
    assert read(save(tmp_path, files))[0] == {None: ["One"]}


def test_openmemorys_export_gives_the_active_memories(proxy, run, tmp_path, upstream):
    files = {"memories.json": backup(*ROWS), "memories.jsonl.gz": LINES}
    report = run.json("import", save(tmp_path / "memories_export_ann.zip", files))
    assert [report[name] for name in ("owners", "added", "deleted_in_openmemory", "inactive")] == [1, 1, 1, 2]
    [memory] = proxy.listed(user_id="ann", kind="message")
    assert (memory["created_at"], memory["agent_id"]) == ("2025-02-01T12:00:00Z", None)
    assert memory["metadata"] == {"app": "cursor", "categories": ["health"], "level": 3}
    proxy.chat("What am I allergic to?", user="ann")
    assert "sesame" in upstream.last.prompt

    folder = save(tmp_path / "export", files)
    assert "does not say whose memories" in run("import", folder / "memories.jsonl.gz", status=1)
    for path in (folder, folder / "memories.jsonl.gz"):
        assert run.json("import", path, "--user", "ann")["known"] == 1


def test_openmemorys_users_stay_apart(tmp_path):
    both = [backup(row("One")), backup(row("Two"), user="bo") | {"access_controls": [{"effect": "deny"}]}]
    assert read(save(tmp_path, {"memories.json": both})) == ({"ann": ["One"], "bo": ["Two"]}, {"access_rules": 1})


@pytest.mark.parametrize(("numbers", "partial"), [([1], True), ([1, 1], True), ([1, 2], False)])
def test_openmemorys_listing_says_when_it_lacks_pages(tmp_path, numbers, partial):
    item = {"content": "One", "state": "active", "created_at": 1735732800, "app_name": "cursor", "metadata_": None}
    pages = [{"items": [item], "total": 1, "page": number, "size": 1, "pages": 2} for number in numbers]
    texts, counts = read(save(tmp_path, {"memories.json": pages}))
    assert (texts, bool(counts["partial"])) == ({None: ["One"] * len(numbers)}, partial)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([says("One"), chat(message("a", ROOT, "human", 0, created_at="01/02/2024"))], "2: chat_messages.0.created_at"),
        ([chat(message("a", "b", "human", 0), message("b", "a", "human", 1))], "its messages form a loop"),
        ([chat(message("a", ROOT, "human", 0), message("a", ROOT, "human", 1))], "a uuid of its own"),
        ([says("One"), says("Two", "b2"), says("Three", None)], "names none of them"),
        ([chat()], "nothing to import; 1 conversation left out"),
        ({"data_files": []}, "only the manifest"),
        (backup(row("One"), row("Two", "hidden")), "memory 2: state"),
        (backup({"content": "One"}), "memory 1: state"),
        (backup(row("One", user_id="id-bo")), "does not belong to the file's user, ann"),
        (backup(row("One", "deleted")), "nothing to import; 1 memory left out, having been deleted"),
    ],
)
def test_a_broken_export_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(StartupError, match=cause):
        read(save(tmp_path / "export.zip", {"memories.json": content}))


@pytest.mark.parametrize("name", ["export.zip", "export"])
def test_an_export_that_is_too_large_or_has_no_known_file_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(unpacking, "MOST_BYTES", 2**20)
    with pytest.raises(StartupError, match=r"has no conversations\.json or memories\.json"):
        read(save(tmp_path / name, {"notes.json": []}))
    with pytest.raises(StartupError, match="is over 1 MiB"):
        read(save(tmp_path / name, {"conversations.json": b"x" * 600_000, "memories.json": b"x" * 600_000}))
