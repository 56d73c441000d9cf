"""Offers the memory as a library of a few calls, for a program that talks to its model itself."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack
from uuid import uuid4

from cache_policies.ports import Clock, Embedder
from cache_policies.text.language import storable
from graph_layer.editing.editor import Change, Editor
from graph_layer.editing.eraser import Effects
from graph_layer.evolution.upkeep import Upkeep
from graph_layer.model import (
    KINDS,
    LONGEST_LABEL,
    SPEAKERS,
    Compartment,
    Dialogue,
    Memory,
    MemoryKind,
    Message,
    Owner,
    Tags,
)
from graph_layer.recall.reader import MemoryReader, RecallRequest, read_memory_state
from graph_layer.recording.importer import Importer
from graph_layer.recording.metadata import stored_metadata
from graph_layer.recording.texts import remembered, remembered_in_turn
from graph_layer.retrieval.filters import read_filters
from graph_layer.retrieval.found import Found
from graph_layer.retrieval.query import Query
from graph_layer.retrieval.selection import Selection, select

# This is the start of the year 3000. A larger number is in milliseconds, and no date could be made of it.
LAST_SECOND = 32_503_680_000


class Limits(TypedDict, total=False):
    """Narrows a search or a listing, as the fields of the same names do in `POST /api/search`."""

    project: str | None
    agent_id: str | None
    run_id: str | None
    filters: Mapping[str, Any] | None


@dataclass(frozen=True)
class LongTermMemory:
    """Keeps each user's memories apart from every other's. `proxy.library.open_memory` makes one."""

    _tenant: str
    _importer: Importer
    _reader: MemoryReader
    _editor: Editor
    _upkeep: Upkeep
    _clear: Callable[[Owner], Effects]
    _embedder: Embedder
    _clock: Clock

    def remember(
        self,
        user: str,
        messages: Iterable[Message | Mapping[str, Any]],
        conversation: str | None = None,
        *,
        project: str | None = None,
        agent_id: str | None = None,
        run_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> list[str]:
        """Store the user's and the assistant's messages, with their secrets masked, and return their ids."""
        owner = self._owner(user).within(Compartment(_label(project), _label(agent_id)))
        try:
            tags = Tags(run_id=_label(run_id), metadata_json=stored_metadata(metadata))
        except ValueError as error:
            raise ValueError(f"metadata: {error}") from error
        spoken = [message for message in map(_message, messages) if message.role in SPEAKERS]
        texts = remembered_in_turn(storable(message.text) for message in spoken)
        kept = [replace(message, text=text, tags=tags) for message, text in zip(spoken, texts, strict=True) if text]
        ids = self._importer.add_messages(owner, conversation or uuid4().hex, kept)
        self._upkeep.trim(owner)
        return ids

    def recall(
        self,
        user: str,
        question: str,
        max_tokens: int = 1_000,
        *,
        project: str | None = None,
        agent_id: str | None = None,
    ) -> str:
        """Return the block to put before the question in a prompt. It may be empty. Its matches count as used."""
        owner, question = self._owner(user).within(Compartment(_label(project), _label(agent_id))), storable(question)
        dialogue = Dialogue(owner, None, (Message("user", question),), question_position=0)
        memory_state, vector = read_memory_state(self._upkeep.store, dialogue, {}, []), self._embedder.embed(question)
        recall = self._reader.recall(dialogue, memory_state, vector, RecallRequest(max_tokens, "auto"))
        for compartment in dialogue.compartments:
            self._upkeep.graphs.strengthen(compartment.id, recall.basis.asked_for, self._clock())
        return recall.block.text if recall.block else ""

    def search(self, user: str, question: str, top_k: int = 10, **limits: Unpack[Limits]) -> list[Found]:
        """Return the best matches first, however weak they are. A search changes nothing."""
        question, selection = storable(question), self._selection(user, limits)
        query = Query(question, self._embedder.embed(question), self._clock(), depth=top_k, admits=selection.admits)
        return self._reader.search(selection.owners, query, "auto", (), explain=False)[0][:top_k]

    def memories(self, user: str, kind: MemoryKind | None = None, **limits: Unpack[Limits]) -> list[Memory]:
        """Return the user's memories, oldest first, including those that no longer hold."""
        if kind not in (None, *KINDS):
            raise ValueError(f"kind: should be one of {', '.join(KINDS)}")
        selection = self._selection(user, limits)
        found = (
            memory
            for owner in selection.owners
            for memory, _ in self._upkeep.store.usage(owner)
            if kind in (None, memory.kind) and (not selection.admits or selection.admits(owner, memory))
        )
        return sorted(found, key=lambda memory: (memory.created_at, memory.order))

    def facts(self, user: str, **limits: Unpack[Limits]) -> list[Memory]:
        """Return the user's facts, oldest first, including those that no longer hold."""
        return self.memories(user, "fact", **limits)

    def update(self, user: str, memory: Memory | str, text: str) -> Memory:
        """Give one of the user's memories a new text, mark what that outdates, and return the memory as it now is."""
        if not (text := remembered(storable(text))):
            raise ValueError("text: is empty")
        if not (found := self._find(user, memory)):
            raise KeyError("the user has no such memory")
        owner, stored = found
        effects = self._editor.edit(owner, [stored], Change(text))
        self._upkeep.trim(owner)
        return effects.after.get(stored.id, stored)

    def delete(self, user: str, memory: Memory | str) -> int:
        """Remove one of the user's memories and all that came from it, and return how many memories went."""
        found = self._find(user, memory)
        return len(self._editor.delete(*found).having("deleted")) if found else 0

    def delete_user(self, user: str) -> int:
        """Remove all that the user has, in every project, and return how many memories went."""
        return len(self._clear(self._owner(user)).having("deleted"))

    def _find(self, user: str, memory: Memory | str) -> tuple[Owner, Memory] | None:
        """Return a memory with its compartment, if it is the user's. The editor follows any id that it is given."""
        store, ids = self._editor.store, [storable(memory) if isinstance(memory, str) else memory.id]
        holders = store.holding(self._owner(user), ids)
        return next(((owner, held) for owner in holders for held in store.get(owner.id, ids).values()), None)

    def _selection(self, user: str, limits: Limits) -> Selection:
        if unknown := sorted(limits.keys() - Limits.__optional_keys__):
            raise TypeError(f"{unknown[0]}: unknown argument")
        try:
            wanted = read_filters(limits.get("filters"), agent_id=limits.get("agent_id"), run_id=limits.get("run_id"))
        except ValueError as error:
            raise ValueError(f"filters: {error}") from error
        return select(self._editor.store, [self._owner(user)], Compartment(_label(limits.get("project"))), wanted)

    def _owner(self, user: str) -> Owner:
        if not user:
            raise ValueError("user: is empty")
        return Owner(self._tenant, storable(user))


def _label(name: str | None) -> str | None:
    if name and len(name) > LONGEST_LABEL:
        raise ValueError(f"a project, agent or run should have at most {LONGEST_LABEL} characters")
    return storable(name) if name else None


def _message(given: Message | Mapping[str, Any]) -> Message:
    """Read a message in the shape of OpenAI's chat API, whose content is text, a list of parts or `None`."""
    if isinstance(given, Message):
        return replace(given, created_at=_seconds(given.created_at))
    if not isinstance(given, Mapping) or "role" not in given or given.keys().isdisjoint(("content", "tool_calls")):
        raise ValueError("messages: each should be a Message, or a dict with a role and a content")
    content = given.get("content") or ""
    if not isinstance(content, str):
        content = "\n".join(part["text"] for part in content if part.get("text"))
    return Message(given["role"], content, given.get("name"), _seconds(given.get("created_at")))


def _seconds(moment: object) -> float | None:
    if moment is None or (isinstance(moment, int | float) and 0 <= moment < LAST_SECOND):
        return moment
    raise ValueError(f"messages: created_at should be seconds since the epoch, not {moment!r}")
