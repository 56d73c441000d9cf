"""Recalls memories for a prompt, and judges whether an earlier recall still holds."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import islice

from cache_policies.material import split
from cache_policies.ports import Vector, VectorIndex
from graph_layer.blocks import compose, estimate_tokens, from_space, places
from graph_layer.graph import MemoryGraph
from graph_layer.graphs import Graphs
from graph_layer.model import Basis, Block, Dialogue, Memory
from graph_layer.retrieval import rank
from graph_layer.retrieval.query import Query
from graph_layer.store import MemoryStore

RELEVANT = 0.45
MOST_RECALLED = 50
# All of a conversation's blocks together take at most this many budgets.
BUDGETS_PER_CONVERSATION = 5
# How much more relevant a memory must be once those are nearly spent.
DEARER = 0.3


@dataclass(frozen=True)
class Replay:
    """What is known of a dialogue before anything is embedded."""

    versions: dict[str, int] = field(default_factory=dict)
    """By owner id."""
    blocks: dict[int, Block] = field(default_factory=dict)
    """The blocks that earlier turns were sent with, by message."""
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recall:
    basis: Basis = field(default_factory=Basis)
    block: Block | None = None


class MemoryReader:
    def __init__(self, store: MemoryStore, graphs: Graphs, index: VectorIndex) -> None:
        self._store = store
        self._graphs = graphs
        self._index = index

    def replay(self, dialogue: Dialogue, with_blocks: bool) -> Replay:
        versions = {each.id: self._store.version(each.id) for each in dialogue.owners}
        keys = places(dialogue) if with_blocks else {}
        stored = self._store.blocks(dialogue.owner.id, keys.values()) if keys else {}
        return Replay(versions, {at: stored[key] for at, key in keys.items() if key in stored}, tuple(stored))

    def recall(
        self,
        dialogue: Dialogue,
        replay: Replay,
        vector: Vector,
        budget: int,
        strategy: str,
        withheld: Collection[str] = (),
    ) -> Recall:
        """A block of the memories that bear on the new message, and are new to the conversation."""
        assert dialogue.asked is not None and replay.versions
        question = split(dialogue.messages[dialogue.asked].text).question
        shown = {*withheld, *(item for block in replay.blocks.values() for item in block.memories)}
        transcript = "\0".join(message.text for message in dialogue.messages)
        allowance = BUDGETS_PER_CONVERSATION * budget
        spent = sum(estimate_tokens(block.text) for block in replay.blocks.values())
        if spent >= allowance:
            return Recall(Basis(replay.versions))
        floor = RELEVANT + DEARER * spent / allowance
        with self._graphs.open(dialogue.owner.id) as graph:
            portrait, scored = self._select(graph, dialogue.owner.id, question, vector, strategy, floor)
        for space in dialogue.spaces:
            with self._graphs.open(space.id) as graph:
                _, found = self._select(graph, space.id, question, vector, strategy, floor)
            scored |= {from_space(memory): score for memory, score in found.items()}
        ranked = sorted(scored, key=scored.__getitem__, reverse=True)

        def unseen(memory: Memory) -> bool:
            return memory.id not in shown and memory.text not in transcript

        room = min(budget, (allowance - spent) // 2)
        block = compose(question, filter(unseen, portrait), islice(filter(unseen, ranked), MOST_RECALLED), room)
        return Recall(Basis(replay.versions, block.memories if block else ()), block)

    def still_holds(self, stored: str, question: str, vector: Vector | None) -> str | None:
        """The basis at today's versions, or `None` if the answer should be made again.

        It holds while its memories are current, and no later statement is in the portrait or would be recalled.
        """
        basis = Basis.load(stored)
        versions = {owner: self._store.version(owner) for owner in basis.versions}
        if versions == basis.versions:
            return stored
        if vector is None:
            return None
        missing = set(basis.memories)
        for owner, seen in basis.versions.items():
            with self._graphs.open(owner) as graph:
                # A reply is retired whenever its question is answered again. If that counted here, two
                # answers that had recalled each other would retire each other for ever.
                held = filter(None, map(graph.memories.get, basis.memories))
                missing -= {each.id for each in held if each.current or each.role == "assistant"}
                if versions[owner] == seen:
                    continue
                portrait, ranked = self._select(graph, owner, question, vector, "auto", RELEVANT)
            if any(each.stated > seen and each.id not in basis.own for each in (*portrait, *ranked)):
                return None
            # A statement that is still waiting for its vector cannot be judged.
            if self._store.awaits_vectors(owner, seen, basis.own):
                return None
        return None if missing else replace(basis, versions=versions).dump()

    def search(
        self, owner: str, text: str, vector: Vector, strategy: str, admits: Callable[[Memory], bool]
    ) -> list[tuple[Memory, float]]:
        """Best first, however weak. It changes nothing."""
        with self._graphs.open(owner) as graph:
            scores = rank(Query(owner, text, vector, self._index, admits), graph, strategy)
            return [(graph.memories[item], score) for item, score in scores.items()]

    def _select(
        self, graph: MemoryGraph, owner: str, question: str, vector: Vector, strategy: str, floor: float
    ) -> tuple[list[Memory], dict[Memory, float]]:
        """The portrait, latest first, and the relevant memories with their scores, best first."""
        asked = question.strip()

        def admits(memory: Memory) -> bool:
            # An earlier answer to this very question would only be copied.
            answered = (graph.memories.get(item) for item in graph.answered(memory.id))
            return memory.current and all(each is None or each.text != asked for each in (memory, *answered))

        if not graph.memories:
            return [], {}
        scores = rank(Query(owner, question, vector, self._index, admits), graph, strategy)
        portrait = sorted(filter(admits, graph.standing.values()), key=lambda each: each.stated, reverse=True)
        return portrait, {graph.memories[item]: score for item, score in scores.items() if score >= floor}
