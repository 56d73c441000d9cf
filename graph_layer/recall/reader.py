"""Recalls memories for a prompt, and judges whether an earlier recall still holds.

Start at `MemoryReader.recall`. `read_memory_state` runs first, to fetch the blocks that earlier turns were sent with.
"""

import math
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo

import numpy as np
from cachetools import LRUCache

from cache_policies.keys import checksum
from cache_policies.ports import Clock, Vector
from cache_policies.text.material import split
from graph_layer.basis import Basis
from graph_layer.days import end_of_day
from graph_layer.index.graph import MemoryGraph
from graph_layer.index.rows import rows_of
from graph_layer.model import Block, Dialogue, Disclosure, Memory
from graph_layer.recall.block_keys import block_keys_by_position, held_history_key
from graph_layer.recall.blocks import FILLER_TOKENS, Budget, Composed, compose
from graph_layer.recall.candidates import Candidates
from graph_layer.recall.portrait import Line, portrait
from graph_layer.recall.quotations import LineWriter
from graph_layer.recall.seen import Seen
from graph_layer.recall.wording import estimate_tokens, wording_for
from graph_layer.retrieval.budgets import NO_BUDGETS, Budgets, Trail
from graph_layer.retrieval.excerpts import NEAREST, Excerpts
from graph_layer.retrieval.found import Course, Found, course_of
from graph_layer.retrieval.planning import Planned, with_context
from graph_layer.retrieval.query import Query
from graph_layer.retrieval.retriever import Retriever, best_found, relevant_found
from graph_layer.store import LABEL, MemoryStore, Versions

# All of a conversation's blocks together take at most this many budgets. Only the first few are filled with notes, so
# that later turns' matches have room.
BUDGETS_PER_CONVERSATION, FILLED_BUDGETS = 5, 3
# This many successful checks of a basis are kept in RAM.
MOST_HELD = 10_000
# An answer that recalled nothing is not judged by a whole recall if at most so many statements have come since, and
# none has a word of its question or is this similar to it.
FEW_UNSEEN, UNLIKE = 200, 0.3


@dataclass(frozen=True)
class Options:
    """Holds the operator's settings for every recall."""

    portrait: bool = True
    clarify: bool = False
    """If set, the block suggests that the model ask the user where facts conflict or one is missing."""
    zone: tzinfo | None = UTC
    """Dates are in this zone, unless a request names another. `None` is the host's."""


@dataclass(frozen=True)
class MemoryState:
    """Holds what the store knows of a dialogue before anything is embedded: its versions and its earlier blocks."""

    versions: dict[str, int] = field(default_factory=dict)
    """Each owner's version when the request began, by the owner's id."""
    blocks: dict[int, Block] = field(default_factory=dict)
    """The blocks that earlier turns were sent with, by the position of the user's message."""
    keys: tuple[str, ...] = ()
    """The keys under which those blocks, and `held`, are stored, in that order."""
    held: Block | None = None
    """The blocks and messages of the history that the provider holds."""

    @property
    def sent(self) -> list[Block]:
        """Return every block that the model has already been sent in this conversation."""
        return [*self.blocks.values(), *([self.held] if self.held else [])]


@dataclass(frozen=True)
class Recall:
    """Holds the result of a recall: the new block, if there is one, and the basis of the answer that will follow."""

    basis: Basis = field(default_factory=Basis)
    block: Block | None = None
    matches: tuple[str, ...] = ()
    """Those of the block's memories that were found for the question, and not for the portrait or a whole episode."""
    valid_until: float = math.inf
    """An answer may depend on today's date, which a block gives, so with one this is the end of the user's day."""


@dataclass(frozen=True)
class RecallRequest:
    """Says what one request asks of a recall."""

    budget: int
    """The most tokens that the block may take."""
    strategy: str
    plan: Sequence[Planned] = ()
    """The searches that a model has planned for the question."""
    withheld: Collection[str] = ()
    """The ids of memories that must be left out."""
    zone: tzinfo | None = None
    """The user's time zone, if the request names one."""
    budgets: Budgets = NO_BUDGETS
    """Its limits on the edges and the steps of a graph search."""


