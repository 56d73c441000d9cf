"""Holds the state of one query on one graph, which every stage of retrieval takes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graph_layer.days import DAY
from graph_layer.index.graph import LEARNED, MemoryGraph
from graph_layer.index.rows import Floats, Rows, Scores
from graph_layer.index.similarity import Similarities
from graph_layer.index.table import NOTHING
from graph_layer.model import KINDS
from graph_layer.passages import EMBEDDED_OF_REPLY, MOST, memory_id_of, passage_id
from graph_layer.retrieval.budgets import Trail
from graph_layer.retrieval.query import Query, Step
from graph_layer.retrieval.ranking.network import Networks
from graph_layer.retrieval.words import WordMatch

# People tell of a day a little after it, and their days are not UTC's. "Last week" is not to take in this one.
TOLD_WITHIN, RELATIVE_TOLD_WITHIN = 7 * DAY, DAY
# Where the limits leave so few memories, each is compared. Otherwise the index is asked for more.
FEW = 1_000
MESSAGE, FACT, DOCUMENT = map(KINDS.index, ("message", "fact", "document"))

Mask = NDArray[np.bool_]


class Link(NamedTuple):
    """Describes a step from one memory's row to another's."""

    source: int
    target: int
    kind: str
    entity: str
    """This is the name that the two memories share. It is empty for other links, such as between two turns."""
    strength: float
    """It is 1 for a link that could lead nowhere else."""

    @property
    def scored_as(self) -> str:
        """Return the kind of link that this one is scored as."""
        return "shares" if self.kind in LEARNED else self.kind


@dataclass(eq=False)
class Search:
    """Knows which memories a query may return, and keeps what its stages have measured so far."""

    query: Query
    owner: str
    graph: MemoryGraph
    index: Similarities
    networks: Networks

    def __post_init__(self) -> None:
        self.table = self.graph.table
        self.via: dict[int, Link] = {}
        """For a row, this has the link to which the memory owes its score."""
        self.links: dict[int, list[Link]] = {}
        self.stages: dict[str, Scores] = {}
        self.trail = Trail()
        self._passages: dict[str, float] = {}
        self._cosines = np.full(self.table.size, np.nan, np.float32)

    def for_step(self, step: Step) -> "Search":
        """Return a search for a sub-question, within the same limits."""
        search = replace(self, query=replace(self.query, text=step.text, vector=step.vector, steps=()))
        search.allowed, search.links = self.allowed, self.links
        return search

    @cached_property
    def words(self) -> WordMatch:
        return WordMatch(self.query, self.graph)

    @cached_property
    def allowed(self) -> Mask:
        """Return which rows the query may return, given its kinds, its times and what would be a repeat."""
        query, table = self.query, self.table
        # What a person said is marked if it no longer holds. A reply is left out.
        lasting = table.current | (table.held & ~table.reply)
        allowed: Mask = (lasting if query.for_prompt else table.held) & ~table.withheld
        if query.kinds is not None:
            allowed &= np.isin(table.kind, [KINDS.index(kind) for kind in query.kinds])
        if query.as_of is not None:
            allowed &= table.first_said <= query.as_of
        if admits := query.admits:
            allowed[[row for row, memory in table.memories.items() if not admits(self.owner, memory)]] = False
        allowed[self.covered_rows(allowed)] = False
        if query.for_prompt:
            allowed[[table.rows[memory_id] for memory_id in self.graph.asked_before(query.text.strip())]] = False
        if limit := query.limit:
            late = RELATIVE_TOLD_WITHIN if limit.relative else TOLD_WITHIN
            said = (table.said >= limit.start) & (table.said < limit.end + late)
            timely, documents = said | self.mentions_period(slice(None), limit.start, limit.end), table.kind == DOCUMENT
            # Where nothing was told of that time, the date is more likely part of the subject: "the 1998 final".
            if (allowed & timely & ~documents & (table.stated > 0)).any():
                allowed &= timely | documents
        return allowed

    @cached_property
    def unwanted(self) -> Mask:
        """Return the rows that may lead to a result, but are not put in a prompt: old replies and questions.

        A reply was written for another prompt, and a model trusts its own words too much, so it comes only on request.
        """
        query, table = self.query, self.table
        if not query.for_prompt or query.of_space or query.wants_reply or not query.labels:
            return np.zeros(table.size, bool)
        about_earlier_chats = query.wants_overview or (query.personal and query.has_form("looks_back"))
        return table.reply if about_earlier_chats else table.reply | table.question

    @cached_property
    def own_notes(self) -> Mask:
        """Return which rows are the asker's notes. In a group's memory, the other speakers' are not."""
        table, asker = self.table, self.graph.speakers.get(self.query.speaker, NOTHING)
        own: Mask = table.note & ((table.speaker == NOTHING) | (table.speaker == asker)) & (not self.query.of_space)
        return own

    def covered_rows(self, allowed: Mask) -> Rows:
        """Return the rows that would only repeat another result. A kind that is asked for by name is not left out."""
        table, query = self.table, self.query
        rows = np.flatnonzero(table.cover)
        kinds, covers = table.kind[rows], table.cover[rows]
        named = query.kinds or (["summary"] if query.wants_overview else [])
        unnamed = np.array([kind not in named for kind in KINDS])
        repeated = (table.said[covers] >= table.said[rows]) & (table.current[covers] >= table.current[rows])
        # Only a part of a corrected message is quoted, so it stands for nothing else.
        whole = allowed[covers] & ~table.corrected[covers]
        covered: Rows = rows[whole & np.where(kinds == MESSAGE, repeated, unnamed[kinds])]
        return covered

    def mentions_period(self, rows: Rows | slice, start: float, end: float) -> Mask:
        """Return which of the memories speak of a time that overlaps the period."""
        about = self.table.about[rows]
        overlaps = (about[:, 0] < end) & (about[:, 1] > start) & (about[:, 0] != about[:, 1])
        any_of: Mask = overlaps[:, 0] | overlaps[:, 1] | overlaps[:, 2]
        return any_of

    def nearest(self, count: int) -> Rows:
        """Return the allowed memories that have one of the nearest passages. They are usually more than `count`."""
        allowed, held = int(np.count_nonzero(self.allowed)), len(self.table.rows)
        if allowed <= FEW and 2 * allowed < held:
            rows = np.flatnonzero(self.allowed | self.allowed[self.table.cover])
        else:
            # Where long memories are common, many of the nearest passages are the same ones'.
            limit = count * (4 if 10 * len(self.table.spans) > held else 2)
            most = held + MOST * len(self.table.spans) + 1
            nearest = self.index.search(self.owner, self.query.vector, min(limit * held // max(allowed, 1), most))
            rows = np.array(self._record_cosines(nearest), np.intp)
        # A fact is one more key to the message that gave it.
        facts = rows[(self.table.kind[rows] == FACT) & self.allowed[self.table.cover[rows]]]
        told = self.table.cover[facts]
        self.cosines(np.concatenate([facts, told]))
        np.maximum.at(self._cosines, told, self._cosines[facts])
        rows = np.union1d(rows, told)
        return rows[self.allowed[rows]]

    def cosines(self, rows: Rows) -> Floats:
        """Return the cosine of each memory's best passage, or 0 while it has no vector."""
        unknown = rows[np.isnan(self._cosines[rows])]
        if len(unknown):
            self._cosines[unknown] = 0
            self.measure(row for row in set(unknown.tolist()) if row)
        return self._cosines[rows]

    def vectors(self, rows: Rows) -> Floats:
        """Return the vector of each memory's first passage, or zeros while it has none."""
        return self.index.vectors(self.owner, [self.table.memories[row].id for row in rows.tolist()])

    def measure(self, rows: Iterable[int]) -> None:
        """Fetch the cosines of those of the memories' passages that have not been measured yet."""
        if passages := [passage for row in rows for passage in self._passage_ids(row) if passage not in self._passages]:
            self._record_cosines(self.index.compare(self.owner, self.query.vector, passages))

    def passage_cosines(self, row: int) -> list[float]:
        """Return the cosine of each of a memory's passages. Those of a reply all have that of its opening."""
        cosines = [self._passages.get(passage, 0.0) for passage in self._passage_ids(row)]
        return cosines + [min(cosines)] * (len(self.table.spans.get(row, ())) - len(cosines))

    def _passage_ids(self, row: int) -> list[str]:
        count = min(len(self.table.spans.get(row, [0])), EMBEDDED_OF_REPLY if self.table.reply[row] else MOST)
        return [passage_id(self.table.memories[row].id, number) for number in range(count)]

    def _record_cosines(self, cosines: dict[str, float]) -> list[int]:
        self._passages |= cosines
        known = self.table.rows
        rows = [known.get(passage) or known.get(memory_id_of(passage), 0) for passage in cosines]
        np.fmax.at(self._cosines, rows, np.fromiter(cosines.values(), np.float32))
        # The index may be ahead of the graph.
        self._cosines[0] = 0
        return list(dict.fromkeys(rows))


Stage = Callable[[Search, Scores], Scores]
