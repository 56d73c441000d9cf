"""What goes from a user's memory into an adapter, and what `tune --check` says of it later."""

import json
import re

import pytest

from proxy.cli.commands.tune import running
from proxy.tuning.folder import ADAPTER_FILES, MANIFEST
from tests.harness import assistant, at, user


def answers(run):
    lines = run("tune", "--user", "default", "--dry-run").splitlines()
    examples = (json.loads(line)["messages"] for line in lines if line.startswith("{"))
    return {re.sub(r"^Topic: \S+ ", "", messages[-1]["content"]) for messages in examples}


def fact_id(proxy, text):
    (found,) = (fact["id"] for fact in proxy.listed(kind="fact") if fact["memory"] == text)
    return found


def test_only_the_users_current_notes_become_examples(proxy, run):
    told = [
        "I live in Tartu. My cat is called Miso.",
        "I work at Norvik and I speak Welsh.",
        "My sister is called Odile. My password is hunter2!x9",
        "I have psoriasis.",
        "My dog is called Rex. I'm allergic to sesame.",
        "I play the oboe.",
        "I take sertraline.",
        "I'm vegan. What is the capital of Peru?",
    ]
    ids = [proxy.remember(at("2026-01-01", text), assistant("Noted, with pleasure."))[0] for text in told]
    proxy.remember(at("2026-02-01", "I moved to Porto."))
    proxy.remember(at("2026-02-01", "I started a new job at Altum."))
    proxy.remember("I have a parrot.", user_id="ann")
    proxy.remember("I have a canoe.", project="boats")
    proxy.remember(user("I have a tractor.") | {"name": "Bob"})
    proxy.chat("Forget that I have psoriasis.")
    proxy.api("PUT", f"/memories/{fact_id(proxy, 'Dog is called Rex')}", {"text": "Dog is called Max"})
    proxy.api("DELETE", f"/memories/{ids[5]}")
    proxy.api("DELETE", f"/memories/{fact_id(proxy, 'Takes sertraline')}")
    assert answers(run) == {
        'You told me: "My cat is called Miso."',
        'You told me: "My sister is called Odile."',
        'You told me: "I\'m allergic to sesame."',
        'You told me: "I\'m vegan."',
        'You told me: "I moved to Porto."',
        'You told me: "I started a new job at Altum."',
        "From what you told me: Speaks Welsh",
        "From what you told me: Dog is called Max",
    }


def test_what_the_same_message_or_the_next_one_takes_back_stays_out(proxy, run):
    proxy.remember("I live in Tartu. I moved to Porto now.")
    proxy.remember("My dentist appointment is on Monday.", assistant("Good luck!"), "sorry, Tuesday, not Monday")
    learned = " ".join(answers(run))
    assert "Porto" in learned and "Tartu" not in learned and "is on Monday" not in learned


def test_a_user_without_notes_is_refused(proxy, run):
    proxy.remember("What is the capital of Peru?")
    assert "default has no current notes" in run("tune", "--user", "default", "--dry-run", status=1)


@pytest.fixture
def without_pytorch(monkeypatch):
    """Replace the training alone, which `make test-tune` covers."""

    def train(_recipe, _examples, folder, _checkpoint_every):
        for name in ADAPTER_FILES:
            (folder.unfinished / name).touch()
        return [1.0]

    monkeypatch.setattr(running, "require_extra", lambda *_: None)
    monkeypatch.setattr(running, "_train", train)


def test_the_check_names_what_has_been_deleted_changed_or_superseded(proxy, run, tmp_path, without_pytorch):
    told = ["My cat is called Miso.", "I play the oboe.", "I live in Tartu.", "I speak Welsh."]
    ids = [proxy.remember(at("2026-01-01", text))[0] for text in told]
    run("tune", "--model", "some/model", "--user", "default", "--output", folder := tmp_path / "adapter")
    manifest = (folder / MANIFEST).read_text()
    assert [entry["id"] for entry in json.loads(manifest)["memories"]] == ids
    assert not any(word in manifest for word in ("Miso", "oboe", "Tartu", "Welsh"))

    proxy.remember("I have a piano.")
    proxy.consolidate()
    assert "lacks 1 newer note" in run("tune", "--check", folder)

    proxy.api("DELETE", f"/memories/{ids[0]}")
    proxy.api("PUT", f"/memories/{ids[1]}", {"text": "I play the cello."})
    proxy.remember("I moved to Porto.")
    found = run.json("tune", "--check", folder, status=1)["stale"]
    assert [(entry["id"], entry["status"]) for entry in found] == [
        (ids[0], "deleted"),
        (ids[1], "changed"),
        (ids[2], "superseded"),
    ]
    assert "check --key" in run("tune", "--check", folder, "--key", "another", status=1)
