"""Implements CLAUSE (arXiv 2509.21035), in which three trained policies search a graph under budgets.

architect   adds edges to a subgraph, which starts from the best matches
navigator   walks along those edges, and so finds out which of them lead to something that is needed
curator     picks, from what was matched or reached, the memories that go into the prompt

`episode.py` has their moves, and `features.py` what they see. `bench/fit_clause` trains them together.
"""

from graph_layer.index.rows import Scores
from graph_layer.retrieval.ranking.relevance import by_chance
from graph_layer.retrieval.search import Search
from graph_layer.retrieval.strategies.clause.episode import NETWORKS as NETWORKS
from graph_layer.retrieval.strategies.clause.episode import Episode
from graph_layer.retrieval.strategies.clause.features import Observer


def clause(search: Search, scores: Scores) -> Scores:
    """Run all three policies."""
    if not scores:
        return scores
    episode = _episode(search, scores)
    episode.navigate(episode.build())
    return episode.curate()


def policy(search: Search, scores: Scores) -> Scores:
    """Run the navigator alone, on the whole graph."""
    return _episode(search, scores).navigate(None) if scores else scores


def curated(search: Search, scores: Scores, strictness: float) -> Scores:
    """Keep those of the relevant memories that the curator has picked."""
    picked = {action.row for action in search.trail.actions if action.move == "pick"}
    return by_chance(search, {row: score for row, score in scores.items() if row in picked}, strictness)


def _episode(search: Search, scores: Scores) -> Episode:
    return Episode(Observer(search, scores), search.networks, search.query.budgets, search.trail, search.via)
