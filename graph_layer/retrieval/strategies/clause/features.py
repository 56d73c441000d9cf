"""Describes the moves that are open to each of CLAUSE's policies."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from graph_layer.index.rows import Floats, Rows, Scores, best_first, rows_of
from graph_layer.retrieval.links import LINK_KINDS, links_from, mention_features
from graph_layer.retrieval.ranking.curator import passage_tokens
from graph_layer.retrieval.ranking.network import log_odds
from graph_layer.retrieval.ranking.ranker import own_features
from graph_layer.retrieval.search import Link, Search

# These log-odds stand for a memory that has not been scored, and for a link that does not exist.
UNKNOWN = -8.0
# A quotation takes about so many tokens besides its text.
FRAMING = 10

# A link's own features are its relation, entity match, neighbourhood and degree. None needs a new vector.
_LINK = (
    *LINK_KINDS,
    *("strength", "degree", "asked_entity", "leads_up", "early", "source_title", "has_titles"),
    *("target_words", "completes", "target_title", "target_reply", "target_question", "target_matched"),
)
EDGE = (*_LINK, "source", "source_gap", "depth")
STEP = (*EDGE, "target", "target_gap", "new_on_path")
PICK = (
    *("direct", "direct_gap", "direct_rank", "reached", "walked", "walked_gap", "leads_on", "has_titles", "title"),
    *("tokens", "reply", "conversation", "picked", "new_words", "linked_picked", "beside_picked", "same_picked"),
)


class Observer:
    """Reads the graph for one search, and keeps what it has read. Scores here are log-odds of being needed."""

    def __init__(self, search: Search, scores: Scores) -> None:
        self.search = search
        self.ranked = best_first(scores, len(scores))
        """These are the direct matches, the best first."""
        chances = np.clip([scores[row] for row in self.ranked], 1e-9, 1 - 1e-9)
        self.matched: Scores = dict(zip(self.ranked, log_odds(chances).tolist(), strict=True))
        self.best = self.matched[self.ranked[0]]
        self._direct = dict(self.matched)
        self._links: dict[int, Floats] = {}
        self._tokens: dict[int, int] = {}

    def direct(self, rows: Sequence[int]) -> Floats:
        """Score memories by their own features. One that was no direct match needs its vector for that."""
        if unknown := [row for row in dict.fromkeys(rows) if row not in self._direct]:
            features = own_features(self.search, rows_of([*unknown, *self.ranked]))[: len(unknown)]
            self._direct.update(zip(unknown, self.search.networks["direct"](features).tolist(), strict=True))
        return np.array([self._direct[row] for row in rows], np.float32)

    def tokens(self, row: int) -> int:
        """Estimate what a memory's quotation takes."""
        if row not in self._tokens:
            text, spans = self.search.table.memories[row].text, self.search.table.spans.get(row)
            self._tokens[row] = FRAMING + math.ceil(passage_tokens(text[slice(*spans[0])] if spans else text))
        return self._tokens[row]

    def edges(self, source: int, worth: float, depth: int) -> Floats:
        """Return the features in `EDGE` for each link from a memory that scores `worth`, `depth` links from a match."""
        if source not in self._links:
            self._links[source] = self._link_features(source)
        return _with_columns(self._links[source], worth, worth - self.best, depth)

    def steps(self, path: Sequence[int], worth: float, places: Sequence[int]) -> tuple[Floats, Floats]:
        """Return the features in `STEP`, and the targets' direct scores, for some links from the end of a path."""
        links, words = links_from(self.search, path[-1]), self.search.words
        direct = self.direct(targets := [links[place].target for place in places])
        new = words.share(words.bits[targets] & ~np.bitwise_or.reduce(words.bits[list(path)]))
        return _with_columns(self.edges(path[-1], worth, len(path))[places], direct, direct - self.best, new), direct

    def _link_features(self, source: int) -> Floats:
        search, words = self.search, self.search.words
        links = links_from(search, source)
        targets = rows_of(link.target for link in links)
        mentions = [mention_features(search, link) if link.kind == "names" else (0, 0) for link in links]
        return _with_columns(
            np.array([[link.scored_as == kind for kind in LINK_KINDS] for link in links]).reshape(-1, len(LINK_KINDS)),
            [link.strength for link in links],
            math.log1p(len(links)),
            [link.entity in words.entities for link in links],
            [leads_up for leads_up, _ in mentions],
            [early for _, early in mentions],
            words.titled.get(source, (0, 0))[1],
            bool(search.graph.names.titled),
            words.scores[targets],
            words.share(words.bits[targets] & ~words.bits[source]),
            [words.titled.get(link.target, (0, 0))[1] for link in links],
            search.table.reply[targets],
            search.table.question[targets],
            [self.matched.get(link.target, UNKNOWN) for link in links],
        )


class Pool:
    """Holds the memories that the curator chooses among, and what its picks so far make of each."""

    def __init__(self, observer: Observer, rows: Sequence[int], walked: Iterable[tuple[Link, float]]) -> None:
        """`walked` has the links that the navigator took, each with its score for the target."""
        self._observer, self._table, self._words = observer, observer.search.table, observer.search.words
        self.rows: Rows = rows_of(rows)
        self.tokens = np.array([observer.tokens(row) for row in rows])
        self._direct, places = observer.direct(rows), {row: place for place, row in enumerate(rows)}
        self._linked = np.zeros((len(rows), len(rows)), bool)
        self._reached, self._leads_on = np.full((2, len(rows)), UNKNOWN, np.float32)
        for link, score in walked:
            source, target = places[link.source], places[link.target]
            self._linked[source, target] = self._linked[target, source] = True
            self._reached[target], self._leads_on[source] = score, max(self._leads_on[source], score)
        self.walked: Floats = np.maximum(self._direct, self._reached)
        """This is each memory's score after the walk."""

    def features(self, picked: Sequence[int]) -> Floats:
        """Return the features in `PICK` for every memory, once those at these places have been picked."""
        rows, table, words = self.rows, self._table, self._words
        chosen = rows[list(picked)]
        beside = (table.before[rows, None] == chosen) | (table.after[rows, None] == chosen)
        return _with_columns(
            self._lasting_features,
            math.log1p(len(chosen)),
            words.share(words.bits[rows] & ~np.bitwise_or.reduce(words.bits[chosen])),
            self._linked[:, picked].any(axis=1),
            beside.any(axis=1),
            (table.conversation[rows, None] == table.conversation[chosen]).any(axis=1),
        )

    @cached_property
    def _lasting_features(self) -> Floats:
        rows, words = self.rows, self._words
        return _with_columns(
            self._direct[:, None],
            self._direct - self._observer.best,
            np.log1p((-self._direct).argsort().argsort()),
            self._reached > UNKNOWN,
            self.walked,
            self.walked - self.walked.max(),
            self._leads_on,
            bool(self._observer.search.graph.names.titled),
            [words.titled.get(row, (0, 0))[1] for row in rows.tolist()],
            np.log(self.tokens),
            self._table.reply[rows],
            words.in_conversation(rows),
        )


def _with_columns(matrix: Floats, *columns: object) -> Floats:
    """Append columns to a matrix. A single number stands for a column of it."""
    joined = np.empty((len(matrix), matrix.shape[1] + len(columns)), np.float32)
    joined[:, : matrix.shape[1]] = matrix
    for place, column in enumerate(columns, matrix.shape[1]):
        joined[:, place] = column
    return joined
