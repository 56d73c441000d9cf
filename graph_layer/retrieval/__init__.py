"""Ranks an owner's memories for a query. Start reading at `retriever.py`.

A strategy is a list of stages, each of which takes the scores so far and returns new ones. A stage's `__name__` is
shown to users in a search's explanation.

row      a memory's place in its graph's table
link     a step from one memory to another, along the graph's edges
anchor   one of the best matches, from which links are followed
step     a sub-question
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graph_layer.index.rows import Scores
from graph_layer.retrieval.expansion.causes import causes_first
from graph_layer.retrieval.expansion.change import succeeded
from graph_layer.retrieval.expansion.episodes import overview, whole_episode
from graph_layer.retrieval.ranking import ranker
from graph_layer.retrieval.ranking.matching import hybrid, vector
from graph_layer.retrieval.ranking.relevance import by_chance, by_match
from graph_layer.retrieval.search import Search, Stage
from graph_layer.retrieval.strategies import clause
from graph_layer.retrieval.strategies.browsenet import browse
from graph_layer.retrieval.strategies.traversal import bfs, dfs, pagerank, paths, traversal, walk

RANKER_NETWORKS = {"direct": ranker.OWN, "linked": ranker.LINKED}
NETWORKS = RANKER_NETWORKS | clause.NETWORKS


@dataclass(frozen=True)
class Strategy:
    """Lists the stages that score the memories, and the rule for which scores earn a place in a prompt."""

    stages: Sequence[Stage]
    relevant: Callable[[Search, Scores, float], Scores] = by_match


def planned_searches(search: Search, scores: Scores) -> Scores:
    """Run each search that a model has planned, and keep each memory's best score from any of them."""
    scores = dict(scores)
    for step in search.query.steps:
        part = search.for_step(step)
        scores |= {row: score for row, score in _run(part, STRATEGIES["auto"]).items() if score > scores.get(row, 0)}
    return scores


STRATEGIES = {
    "auto": Strategy([ranker.direct, ranker.linked], by_chance),
    "vector": Strategy([vector]),
    "hybrid": Strategy([hybrid]),
    "direct": Strategy([ranker.direct], by_chance),
    **{algorithm.__name__: Strategy([hybrid, traversal(algorithm)]) for algorithm in (bfs, dfs, paths, walk, pagerank)},
    "clause": Strategy([ranker.direct, clause.clause], clause.curated),
    "policy": Strategy([ranker.direct, clause.policy], by_chance),
    "browsenet": Strategy([hybrid, browse]),
    "agent": Strategy([ranker.direct, ranker.linked, planned_searches], by_chance),
}
REVISIONS = (succeeded, causes_first, whole_episode, overview)


def rank(search: Search, strategy: Strategy, count: int) -> Scores:
    """Run a strategy, and return its `count` best scores: the best first, and among equals the latest."""
    memories = search.table.memories
    return _best(search, {row: score * memories[row].weight for row, score in _run(search, strategy).items()}, count)


def revise(search: Search, scores: Scores, count: int) -> Scores:
    """Adjust any strategy's scores for changes, causes, episodes and summaries.

    It only builds on what is relevant, so for a prompt it runs after the irrelevant memories have been dropped.
    """
    for stage in REVISIONS:
        before, scores = scores, stage(search, scores)
        search.stages[stage.__name__] = {row: score for row, score in scores.items() if score != before.get(row)}
    return _best(search, scores, count)


def _best(search: Search, scores: Scores, count: int) -> Scores:
    memories, wanted = search.table.memories, (row for row in scores if not search.unwanted[row])
    return {row: scores[row] for row in heapq.nlargest(count, wanted, lambda row: (scores[row], memories[row].order))}


def _run(search: Search, strategy: Strategy) -> Scores:
    scores: Scores = {}
    for stage in strategy.stages:
        scores = search.stages[stage.__name__] = stage(search, scores)
    return scores
