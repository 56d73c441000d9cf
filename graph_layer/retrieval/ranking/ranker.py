"""Ranks memories with fitted networks in two stages: by what each is itself, and then by what it is linked to."""

import math

import numpy as np

from graph_layer.days import DAY
from graph_layer.index import table
from graph_layer.index.rows import Floats, Rows, Scores, best, best_first, rows_of, scores_of
from graph_layer.retrieval import query
from graph_layer.retrieval.links import LINK_KINDS, links_from, mention_features
from graph_layer.retrieval.ranking.matching import WORDS_WEIGHT, candidates, spoken_by_named
from graph_layer.retrieval.ranking.network import chance
from graph_layer.retrieval.search import Link, Search

SEEDS = 5
# So many of the direct stage's best go on, and so many of them bring their neighbours in the conversation.
KEPT, WITH_NEIGHBOURS = 70, 20
FURTHER = 0.25

OWN = (
    *table.TRAITS,
    *query.TRAITS,
    *("size", "known", "rarest", "names_speaker", "has_period", "best_cosine", "best_words", "lead"),
    *("cosine", "cosine_gap", "words", "words_share", "covered", "match_gap", "match_rank"),
    *(
        "has_rarest",
        "subject",
        "speaker",
        "other_speaker",
        "title",
        "title_whole",
        "has_title",
        "said_then",
        "said_after",
        "about_then",
        "age",
        "typical",
    ),
)
AROUND = ("before", "after", "second_before", "second_after")
LINKED = (
    *OWN,
    *(
        "direct",
        "direct_gap",
        "direct_rank",
        "best_direct",
        "near_best",
        "in_company",
        "stretch",
        "conversation",
        "conversation_share",
    ),
    *("like_best", "like_leading"),
    *("window", "near_window", "asked_before", "same_before", "same_after", "opens", "uncovered", "uncovered_by_three"),
    *(f"{place}_{name}" for place in AROUND for name in ("words", "direct")),
    *(f"link_{kind}" for kind in LINK_KINDS),
    *(f"link_{kind}_completes" for kind in LINK_KINDS[2:]),
    *("link_new", "leads_on", "link_from_title", "link_as_asked", "link_early"),
)
_FIRST_LINK = LINKED.index("link_before")
_ENDS_ASKING = table.TRAITS.index("ends_asking")


def direct(search: Search, scores: Scores) -> Scores:
    """Score each candidate by its chance of being needed, from its own features."""
    rows = candidates(search)
    return scores_of(rows, chance(search.networks["direct"](own_features(search, rows)))) if len(rows) else {}


def linked(search: Search, scores: Scores) -> Scores:
    """Score the best candidates and their neighbours again, now also by what they are linked to."""
    if not scores:
        return scores
    rows, features = linked_features(search, scores)
    return _varied(search, scores_of(rows, chance(search.networks["linked"](features))))


def _varied(search: Search, scores: Scores) -> Scores:
    """Lower all but the best passage under each title or heading, since they would crowd out the next hop."""
    if not search.graph.names.titled:
        return scores
    best_of: dict[tuple[str, str | None], int] = {}
    for row in sorted(scores, key=lambda row: -scores[row]):
        memory = search.table.memories[row]
        if memory.kind == "document" and best_of.setdefault((memory.conversation, memory.name), row) != row:
            scores[row] *= FURTHER
    return scores


def own_features(search: Search, rows: Rows) -> Floats:
    """Return the features named in `OWN`. Some are relative to the best of `rows`, so include the best matches."""
    words, period, said = search.words, search.query.period, search.table.said[rows]
    cosine, worded, speaker = search.cosines(rows), words.scores[rows], spoken_by_named(search, rows)
    match = cosine + WORDS_WEIGHT * worded
    ordered = np.sort(match)
    title = np.array([words.titled.get(row, (0, 0)) for row in rows.tolist()]).T if words.titled else np.zeros(2)
    common = [
        *search.query.traits,
        math.log(max(search.graph.words.texts, 1)),
        words.known,
        words.rarest,
        bool(words.speakers),
        bool(period),
        cosine.max(),
        worded.max(),
        ordered[-1] - ordered[-min(10, len(rows))],
    ]
    columns = [
        cosine,
        cosine - cosine.max(),
        worded,
        worded / (worded.max() + 0.05),
        words.share(words.bits[rows]),
        match - ordered[-1],
        np.log1p(len(rows) - np.searchsorted(ordered, match, "right")),
        words.bits[rows] & 1,
        search.table.speaker[rows] == words.speakers[0] if words.speakers else 0,
        speaker,
        (1 - speaker) * bool(words.speakers),
        *title,
        title[0] > 0,
        (said >= period.start) & (said < period.end) if period else 0,
        (said >= period.end) * np.exp(-abs(said - period.end) / (7 * DAY)) if period else 0,
        search.mentions_period(rows, period.start, period.end) if period else 0,
        (said.max() - said) / (np.ptp(said) + DAY),
        # A memory that is like all the others is near to any question.
        search.index.between(vectors := search.vectors(rows), vectors.mean(axis=0)),
    ]
    features = np.empty((len(OWN), len(rows)), np.float32)
    features[: len(table.TRAITS)] = search.table.traits[rows].T
    features[len(table.TRAITS) : -len(columns)] = np.array(common)[:, None]
    for at, column in enumerate(columns, len(OWN) - len(columns)):
        features[at] = column
    return features.T


