"""Recalls memories for a prompt, and judges whether an earlier recall still holds."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import islice

from cache_policies.material import split
from cache_policies.ports import Vector, VectorIndex
from graph_layer.blocks import compose, estimate_tokens, places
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

    version: int | None = None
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
        version, keys = self._store.version(dialogue.owner.id), places(dialogue) if with_blocks else {}
        stored = self._store.blocks(dialogue.owner.id, keys.values()) if keys else {}
        return Replay(version, {at: stored[key] for at, key in keys.items() if key in stored}, tuple(stored))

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
        assert dialogue.asked is not None and replay.version is not None
        owner, question = dialogue.owner.id, split(dialogue.messages[dialogue.asked].text).question
        shown = {*withheld, *(item for block in replay.blocks.values() for item in block.memories)}
        transcript = "\0".join(message.text for message in dialogue.messages)
        allowance = BUDGETS_PER_CONVERSATION * budget
        spent = sum(estimate_tokens(block.text) for block in replay.blocks.values())
        if spent >= allowance:
            return Recall(Basis({owner: replay.version}))
        with self._graphs.open(owner) as graph:
            floor = RELEVANT + DEARER * spent / allowance
            portrait, ranked = self._select(graph, owner, question, vector, strategy, floor)

        def unseen(memory: Memory) -> bool:
            return memory.id not in shown and memory.text not in transcript

        room = min(budget, (allowance - spent) // 2)
        block = compose(question, filter(unseen, portrait), islice(filter(unseen, ranked), MOST_RECALLED), room)
        return Recall(Basis({owner: replay.version}, block.memories if block else ()), block)

    def still_holds(self, stored: str, question: str, vector: Vector | None) -> str | None:
        """The basis at today's versions, or `None` if the answer should be made again.

        It holds while its memories are current, and no later statement is in the portrait or would be recalled.
        """
        basis = Basis.load(stored)
        versions = {owner: self._store.version(owner) for owner in basis.versions}
        if versions == basis.versions:
            return stored
        for owner, seen in basis.versions.items():
            with self._graphs.open(owner) as graph:
                for item in basis.memories:
                    # A reply is retired whenever its question is answered again. If that counted here, two
                    # answers that had recalled each other would retire each other for ever.
                    memory = graph.memories.get(item)
                    if memory is None or not (memory.current or memory.role == "assistant"):
                        return None
                if vector is None:
                    return None
                portrait, ranked = self._select(graph, owner, question, vector, "auto", RELEVANT)
            if any(each.stated > seen and each.id not in basis.own for each in (*portrait, *ranked)):
                return None
            # A statement that is still waiting for its vector cannot be judged.
            if self._store.awaits_vectors(owner, seen, basis.own):
                return None
        return replace(basis, versions=versions).dump()

    def search(
        self, owner: str, text: str, vector: Vector, strategy: str, admits: Callable[[Memory], bool]
    ) -> list[tuple[Memory, float]]:
        """Best first, however weak. It changes nothing."""
        with self._graphs.open(owner) as graph:
            scores = rank(Query(owner, text, vector, self._index, admits), graph, strategy)
            return [(graph.memories[item], score) for item, score in scores.items()]

    def _select(
        self, graph: MemoryGraph, owner: str, question: str, vector: Vector, strategy: str, floor: float
    ) -> tuple[list[Memory], list[Memory]]:
        """The portrait, latest first, and the relevant memories, best first."""
        asked = question.strip()

        def admits(memory: Memory) -> bool:
            # An earlier answer to this very question would only be copied.
            answered = (graph.memories.get(item) for item in graph.answered(memory.id))
            return memory.current and all(each is None or each.text != asked for each in (memory, *answered))

        if not graph.memories:
            return [], []
        scores = rank(Query(owner, question, vector, self._index, admits), graph, strategy)
        portrait = sorted(filter(admits, graph.standing.values()), key=lambda each: each.stated, reverse=True)
        return portrait, [graph.memories[item] for item, score in scores.items() if score >= floor]
