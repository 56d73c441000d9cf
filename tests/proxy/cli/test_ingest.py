"""`memoproxy ingest`."""

import gzip
import json
import os

import pytest

from proxy.cli import main
from proxy.cli.commands import ingest
from proxy.cli.readers.contents import MOST_TEXT_BYTES

CHINESE = "办公室每天上午九点开门，周末休息。"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


def write(folder, contents):
    for name, data in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())


def run(proxy, *arguments):
    return main(["ingest", *map(str, arguments), "--url", proxy.url, "--key", "key"])


def held(proxy, **owner):
    return {(each["name"], each["memory"]) for each in proxy.api("GET", "/memories", **owner)["results"]}


def lines(*records):
    return "\n".join(map(json.dumps, records))


def test_a_folder_of_every_format(proxy, folder, capsys):
    contents = {
        "a.md": "\ufeff---\r\ntitle: 1984\r\n---\r\n# Plot\r\nA clerk rebels.",
        "b.markdown": "```\n# code\n```\n## Leave\nThirty days.",
        "c.md": "---\nA rule, not front matter.\n---",
        "deep/手册.TXT": CHINESE.encode("gbk"),
        "e.txt.gz": gzip.compress("# Café".encode("utf-16")),
        "f.jsonl": lines(
            {"title": "Rex", "text": "A beagle."}, {"Content": "No title."}, {"标题": "猫", "正文": "豆豆"}
        ),
        "photo.png": b"\x89PNG",
        ".hidden.txt": "no",
        ".git/x.txt": "no",
    }
    write(folder, contents)
    assert run(proxy, folder, folder / "deep/../a.md", "--space", "team") == 0
    assert held(proxy, space="team") == {
        ("1984", "# Plot\nA clerk rebels."),
        ("Leave", contents["b.markdown"]),
        ("c.md", contents["c.md"]),
        ("手册.TXT", CHINESE),
        ("e.txt.gz", "# Café"),
        ("Rex", "A beagle."),
        ("f.jsonl", "No title."),
        ("猫", "豆豆"),
    }
    assert capsys.readouterr().out == "Ingested 8 documents from 6 files; passed over 1 of other formats; skipped 0.\n"


def test_utf_8_among_many_signs_is_not_taken_for_a_code_page(proxy, folder):
    text = "| `a` | **b** | (c) |\na → b\n| `a` | **b** | (c) |"
    write(folder, {"a.md": text + "\n"})
    run(proxy, folder)
    assert list(proxy.memories().values()) == [text]


def test_a_changed_file_replaces_its_passages(proxy, folder, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH_DOCUMENTS", 2)
    write(folder, {"a.jsonl": lines(*({"text": text} for text in "ABCDE")), "b.txt": "Old", "c.txt": "Going"})
    run(proxy, folder)
    before = proxy.memories()
    monkeypatch.chdir(folder)
    assert run(proxy, ".") == 0 and proxy.memories() == before
    write(folder, {"a.jsonl": lines(*({"text": text} for text in "AXCE")), "b.txt": "New", "c.txt": ""})
    assert run(proxy, ".") == 0
    assert sorted(proxy.memories().values()) == ["A", "C", "E", "New", "X"]
    assert [before[item] for item in proxy.memories() if item in before] == ["A", "C", "E"]


def test_what_is_bad_is_named_and_the_rest_is_ingested(proxy, folder, capsys):
    write(folder, {"binary.txt": "It was text once."})
    run(proxy, folder, "--user", "ann")
    bad = {
        "binary.txt": bytes(range(256)) * 4,
        "big.txt": b"a" * (MOST_TEXT_BYTES + 1),
        "bomb.txt.gz": gzip.compress(b"a" * (MOST_TEXT_BYTES + 1)),
        "cut.txt.gz": gzip.compress(b"words")[:-6],
        "array.jsonl": '[{"text": "a"}',
        "padded.txt": "Words. " * 20 + "\nMore.\0",
        "some.jsonl": '{"text": \n{"text": "Good."}\n{"title": "T"}',
        "report.odt": "PK",
    }
    write(folder, bad)
    os.mkfifo(folder / "pipe.txt")
    (folder / "loop.txt").symlink_to("loop.txt")
    assert run(proxy, folder, folder / "report.odt", folder / "absent", "--user", "ann") == 1
    assert list(proxy.memories(user_id="ann").values()) == ["It was text once.", "Good."]
    said = capsys.readouterr().err
    for problem in (
        "binary.txt is not text",
        "big.txt is over 16 MiB",
        "bomb.txt.gz is over 16 MiB",
        "cut.txt.gz: Compressed file ended",
        "array.jsonl, line 1: it is not JSON",
        "padded.txt is not text: line 2 has a NUL",
        "some.jsonl, line 1: it is not JSON",
        "some.jsonl, line 3: it has no text",
        "report.odt is not one of .txt",
        "pipe.txt is not a regular file",
        "loop.txt: Too many levels",
        "absent: No such file",
    ):
        assert problem in said


def test_it_says_why_it_cannot_begin(stopped, folder, capsys):
    proxy = stopped.start(memory={"default_user": ""})
    assert run(proxy, folder) == 1 and "found no file to ingest" in capsys.readouterr().err
    write(folder, {"a.txt": "Words."})
    assert run(proxy, folder) == 1 and "user_id: is required" in capsys.readouterr().err


@pytest.mark.embedded
def test_it_starts_a_proxy_if_none_runs(stopped, folder, upstream):
    write(folder, {"a.txt": "Words."})
    flags = ["--data-dir", str(stopped.data_dir), "--upstream", upstream.url, "--key", "key"]
    assert main(["ingest", str(folder), *flags]) == 0
    assert stopped.start().search("words") == ["Words."]
