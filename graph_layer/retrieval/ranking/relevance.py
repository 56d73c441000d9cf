"""Decides which of the ranked memories are worth a place in a prompt. `strictness`, from 0 to 1, raises the bar."""

import numpy as np

from graph_layer.index.rows import Scores, rows_of
from graph_layer.retrieval.ranking.matching import match
from graph_layer.retrieval.search import Search

RELEVANT = 0.45
# Nothing is recalled unless one memory has this chance of being needed: more, the less its plain match bears that out.
OPENING_MATCHES, OPENING_CHANCES = (0.3, 0.5), (0.22, 0.06)
# After that, a memory must be about as likely as one picked at random.
BESIDE_RANDOM, HIGHEST_FLOOR = 0.4, 0.07
# The fit may be wrong on memories unlike those that it saw. A match this close needs no chance.
CLOSE_MATCH = 0.9
# A request that surely does not depend on who asks is not sent the asker's notes on the off chance.
GENERAL_FLOOR = 0.02


def by_match(search: Search, scores: Scores, strictness: float) -> Scores:
    """Keep the relevant memories, where the scores are on the scale of a cosine."""
    return {row: score for row, score in scores.items() if score >= RELEVANT + 0.3 * strictness}


def by_chance(search: Search, scores: Scores, strictness: float) -> Scores:
    """Keep the relevant memories, where the scores are the fitted stages' chances of being needed."""
    if not scores:
        return scores
    rows, chances = rows_of(scores), np.array([*scores.values()]) - strictness / 2
    matches = match(search, rows)
    close = matches >= CLOSE_MATCH + strictness
    if not (close | (chances >= np.interp(matches, OPENING_MATCHES, OPENING_CHANCES))).any():
        return {}
    floor = min(HIGHEST_FLOOR, BESIDE_RANDOM / max(search.graph.words.texts, 1))
    query = search.query
    is_general = bool(query.labels and query.labels.general) and not query.has_form("first_person")
    floors = np.where(search.own_notes[rows] & is_general, max(floor, GENERAL_FLOOR), floor)
    return {row: scores[row] for row in rows[close | (chances >= floors)].tolist()}
