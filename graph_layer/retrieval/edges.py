"""One step of spreading activation (Collins and Loftus, 1975) from the best matches."""

import heapq
from collections.abc import Iterator

from graph_layer.graph import MemoryGraph
from graph_layer.retrieval.matching import fuse
from graph_layer.retrieval.query import Query, Scores

SEEDS = 8
# How far a neighbour's score is drawn towards its seed's.
PULL = {"answers": 0.6, "follows": 0.3, "mentions": 0.5}
# A name that is everywhere links nothing in particular.
MOST_LINKS = 12


def follow_edges(query: Query, graph: MemoryGraph, scores: Scores) -> Scores:
    seeds = heapq.nlargest(SEEDS, sorted(scores), key=scores.__getitem__)
    steps = [(seed, other, pull) for seed in seeds for other, pull in _linked(graph, seed)]
    direct = scores | fuse(query, graph, query.admitted(graph, {step[1] for step in steps} - scores.keys()))
    spread = dict(direct)
    for seed, other, pull in steps:
        if other in direct:
            spread[other] = max(spread[other], direct[other] + pull * (direct[seed] - direct[other]))
    return spread


def _linked(graph: MemoryGraph, seed: str) -> Iterator[tuple[str, float]]:
    for other, kind in graph.neighbours(seed, MOST_LINKS):
        if kind == "mentions":
            mentions = len(graph.links.pred[other])
            if 1 < mentions <= MOST_LINKS:
                yield from ((item, PULL[kind] / (mentions - 1) ** 0.5) for item in graph.links.pred[other])
        elif kind in PULL:
            yield other, PULL[kind]