def _seen(dialogue: Dialogue, memory_state: MemoryState, kept: Sequence[int], withheld: Collection[str] = ()) -> Seen:
    """Return what a request holds in the messages at the `kept` positions, and in their blocks."""
    blocks = filter(None, (*map(memory_state.blocks.get, kept), memory_state.held))
    ids = {*withheld, *(memory_id for block in blocks for memory_id in block.memories)}
    return Seen(ids, [dialogue.messages[position] for position in kept])


def block_keys(dialogue: Dialogue, with_blocks: bool) -> tuple[dict[int, str], list[str]]:
    """Return the keys to look for: those of earlier turns' blocks, by position, and that of a provider's history."""
    keys = block_keys_by_position(dialogue) if with_blocks and len(dialogue.messages) > 1 else {}
    return keys, [held_history_key(dialogue, dialogue.follows)] if dialogue.follows else []


def read_memory_state(store: Versions, dialogue: Dialogue, keys: dict[int, str], held: list[str]) -> MemoryState:
    """Read the owners' versions, and the blocks that are stored under the keys from `block_keys`."""
    versions = {owner.id: store.version(owner.id) for owner in dialogue.owners}
    stored = store.blocks(dialogue.owner.id, [*keys.values(), *held])
    blocks = {position: stored[key] for position, key in keys.items() if key in stored}
    found = tuple(key for key in (*keys.values(), *held) if key in stored)
    return MemoryState(versions, blocks, found, next(map(stored.get, held), None))


def question_and_context(dialogue: Dialogue) -> tuple[str, str]:
    """Return the question in the user's new message, both alone and with the context that a follow-up needs."""
    assert dialogue.question_position is not None
    question = split(dialogue.messages[dialogue.question_position].text).question
    return question, with_context(question, dialogue.messages[: dialogue.question_position])


