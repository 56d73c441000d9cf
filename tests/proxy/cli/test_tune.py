"""How `memoproxy tune` reads dialogues, and what it refuses before it loads a model."""

import gzip
import json
import sys
from pathlib import Path

import pytest

from proxy.cli import main
from tests.harness import assistant, user

ROOT = Path(__file__).parents[3]
DIALOGUES = [
    {"messages": [user("I’m sad."), assistant("Oh, I’m sorry. Café?")]},
    {"messages": [user("Hi"), assistant("What?") | {"weight": 0}, user("Hello"), assistant("Hello!")]},
]
LINES = [json.dumps(dialogue, ensure_ascii=False) for dialogue in DIALOGUES]
CLEAN = "\n".join(LINES) + "\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "chats.jsonl"


def tune(*words):
    return main(["tune", *map(str, words)])


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        f"```jsonl\n{CLEAN}```\n".encode(),
        json.dumps(DIALOGUES, indent=2).encode(),
        "\n".join(json.dumps(dialogue, indent=2) for dialogue in DIALOGUES).encode(),
        CLEAN.replace('"Hello!"', '[{"type": "text", "text": "Hello!"}]').replace('"user"', '"User"').encode(),
    ],
    ids=["clean", "windows", "utf-16", "gzip", "fenced", "array", "indented", "parts"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(file, capsys, saved):
    file.write_bytes(saved)
    assert tune("--dialogues", file, "--dry-run") == 0
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == DIALOGUES


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (LINES[0][:-1], "it is not JSON"),
        ({"prompt": "a", "completion": "b"}, "it should be like"),
        ([user("a"), assistant("b")], "it should be like"),
        ({"messages": ["a"]}, "message 1 should be an object"),
        ({"messages": [user("a"), {"role": "bot", "content": "b"}]}, "message 2 should have the role"),
        ({"messages": [user("a"), assistant(" ")]}, "message 2 should have text"),
        ({"messages": [user([{"type": "image_url"}]), assistant("b")]}, "message 1 has a part that is not text"),
        ({"messages": [user("a"), assistant(None) | {"tool_calls": [{}]}]}, "message 2 is a tool's call"),
        ({"messages": [user("a"), assistant("b") | {"weight": 2}]}, "message 2 should have the weight"),
        ({"messages": [assistant("b"), user("a")]}, "it has nothing to learn"),
    ],
)
def test_a_bad_line_refuses_the_file_before_any_model_is_loaded(file, tmp_path, capsys, bad, cause):
    file.write_text(f"{CLEAN}\n{bad if isinstance(bad, str) else json.dumps(bad)}\n{CLEAN}", "utf-8")
    assert tune("--model", "some/model", "--dialogues", file, "--output", tmp_path / "adapter") == 1
    assert f"{file}, line 4: {cause}" in capsys.readouterr().err
    assert not (tmp_path / "adapter").exists()


def test_a_missing_extra_gives_the_install_command_before_the_proxy_is_asked(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert tune("--model", "m", "--user", "ann", "--output", tmp_path / "adapter", "--data-dir", tmp_path) == 1
    assert "pip install 'memoproxy[tune]'" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["", "--model m --output out", "--user ann --model m", "--check out --model m"])
def test_an_incomplete_or_mixed_command_line_is_a_usage_error(words):
    with pytest.raises(SystemExit, match="2"):
        tune(*words.split())


def test_a_folder_without_a_manifest_cannot_be_checked(tmp_path, capsys):
    assert tune("--check", tmp_path) == 1
    assert "has no memoproxy_manifest.json" in capsys.readouterr().err


def test_the_companions_dialogues_can_be_read(capsys):
    assert tune("--dialogues", ROOT / "examples/companion_dialogues.jsonl", "--dry-run") == 0
    assert len(capsys.readouterr().out.splitlines()) == 30
