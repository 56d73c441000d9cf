"""The memories to recall from, and their questions, each in one of five folds."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from bench.harness import Client, rows

CHATS = ("locomo", "realtalk", "beam", "everyday", "memorybank_en", "memorybank_zh")
DOCUMENTS = ("hotpotqa", "2wiki", "musique")
OWN = Path(__file__).parent / "memories"
FOLDS = 5
WEEK = 7 * 86_400


@dataclass(frozen=True)
class Question:
    text: str
    evidence: frozenset[str]
    """Ids of the set's own turns or passages. Empty if nothing should be recalled."""
    fold: int
    now: float = field(default_factory=time.time)
    latest: frozenset[str] = frozenset()
    """The turns with the newer fact, where one has changed."""


@dataclass
class Corpus:
    """One owner's memory: a conversation, or passages."""

    set_name: str
    owner: str
    sessions: list[Any]
    passages: list[Any]
    questions: list[Question]
    sources: dict[str, set[str]] = field(default_factory=dict)
    """The turns or passages that each of the proxy's ids stands for. A message said twice is one memory."""

    def load(self, client: Client) -> None:
        """What the proxy holds already is not stored again."""
        ids = client.load({"id": self.owner, "sessions": self.sessions})
        for start in range(0, len(self.passages), 200):
            batch = self.passages[start : start + 200]
            body = {
                "user_id": self.owner,
                "documents": [{"title": each["title"], "text": each["text"]} for each in batch],
            }
            results = client.send("POST", "/api/documents", body).body["results"]
            ids |= {each["id"]: result["id"] for each, result in zip(batch, results, strict=True)}
        client.send("POST", "/api/consolidate", {"user_id": self.owner})
        for own, given in ids.items():
            self.sources.setdefault(given, set()).add(own)


def corpora(data: Path, sets: tuple[str, ...] = CHATS + DOCUMENTS) -> Iterator[Corpus]:
    """Chats are folded by conversation, and documents by question."""
    for name in sets:
        if name in DOCUMENTS:
            listed = enumerate(rows(data / name, "questions"))
            questions = [Question(each["question"], frozenset(each["gold"]), at % FOLDS) for at, each in listed]
            yield Corpus(name, name, [], rows(data / name, "corpus"), questions)
            continue
        for at, chat in enumerate(rows(OWN, name) if name == "everyday" else rows(data / name, "conversations")):
            yield Corpus(name, f"{name}/{chat['id']}", chat["sessions"], [], list(_questions(name, chat, at % FOLDS)))


def prompts(data: Path) -> list[str]:
    return [each["text"] for each in rows(data / "prompts", "prompts")]


def _questions(name: str, chat: Any, fold: int) -> Iterator[Question]:
    labelled = [
        each["evidence"] for each in rows(OWN, "memorybank_evidence") if (each["set"], each["id"]) == (name, chat["id"])
    ]
    for at, each in enumerate(chat["questions"]):
        evidence = frozenset(labelled[0][at] if labelled else each["evidence"])
        if name == "everyday":
            last = datetime.fromisoformat(chat["sessions"][-1]["date"] + "Z").timestamp()
            yield Question(each["question"], evidence, fold, last + WEEK)
        elif evidence and each["category"] != "adversarial":
            yield Question(each["question"], evidence, fold, latest=frozenset(each.get("evidence_latest", ())))
