"""Ranks an owner's memories for a query. A strategy is a list of stages."""

from graph_layer.graph import MemoryGraph
from graph_layer.retrieval.edges import follow_edges
from graph_layer.retrieval.matching import by_vector, by_vector_and_words
from graph_layer.retrieval.query import Query, Scores, Stage

STRATEGIES: dict[str, list[Stage]] = {
    "auto": [by_vector_and_words, follow_edges],
    "hybrid": [by_vector_and_words],
    "vector": [by_vector],
}


def rank(query: Query, graph: MemoryGraph, strategy: str) -> Scores:
    """Best first, and among equals the latest."""
    scores: Scores = {}
    for stage in STRATEGIES[strategy]:
        scores = stage(query, graph, scores)
    order = sorted(scores, key=lambda item: (scores[item], graph.memories[item].order), reverse=True)
    return {item: scores[item] for item in order}