def linked_features(search: Search, scores: Scores) -> tuple[Rows, Floats]:
    """Return the best candidates and what they are linked to, with the features named in `LINKED`."""
    words, before, after = search.words, search.table.before, search.table.after
    ranked = best_first(scores, max(KEPT, search.query.depth))
    links = [link for seed in ranked[:SEEDS] for link in links_from(search, seed)]
    leading = rows_of(ranked[:WITH_NEIGHBOURS])
    further = (column[column[leading[: 2 * SEEDS]]] for column in (before, after))
    reached = _promising(search, links, scores)
    rows = np.unique(np.concatenate([ranked, reached, before[leading], after[leading], *further]))
    rows = rows[search.allowed[rows]]
    own = own_features(search, rows)
    logits = search.networks["direct"](own)
    # A memory's merit is its direct score relative to the best, or 0 if it is no candidate.
    merit = np.zeros(search.table.size, np.float32)
    merit[rows] = np.exp((logits - logits.max()) / 2)
    around = np.array([before[rows], after[rows], before[before[rows]], after[after[rows]]])
    bits, first = words.bits[rows], rows_of(ranked[:3])
    # The best is measured against the runner-up.
    rival = np.where(rows == first[0], words.bits[first[-1 if len(first) < 3 else 1]], words.bits[first[0]])
    near_bits = bits | words.bits[around[0]] | words.bits[around[1]]
    shares = words.share(
        np.array(
            [
                near_bits | words.bits[around[2]] | words.bits[around[3]],
                near_bits,
                bits & ~rival,
                bits & ~np.bitwise_or.reduce(words.bits[first]),
            ]
        )
    )
    conversation, numbers, speakers = words.in_conversation(rows), search.table.conversation, search.table.speaker
    company = np.unique(numbers[rows], return_inverse=True)[1]
    alike = search.index.between(search.vectors(rows), search.vectors(first)) * (rows[:, None] != first)
    columns = [
        logits,
        logits - logits.max(),
        np.log1p((-logits).argsort().argsort()),
        np.full(len(rows), logits.max()),
        (numbers[rows] == numbers[first, None]).T @ merit[first],
        np.log1p(np.bincount(company, merit[rows])[company] - merit[rows]),
        merit[around].sum(axis=0) + merit[before[around[2]]] + merit[after[around[3]]],
        conversation,
        conversation / (conversation.max() + 0.05),
        alike.max(axis=1),
        alike @ merit[first] / merit[first].sum(),
        *shares[:2],
        search.table.traits[around[0], _ENDS_ASKING] * merit[around[0]],
        *((speakers[around[:2]] == speakers[rows]) & (speakers[rows] > 0)),
        around[0] == table.NOTHING,
        *shares[2:],
        *(
            column
            for place in around
            for column in (words.scores[place] / (words.scores[rows].max() + 0.05), merit[place])
        ),
        *_link_features(search, rows, links, merit),
    ]
    return rows, np.hstack([own, np.array(columns, np.float32).T])


def _promising(search: Search, links: list[Link], scores: Scores) -> Rows:
    """Return the targets of the links that are strong and add most of the question's words to their source's."""
    sources, targets = rows_of(link.source for link in links), rows_of(link.target for link in links)
    words = search.words
    new = words.share(words.bits[targets] & ~words.bits[sources])
    worth = np.array([link.strength * scores[link.source] ** 0.5 * (1 + (link.kind == "names")) for link in links])
    return best(targets, worth * (0.2 + new), KEPT)


def _link_features(search: Search, rows: Rows, links: list[Link], merit: Floats) -> Floats:
    features = np.zeros((len(LINKED) - _FIRST_LINK, len(rows)), np.float32)
    places, words = {row: at for at, row in enumerate(rows.tolist())}, search.words
    if not (links := [link for link in links if link.target in places]):
        return features
    sources, targets = rows_of(link.source for link in links), rows_of(link.target for link in links)
    kinds, at = rows_of(LINK_KINDS.index(link.scored_as) for link in links), rows.searchsorted(targets)
    # What the question itself names is no bridge to anything new.
    bridges = np.array([bool(link.entity) and link.entity not in words.entities for link in links])
    pull = np.array([link.strength for link in links], np.float32) * merit[sources]
    completes = pull * words.share(words.bits[targets] & ~words.bits[sources])
    np.maximum.at(features, (kinds, at), pull)
    np.maximum.at(features, (kinds[kinds > 1] + len(LINK_KINDS) - 2, at[kinds > 1]), completes[kinds > 1])
    np.maximum.at(features[-5], at, pull * bridges)
    np.maximum.at(features[-4], rows.searchsorted(sources), completes * bridges)
    for link, place in zip(links, at.tolist(), strict=True):
        if link.kind == "names":
            from_title = link.source in words.titled
            weight = link.strength * max(merit[link.source], from_title / 2)
            values = weight * np.array([from_title, *mention_features(search, link)])
            features[-3:, place] = np.maximum(features[-3:, place], values)
    # The link that explains a memory is the one that pulls it furthest above its own merit.
    for index in np.argsort(pull).tolist():
        if pull[index] > merit[links[index].target]:
            search.via[links[index].target] = links[index]
    return features
