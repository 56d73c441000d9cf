"""Records what went into an adapter, and finds what of that no longer holds."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from cache_policies.keys import digest
from proxy.tuning.notes import Note, UserMemory

Fate = Literal["deleted", "superseded", "changed"]


class Recipe(BaseModel):
    """Names the base model, and holds the settings that shape the adapter."""

    model: str
    epochs: int
    rank: int
    learning_rate: float
    batch_size: int
    seed: int


class Entry(BaseModel):
    """Names a memory that went in. It has a hash of the words that were trained on, and never the words."""

    id: str
    hash: str


class Manifest(BaseModel):
    """Says what an adapter was made from. Two runs with equal manifests do the same work."""

    version: Literal[1] = 1
    recipe: Recipe
    user: str | None
    memories: list[Entry]
    dialogues: int
    examples_hash: str


def entries_for(notes: Iterable[Note]) -> list[Entry]:
    return [Entry(id=note.id, hash=digest(note.text)) for note in notes]


def stale(entries: Iterable[Entry], now: UserMemory) -> dict[str, Fate]:
    """Return what has become of each memory whose words went in, and would not go in now."""
    fates: dict[str, Fate] = {}
    for entry in entries:
        if not (memory := now.memories.get(entry.id)):
            fates[entry.id] = "deleted"
        elif digest(now.holding_text(memory)) != entry.hash:
            fates[entry.id] = "changed" if memory.current else "superseded"
    return fates