class MemoryReader:
    """Reads the memory: it builds blocks, runs searches, and checks whether a cached answer is still valid."""

    def __init__(
        self, store: MemoryStore, graphs: Excerpts, retriever: Retriever, clock: Clock, options: Options
    ) -> None:
        self._store = store
        self._graphs = graphs
        self._retriever = retriever
        self._clock = clock
        self._options = options
        self._held: LRUCache[tuple[str, str], dict[str, int]] = LRUCache(MOST_HELD)
        """A basis last held at these versions. They are kept here, since a shared entry cannot store each reader's."""
        self._lock = threading.Lock()

    def recall(self, dialogue: Dialogue, memory_state: MemoryState, vector: Vector, wanted: RecallRequest) -> Recall:
        """Build a block of the memories that bear on the user's new message and are new to the conversation."""
        # 1. See how much of the conversation's allowance its earlier blocks have left.
        allowance, filled = BUDGETS_PER_CONVERSATION * wanted.budget, FILLED_BUDGETS * wanted.budget
        spent = sum(estimate_tokens(block.text) for block in memory_state.sent)
        if spent >= allowance:
            return Recall(Basis(memory_state.versions))
        tokens = min(wanted.budget, (allowance - spent) // 2)
        budget = Budget(tokens, filled=min(tokens, max(filled - spent, 0) // FILLED_BUDGETS))
        strictness = (max(spent - filled, 0) / (allowance - filled)) ** 2

        # 2. Search each space's graph and the user's. The more is spent, the more relevant a match must be.
        queries = self._queries(dialogue, vector, replace(wanted, budget=tokens))
        query = queries[0]
        candidates = Candidates(_seen(dialogue, memory_state, range(len(dialogue.messages)), wanted.withheld))
        for space in dialogue.spaces:
            with self._graphs.open(space.id, queries) as graph:
                for asked in queries:
                    search = self._retriever.search(replace(asked, of_space=True), space.id, graph)
                    candidates.add_matches(search, relevant_found(search, wanted.strategy, strictness))
        for owner in dialogue.compartments:
            with self._graphs.open(owner.id, queries) as graph:
                self._gather(candidates, queries, owner.id, graph, wanted.strategy, strictness, budget.filled)

        # 3. Write as much as fits.
        candidates.matches = self._retriever.merged(queries[-1], candidates.matches)
        writer = LineWriter(wording_for(query.text), query.now, query.zone, asker=query.speaker)
        composed = compose(candidates, budget, writer, self._hint(dialogue, query, candidates))

        # 4. Note what the answer will rest on. It is strict if the question alone could not repeat this recall.
        strict = len(queries) > 1 or wanted.strategy != "auto" or query.wants_overview
        basis = Basis(memory_state.versions, strict=strict)
        return _recall_of(composed, basis, query) if composed else Recall(basis)

    def portrait_after(
        self, dialogue: Dialogue, memory_state: MemoryState, dropped: range, wanted: RecallRequest
    ) -> str:
        """Return a block of the portrait's lines that the request would lose with its `dropped` messages."""
        positions, query = range(len(dialogue.messages)), None
        before = Candidates(_seen(dialogue, memory_state, positions))
        after = Candidates(_seen(dialogue, memory_state, [place for place in positions if place not in dropped]))
        for owner in (compartment.id for compartment in dialogue.compartments):
            with self._graphs.open(owner, ()) as graph:
                lines = self._portrait(owner, graph, only_always=False, speakers=(None, dialogue.speaker))
                before.add_portrait(graph, lines)
                after.add_portrait(graph, (line for line in lines if line not in before.portrait))
                if first := next((line.words.memory for line in after.portrait if line in lines), None):
                    # The later notes on a line's subject depend on no question, so the line's own words stand for one.
                    query = Query(first.text, self._retriever.index.vectors(owner, [first.id])[0], self._clock())
                    after.add_notes(self._retriever.search(query, owner, graph), count=0)
        if query is None:
            return ""
        writer = LineWriter(
            wording_for(query.text), query.now, wanted.zone or self._options.zone, asker=dialogue.speaker
        )
        composed = compose(after, Budget(wanted.budget), writer)
        return composed.block.text if composed else ""

    def still_holds(self, stored: str, question: str, vector: Vector | None) -> str | None:
        """Return a cached answer's basis at today's versions, or `None` if the answer should be made again.

        It holds while its memories are current, and no later statement would be in its prompt. For a personal request,
        that is taken to be so of every note.
        """
        basis = Basis.load(stored)
        versions = {owner: self._store.version(owner) for owner in basis.versions}
        if versions == basis.versions:
            return stored
        if vector is None:
            return None
        query = self._retriever.labelled(
            Query(question, vector, self._clock(), for_prompt=True, zone=self._options.zone)
        )
        missing, provisional = set(basis.memories), False
        for owner, version_at_recall in basis.versions.items():
            with self._graphs.open(owner, [query], (*basis.memories, *basis.question), version_at_recall) as graph:
                memories = filter(None, map(graph.memories.get, basis.memories))
                missing -= {memory.id for memory in memories if _still_supports(memory)}
                missing -= graph.memories.keys() & basis.outdated
                if versions[owner] == version_at_recall:
                    continue
                if self._overtaken(basis, query, owner, graph):
                    return None
            waiting = self._store.awaiting_vectors(owner, version_at_recall)
            has_first_vector = [has_one for memory_id, has_one in waiting.items() if memory_id not in basis.own]
            # A message that has no vector or no labels yet cannot be judged.
            if not all(has_first_vector) or (query.personal and self._store.jobs.waiting(owner, LABEL, 1)):
                return None
            provisional = provisional or bool(has_first_vector)
        if missing:
            return None
        if provisional:
            # A long statement was judged by its words and its first vector, and is judged again when it has them all.
            return stored
        with self._lock:
            self._held[stored, checksum(question)] = versions
        return replace(basis, versions=versions).dump()

    def is_unchanged(self, basis: Basis) -> bool:
        """Say whether none of the owners has told or changed anything since the recall."""
        return all(self._store.version(owner) == version for owner, version in basis.versions.items())

    def has_held(self, stored: str, question: str, versions: Mapping[str, int]) -> bool:
        """Say whether a basis is already known to hold at these versions, without asking the store."""
        if Basis.load(stored).versions.items() <= versions.items():
            return True
        with self._lock:
            return self._held.get((stored, checksum(question))) == versions

    def search(
        self, owners: Collection[str], query: Query, strategy: str, plan: Sequence[Planned], explain: bool
    ) -> tuple[list[Found], list[Course]]:
        """Return the best matches first, however weak they are, and with `explain` the course of each graph's search.

        A search changes nothing.
        """
        query, results, courses = self._retriever.labelled(replace(query, zone=self._options.zone)), [], []
        query = self._retriever.with_steps(query, strategy, plan)
        for owner in owners:
            # An excerpt may have none of what the limits allow.
            is_limited = query.kinds or query.as_of or query.admits or query.depth > NEAREST // 2
            with self._graphs.whole(owner) if is_limited else self._graphs.open(owner, [query]) as graph:
                results += best_found(search := self._retriever.search(query, owner, graph), strategy, explain)
                if explain and search.trail != Trail():
                    courses.append(course_of(search))
        return self._retriever.merged(query, results), courses

    def query_of(self, dialogue: Dialogue, vector: Vector) -> Query:
        """Return the query with which a recall would look for the user's new message, with all of its limits."""
        return self._queries(dialogue, vector, RecallRequest(0, "auto"))[0]

    def _queries(self, dialogue: Dialogue, vector: Vector, wanted: RecallRequest) -> list[Query]:
        """Return the question's query, and for a follow-up a second one. The last carries any sub-questions."""
        question, in_context = question_and_context(dialogue)
        speaker, zone = dialogue.speaker, wanted.zone or self._options.zone
        budgets = replace(wanted.budgets, tokens=wanted.budget)
        queries = [Query(question, vector, self._clock(), for_prompt=True, zone=zone, speaker=speaker, budgets=budgets)]
        # What looks like a follow-up may be none, so it is also looked for as it stands.
        if in_context != question:
            queries.append(replace(queries[0], text=in_context, vector=self._retriever.embed(in_context)))
        queries[-1] = self._retriever.with_steps(queries[-1], wanted.strategy, wanted.plan)
        return [self._retriever.labelled(query) for query in queries]

    def _gather(
        self,
        candidates: Candidates,
        queries: Sequence[Query],
        owner: str,
        graph: MemoryGraph,
        strategy: str = "auto",
        strictness: float = 0,
        tokens_to_fill: int = 0,
        for_anyone: bool = False,
    ) -> None:
        """Add what one graph has for the queries: the portrait, the matches and, for a personal request, the notes."""
        personal = any(query.personal for query in queries)
        # Until the classifiers have weights, no request is known to be a general one.
        only_always, speakers = bool(queries[0].labels) and not personal, (None, queries[0].speaker)
        candidates.add_portrait(graph, self._portrait(owner, graph, only_always, None if for_anyone else speakers))
        for query in queries:
            search = self._retriever.search(query, owner, graph)
            candidates.add_matches(search, relevant_found(search, strategy, strictness))
        fills = personal and tokens_to_fill and graph.table.note.any() and self._shows_portrait(owner)
        candidates.add_notes(search, tokens_to_fill // FILLER_TOKENS if fills else 0)

    def _hint(self, dialogue: Dialogue, query: Query, candidates: Candidates) -> str | None:
        """Return the reason why the block should suggest that the model ask the user, if there is one."""
        # Later in a conversation, the answer may well be in its history.
        first_turn = not dialogue.follows and not any(message.role == "assistant" for message in dialogue.messages)
        if not self._options.clarify:
            return None
        if query.about_self and first_turn and not candidates.matched:
            return "missing"
        return "conflict" if candidates.disputed else None

    def _overtaken(self, basis: Basis, query: Query, owner: str, graph: MemoryGraph) -> bool:
        """Say whether a statement that the answer has not seen would be in its prompt now."""
        # If the question states something that has been superseded, asking it again makes that hold again.
        if any(not graph.memories[key].current for key in basis.question if key in graph.memories):
            return True
        unseen = set()
        for row in np.flatnonzero(graph.table.stated > basis.versions[owner]).tolist():
            memory = graph.table.memories[row]
            latest_source = memory.sources[-1:] if memory.claim else ()
            if {memory.id, *latest_source}.isdisjoint(basis.own):
                unseen.add(memory.id)
        # A shared or a warmed answer has no exchange of this user's, and would be refused to them for good.
        personal = query.personal or bool(basis.own and query.labels and query.labels.perhaps_personal)
        if not unseen or basis.strict or (personal and any(_bears_on_person(graph.memories[key]) for key in unseen)):
            return bool(unseen)
        if not basis.memories and not self._may_bear_on(query, owner, graph, unseen):
            return False
        candidates = Candidates(Seen(basis.own, ()))
        # A basis does not say which of a group's speakers asked.
        self._gather(candidates, [query], owner, graph, for_anyone=True)
        facts = (line.fact for line in candidates.portrait)
        return any(memory.id in unseen for memory in (*facts, *candidates.memories()))

    def _may_bear_on(self, query: Query, owner: str, graph: MemoryGraph, ids: Collection[str]) -> bool:
        """Say whether any of these has a word of the question or resembles it, or would be sent though it does not."""
        memories = [graph.memories[memory_id] for memory_id in ids]
        if any(memory.amends or memory.telling is Disclosure.STANDING for memory in memories) or query.personal:
            return True
        search, rows = self._retriever.search(query, owner, graph), rows_of(map(graph.table.rows.__getitem__, ids))
        return len(rows) > FEW_UNSEEN or bool(search.words.scores[rows].any() or search.cosines(rows).max() >= UNLIKE)

    def _portrait(
        self, owner: str, graph: MemoryGraph, only_always: bool, speakers: Collection[str | None] | None
    ) -> list[Line]:
        lines = portrait(graph, self._clock(), only_always, speakers)
        return lines if lines and self._shows_portrait(owner) else []

    def _shows_portrait(self, owner: str) -> bool:
        """Say whether the user is sent anything that does not match their question."""
        return self._options.portrait and self._store.shows_portrait(owner)


def _recall_of(composed: Composed, basis: Basis, query: Query) -> Recall:
    quoted = composed.quoted
    matches = [found for found in quoted if found.memory.id in composed.matches]
    basis = replace(
        basis,
        memories=composed.block.memories,
        fillers=composed.fillers,
        accompanying=tuple(key for key in composed.block.memories if key not in {*composed.matches, *composed.fillers}),
        # A summary is rewritten under the same id, so any later statement may change it.
        strict=basis.strict or any(found.memory.outline for found in quoted),
        outdated=tuple(found.memory.id for found in quoted if not found.memory.current),
        paths=tuple(dict.fromkeys((hop.source, hop.kind, hop.target) for found in matches for hop in found.path)),
    )
    own_matches = tuple(found.memory.id for found in matches if not any(hop.kind == "episode" for hop in found.path))
    return Recall(basis, composed.block, own_matches, end_of_day(query.now, query.zone))


def _bears_on_person(memory: Memory) -> bool:
    return memory.is_note or memory.amends


def _still_supports(memory: Memory) -> bool:
    """Say whether an answer that had this memory in its prompt may still be served.

    A reply is retired whenever its question is answered again. If that counted here, two answers that had recalled each
    other would retire each other for ever. Nor does a model's impression of the user count, since it may change with
    every statement.
    """
    is_impression = memory.claim is not None and not memory.stated
    return memory.current or memory.is_reply or is_impression
