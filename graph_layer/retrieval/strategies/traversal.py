"""Runs NetworkX's searches and a random walk on a bounded subgraph around the best matches.

Each algorithm says how much of an anchor's score reaches a memory, and by which way.
"""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import combinations, islice, pairwise
from random import Random

import networkx as nx
import numpy as np

from graph_layer.index.rows import Scores, best_first, rows_of, scores_of
from graph_layer.retrieval.links import links_from
from graph_layer.retrieval.ranking.matching import match
from graph_layer.retrieval.search import Link, Search, Stage

ANCHORS, MOST_NODES, DEPTH = 5, 150, 2
# Only so many links leave a node, so that the bound leaves room for depth.
BRANCHES = 8
# A link of full strength draws a memory's score this far towards that of its source.
PULL = {"before": 0.4, "after": 0.5, "names": 0.8, "named_by": 0.5, "shares": 0.5}
REVERSED = {"before": "after", "after": "before", "names": "named_by", "named_by": "names"}
WALKS, RESTART = 200, 0.4
# Each shrinks PageRank's error by the chance of no restart, so these leave less than a thousandth of it.
ITERATIONS = 15

Algorithm = Callable[["nx.DiGraph[int]", Scores, Scores], Iterable[tuple[Link, float]]]
"""Takes the subgraph, the anchors and every node's match, and gives links, each with a score for its target."""


def traversal(algorithm: Algorithm) -> Stage:
    """Make a stage that raises each memory to the best score that the algorithm gives it."""

    def stage(search: Search, scores: Scores) -> Scores:
        anchors = {row: scores[row] for row in best_first(scores, ANCHORS) if scores[row] > 0}
        if not anchors:
            return scores
        subgraph = _subgraph_around(search, anchors)
        rows = rows_of(subgraph)
        matches = scores | scores_of(rows, match(search, rows))
        raised = dict(matches)
        # Each link that passes a score on is a step. The searches give theirs in order, and the walks the best first.
        for link, score in islice(algorithm(subgraph, anchors, matches), search.query.budgets.steps):
            search.trail.steps += 1
            if score > raised[link.target]:
                raised[link.target], search.via[link.target] = score, link
        return raised

    stage.__name__ = algorithm.__name__
    return stage


def bfs(subgraph: "nx.DiGraph[int]", anchors: Scores, matches: Scores) -> Iterable[tuple[Link, float]]:
    for anchor in anchors:
        yield from _scores_along(subgraph, nx.bfs_edges(subgraph, anchor, depth_limit=DEPTH), matches)


def dfs(subgraph: "nx.DiGraph[int]", anchors: Scores, matches: Scores) -> Iterable[tuple[Link, float]]:
    for anchor in anchors:
        yield from _scores_along(subgraph, nx.dfs_edges(subgraph, anchor, depth_limit=DEPTH + 1), matches)


def paths(subgraph: "nx.DiGraph[int]", anchors: Scores, matches: Scores) -> Iterable[tuple[Link, float]]:
    """Score what lies on the shortest path between two anchors as nearly as good as the weaker of them."""
    both_ways = subgraph.to_undirected(as_view=True)
    for first, second in combinations(anchors, 2):
        try:
            path = nx.shortest_path(both_ways, first, second)
        except nx.NetworkXNoPath:
            continue
        for source, target in pairwise(path):
            link = both_ways[source][target]["link"]
            if link.source != source:
                link = link._replace(source=source, target=target, kind=REVERSED.get(link.kind, link.kind))
            ends = anchors[first] if target == second else anchors[second]
            yield link, _pulled_towards(matches[target], ends, 1 / len(path) ** 0.5)


def walk(subgraph: "nx.DiGraph[int]", anchors: Scores, matches: Scores) -> Iterable[tuple[Link, float]]:
    """Score by random walks with restart. The seed is fixed, so that a question gets the same memories each time."""
    random, visits = Random(0), Counter[int]()
    for node in random.choices(list(anchors), [score**4 for score in anchors.values()], k=WALKS):
        while subgraph[node] and random.random() > RESTART:
            edges = subgraph[node]
            (node,) = random.choices(list(edges), [edge["weight"] for edge in edges.values()])
            visits[node] += 1
    return _by_visits(subgraph, visits, anchors, matches)


def pagerank(subgraph: "nx.DiGraph[int]", anchors: Scores, matches: Scores) -> Iterable[tuple[Link, float]]:
    """Score by personalised PageRank, as in HippoRAG (arXiv 2405.14831). Only what arrives by a link counts."""
    starts = {row: score**4 for row, score in anchors.items()}
    # The subgraph is small, so a dense matrix does. NetworkX's own `pagerank` would need SciPy.
    steps = np.asarray(nx.google_matrix(subgraph, alpha=1 - RESTART, personalization=starts))
    shares = np.full(len(subgraph), 1 / len(subgraph))
    for _ in range(ITERATIONS):
        shares = shares @ steps
    ranks = dict(zip(subgraph, shares.tolist(), strict=True))
    arrived = {row: rank - RESTART * starts.get(row, 0) / sum(starts.values()) for row, rank in ranks.items()}
    return _by_visits(subgraph, arrived, anchors, matches)


def _subgraph_around(search: Search, anchors: Scores) -> "nx.DiGraph[int]":
    subgraph: nx.DiGraph[int] = nx.DiGraph()
    subgraph.add_nodes_from(anchors)
    waiting = deque((anchor, 0) for anchor in anchors)
    while waiting and len(subgraph) < MOST_NODES:
        node, depth = waiting.popleft()
        for link in heapq.nlargest(BRANCHES, links_from(search, node), _pull):
            if link.target not in subgraph and depth + 1 < DEPTH:
                waiting.append((link.target, depth + 1))
            if not subgraph.has_edge(node, link.target):
                if search.trail.edges == search.query.budgets.edges:
                    return subgraph
                search.trail.edges += 1
                subgraph.add_edge(node, link.target, link=link, weight=_pull(link))
    return subgraph


def _pull(link: Link) -> float:
    return min(PULL[link.scored_as] * link.strength, 1)


def _pulled_towards(own: float, source: float, pull: float) -> float:
    return own + pull * (source - own)


def _scores_along(
    subgraph: "nx.DiGraph[int]", edges: Iterable[tuple[int, int]], matches: Scores
) -> Iterable[tuple[Link, float]]:
    reached: Scores = {}
    for source, target in edges:
        edge = subgraph[source][target]
        reached[target] = _pulled_towards(matches[target], reached.get(source, matches[source]), edge["weight"])
        yield edge["link"], reached[target]


def _by_visits(
    subgraph: "nx.DiGraph[int]", visits: Scores | Counter[int], anchors: Scores, matches: Scores
) -> Iterable[tuple[Link, float]]:
    most, top = max(visits.values(), default=0), max(anchors.values())
    for row, times in sorted(visits.items(), key=lambda visited: -visited[1]):
        if times > 0 and (sources := subgraph.pred[row]):
            link = max(sources.values(), key=lambda edge: edge["weight"] * matches[edge["link"].source])["link"]
            yield link, _pulled_towards(matches[row], top, (1 - RESTART) * times / most)
