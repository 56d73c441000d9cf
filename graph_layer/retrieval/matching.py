"""First stages: the memories that match the query itself."""

import heapq
from collections.abc import Collection

from graph_layer.extraction.statements import asks_about_self
from graph_layer.graph import MemoryGraph
from graph_layer.model import Telling, passage_ids
from graph_layer.passages import memory_id_of
from graph_layer.retrieval.query import Query, Scores

CANDIDATES = 100
WORDS_WEIGHT = 0.7
# What people say of themselves bears on questions that hardly resemble it.
PERSONAL_BONUS = 0.15
# All the more if the question is about them: "Do I have any pets?"
SELF_BONUS = 0.28


def by_vector(query: Query, graph: MemoryGraph, scores: Scores) -> Scores:
    nearest = query.signals["cosine"] = _best(query.index.search(query.owner, query.vector, CANDIDATES))
    return {item: nearest[item] for item in query.admitted(graph, nearest)}


def by_vector_and_words(query: Query, graph: MemoryGraph, scores: Scores) -> Scores:
    words = query.signals["words"] = graph.words.search(query.text)
    best = query.admitted(graph, heapq.nlargest(CANDIDATES, words, key=words.__getitem__))
    return fuse(query, graph, {*by_vector(query, graph, scores), *best})


def fuse(query: Query, graph: MemoryGraph, ids: Collection[str]) -> Scores:
    """Adds scores rather than ranks, so that the sum still says whether anything is relevant at all."""
    cosine, words = query.signals["cosine"], query.signals["words"]
    bonus = SELF_BONUS if asks_about_self(query.text) else PERSONAL_BONUS
    unmeasured = [each for item in ids if item not in cosine for each in passage_ids(item, graph.memories[item].text)]
    cosine |= _best(query.index.compare(query.owner, query.vector, unmeasured))
    return {
        item: cosine.get(item, 0.0)
        + WORDS_WEIGHT * words.get(item, 0.0)
        + bonus * (graph.memories[item].telling >= Telling.PERSONAL)
        for item in ids
    }


def _best(cosines: dict[str, float]) -> Scores:
    """Each memory's best passage."""
    return {memory_id_of(item): cosines[item] for item in sorted(cosines, key=cosines.__getitem__)}
