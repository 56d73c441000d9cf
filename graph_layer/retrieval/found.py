"""Turns a scored row into a result: a memory, the passages of it that matter, and how it was found."""

from collections.abc import Iterator
from dataclasses import dataclass

from cache_policies.text.language import Span
from graph_layer.extraction.dates import Period
from graph_layer.index.rows import Scores
from graph_layer.model import Memory
from graph_layer.phrases import valid_spans
from graph_layer.retrieval.budgets import Agent, Move, Reason
from graph_layer.retrieval.ranking.matching import WORDS_WEIGHT
from graph_layer.retrieval.search import Link, Search

MOST_PASSAGES = 3
# A reply's other passages count only if they match nearly as well as its best.
NEARLY = 0.9


@dataclass(frozen=True)
class Hop:
    """Describes one link on the way to a result, by the ids of the memories at its ends."""

    source: str
    kind: str
    entity: str
    target: str


@dataclass(frozen=True, slots=True)
class Found:
    """Holds one result of a search."""

    memory: Memory
    score: float
    passages: tuple[Span, ...]
    """The best passage comes first."""
    periods: tuple[Period, ...] = ()
    scores: dict[str, float] | None = None
    path: tuple[Hop, ...] = ()
    """These links lead here from a memory that matched the question itself."""

    @property
    def best_passage(self) -> str:
        return self.memory.text[slice(*self.passages[0])]


@dataclass(frozen=True)
class Decision:
    """Describes one action of a trained policy, by the ids of its memories. A pick has no source and no link."""

    agent: Agent
    action: Move
    source: str | None
    kind: str | None
    target: str
    chance: float


@dataclass(frozen=True)
class Course:
    """Tells how one graph was searched: what that cost, each action of the trained policies, and why each stopped."""

    edges: int
    steps: int
    tokens: int
    actions: list[Decision]
    stopped: dict[Agent, Reason]


def course_of(search: Search) -> Course:
    trail, memories = search.trail, search.table.memories
    decisions = [
        Decision(agent, move, memories[source].id if source else None, kind, memories[row].id, chance)
        for agent, move, row, chance, source, kind in trail.actions
    ]
    return Course(trail.edges, trail.steps, trail.tokens, decisions, trail.stops)


def all_found(search: Search, scores: Scores, explain: bool = False) -> list[Found]:
    """Build the result for each row. With `explain`, it has the score from each stage too."""
    search.measure(row for row in scores if explain or row in search.table.spans)
    return [_found(search, row, score, explain) for row, score in scores.items()]


def _found(search: Search, row: int, score: float, explain: bool) -> Found:
    table = search.table
    memory, periods = table.memories[row], tuple(table.periods.get(row, ()))
    passages = _passages(search, row) if row in table.spans else ((0, len(memory.text)),)
    if memory.corrections:
        passages = _valid_parts(memory, passages)
    scores = None
    if explain:
        scores = {"cosine": max(search.passage_cosines(row)), "words": float(search.words.scores[row])}
        scores |= {name: stage_scores[row] for name, stage_scores in search.stages.items() if row in stage_scores}
    path = [
        Hop(table.memories[source].id, kind, entity, table.memories[target].id)
        for source, target, kind, entity, _ in (_way_back(search, row) if row in search.via else ())
    ]
    return Found(memory, score, passages, periods, scores, tuple(reversed(path)))


def _passages(search: Search, row: int) -> tuple[Span, ...]:
    text, weights, matches = search.table.memories[row].text, search.words.weights.items(), {}
    for span, cosine in zip(search.table.spans[row], search.passage_cosines(row), strict=True):
        # A stem is nearly always how its word begins, which spares tokenising the passage.
        lowered = text[slice(*span)].lower()
        matches[span] = cosine + WORDS_WEIGHT * sum(weight for term, weight in weights if term in lowered)
    first, *others = sorted(matches, key=matches.__getitem__, reverse=True)[:MOST_PASSAGES]
    return first, *(span for span in others if not search.table.reply[row] or matches[span] > NEARLY * matches[first])


def _valid_parts(memory: Memory, passages: tuple[Span, ...]) -> tuple[Span, ...]:
    """Cut the outdated sentences out of a corrected message's passages."""
    valid = valid_spans(memory)
    overlaps = ((max(start, left), min(end, right)) for start, end in passages for left, right in valid)
    return tuple((start, end) for start, end in overlaps if start < end) or tuple(valid[:1])


def _way_back(search: Search, row: int) -> Iterator[Link]:
    seen = {row}
    while (link := search.via.get(row)) and link.source not in seen:
        yield link
        seen.add(row := link.source)
