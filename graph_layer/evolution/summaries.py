"""Keeps MemoryBank's summaries (arXiv 2305.10250) as quotations: of each topic and day, each month, and all.

A summary keeps its quotations, so it is brought up to date from what is new alone, and outlives its sources.
"""

import math
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import cache, partial
from itertools import groupby
from uuid import uuid4

from graph_layer.days import DAY, day_of
from graph_layer.evolution.revision import Changed, Revision
from graph_layer.evolution.topics import topic_of
from graph_layer.extraction.facts import asserted
from graph_layer.extraction.statements import states
from graph_layer.index.graph import MemoryGraph
from graph_layer.index.word_index import terms
from graph_layer.model import TOPIC, Disclosure, Level, Memory, Outline, Quote
from graph_layer.passages import spoken
from graph_layer.phrases import is_outdated

QUOTES: dict[Level, int] = {"topic": 8, "day": 10, "month": 12, "overall": 12}
LONGEST_QUOTE, QUOTES_OF_MESSAGE, SENTENCES_READ = 200, 2, 30
# A quotation that is this much newer is worth one point more.
NEWER = 180 * DAY
# Summaries take at most one in this many of the places in an owner's memory.
SHARE = 4

Place = tuple[Level, str]


def places_of(graph: MemoryGraph, memory: Memory) -> list[Place]:
    """Return the level and the key of each summary that a message belongs in, lowest first."""
    day, topic = day_of(memory.created_at), topic_of(graph, memory.id)
    places: list[Place] = [("day", day), ("month", day[:7]), ("overall", "")]
    return [("topic", topic), *places] if topic else places


def summarise(changed: Changed, revision: Revision) -> None:
    """Add the changed messages to their topics' and days' summaries, and carry that up to the higher levels."""
    graph, drafts = changed.graph, dict[Place, Memory]()

    def known(place: Place) -> Memory | None:
        return drafts.get(place) or graph.summaries.get(place)

    def extend(place: Place, quotes: Iterable[Quote], parts: Iterable[Memory] = ()) -> None:
        summary = known(place) or _empty(place)
        latest = ChainMap({draft.id: draft for draft in drafts.values()}, graph.memories)
        held = [*filter(None, map(latest.get, summary.summary.parts)), *parts]
        chosen = _choose([*summary.summary.quotes, *quotes], QUOTES[place[0]])
        quoted = {quote.source for quote in chosen}
        used = (part.id for part in held if not quoted.isdisjoint(part.sources))
        if chosen:
            drafts[place] = written(summary, replace(summary.summary, quotes=chosen, parts=tuple(dict.fromkeys(used))))

    quotes_of = cache(partial(_quotes, graph))
    for place, members in _members(changed, revision).items():
        extend(place, [quote for member in members for quote in quotes_of(member)])
    for (level, key), lower in list(drafts.items()):
        if level == "day":
            days = list(filter(None, (known(("day", f"{key[:7]}-{day:02}")) for day in range(1, 32))))
            if len(days) > 1:
                fresh = [lower] if known(("month", key[:7])) else days
                quotes = [quote for day_summary in fresh for quote in day_summary.summary.quotes]
                extend(("month", key[:7]), quotes, fresh)
    for (level, key), lower in list(drafts.items()):
        if level in ("topic", "month") or (level == "day" and not known(("month", key[:7]))):
            extend(("overall", ""), lower.summary.quotes, [lower])
    revision.memories |= {draft.id: draft for draft in drafts.values() if draft != graph.memories.get(draft.id)}


def bound(changed: Changed, revision: Revision) -> None:
    """Remove the lowest and oldest summaries beyond their share, lest they crowd all else out of a small memory."""
    room = changed.capacity // SHARE
    if len(changed.graph.summaries) + len(revision.memories) <= room:
        return
    held = {summary.id: summary for summary in changed.graph.summaries.values()} | revision.memories
    listed = [summary for summary in held.values() if summary.outline and summary.text and not summary.pinned]
    listed.sort(key=lambda summary: (-list(QUOTES).index(summary.summary.level), -summary.created_at))
    revision.memories |= {summary.id: replace(summary, text="") for summary in listed[room:]}


def without(summary: Memory, gone: Collection[str], words: str) -> Memory:
    """Return a summary without what is `gone`, after the deletion of a memory that had these `words`.

    Nothing says which of a model's prose came from where, so all of that goes. The user's own prose stays unless it has
    one of the words.
    """
    outline = summary.summary
    quotes = tuple(quote for quote in outline.quotes if quote.source not in gone)
    parts = tuple(part for part in outline.parts if part not in gone)
    stays = outline.by_user and set(terms(words)).isdisjoint(terms(outline.prose))
    return written(summary, replace(outline, quotes=quotes, parts=parts, prose=outline.prose if stays else ""))


def without_value(summary: Memory, fact: Memory) -> Memory:
    """Return a summary without the quotations, or the model's prose, that give a superseded fact's value."""
    outline, has_it = summary.summary, set(terms(fact.fact.object)).issubset
    sources = (fact.id, *fact.sources)
    quotes = tuple(quote for quote in outline.quotes if quote.source not in sources or not has_it(terms(quote.text)))
    stays = outline.by_user or not has_it(terms(outline.prose))
    return written(summary, replace(outline, quotes=quotes, prose=outline.prose if stays else ""))


def requoted(summary: Memory, edited: Memory, outdated: Mapping[str, Memory]) -> Memory:
    """Return a summary that quotes the edited memory's new words, in place of its old ones and of what it `outdated`.

    A model's prose goes, since nothing says which of it came from where, unless it is all that the summary has.
    """
    outline, quotes = summary.summary, dict[str, Quote]()
    offered = [_quotation(edited, sentence) for sentence in asserted(edited.text)[:SENTENCES_READ] or [edited.text]]
    for quote in outline.quotes:
        reworded = quote.source == edited.id and quote.text not in offered
        if reworded or (quote.source in outdated and is_outdated(outdated[quote.source], quote.text)):
            old_terms = set(terms(quote.text))
            closest = max(offered, key=lambda text: len(old_terms.intersection(terms(text))))
            quotes.setdefault(closest, replace(quote, source=edited.id, text=closest))
        else:
            quotes[quote.text] = quote
    prose = outline.prose if outline.by_user or not quotes else ""
    return written(summary, replace(outline, quotes=tuple(quotes.values()), prose=prose))


def written(summary: Memory, outline: Outline, zone: tzinfo | None = UTC) -> Memory:
    """Return a summary with its text written from an outline: any prose, then the later quotations, by day."""
    quotes = [quote for quote in outline.quotes if not outline.prose or quote.order > outline.covers]
    days = groupby(quotes, lambda quote: day_of(quote.said_at, zone))
    lines = [outline.prose, *(f"{day}: " + " | ".join(quote.text for quote in listed) for day, listed in days)]
    return replace(
        summary,
        text="\n".join(filter(None, lines)),
        created_at=max((quote.said_at for quote in outline.quotes), default=summary.created_at),
        sources=tuple(dict.fromkeys(quote.source for quote in outline.quotes)),
        outline=outline,
    )


def _empty(place: Place) -> Memory:
    summary_id = uuid4().hex
    return Memory(
        summary_id, "summary", "summary", None, "", summary_id, 0, Disclosure.NOTHING, 0, outline=Outline(*place)
    )


def _members(changed: Changed, revision: Revision) -> dict[Place, list[Memory]]:
    """Return the messages that are new to each topic's and each day's summary."""
    members: dict[Place, list[Memory]] = defaultdict(list)
    for memory in changed.memories:
        if memory.kind == "message" and memory.role == "user":
            for place in places_of(changed.graph, memory)[:-2]:
                members[place].append(memory)
    for member, edge in revision.links:
        if edge.target.startswith(TOPIC):
            members["topic", edge.target].append(changed.graph.memories[member])
    return members


def _quotes(graph: MemoryGraph, message: Memory) -> list[Quote]:
    """Return a message's best sentences, which are those that hold a fact, state something or have rare words."""
    values = [fact.fact.object for fact in graph.facts_of(message.id)]
    quotes = []
    for sentence in asserted(message.text)[:SENTENCES_READ]:
        if any(value.lower() in sentence.lower() for value in message.lapsed) or is_outdated(message, sentence):
            continue
        found, has_fact = set(terms(sentence)), any(value in sentence for value in values)
        if len(found) > 1 or has_fact:
            rarity = sum(map(graph.words.rarity, found)) / graph.words.rarity("")
            worth = states(sentence) + message.is_note + 2 * has_fact + math.log1p(min(rarity, 12))
            text = _quotation(message, sentence)
            quotes.append(Quote(message.id, message.created_at, message.order, text, round(worth, 2)))
    best = sorted(quotes, key=lambda quote: -quote.worth)[:QUOTES_OF_MESSAGE]
    return [quote for quote in quotes if quote in best]


def _quotation(memory: Memory, sentence: str) -> str:
    text = " ".join(sentence.split())
    return spoken(memory.name, text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "…")


def _choose(quotes: Sequence[Quote], most: int) -> tuple[Quote, ...]:
    """Return the best quotations in the order in which they were said, less any that mostly repeats a better one."""
    ranks = [(-quote.worth - quote.said_at / NEWER, -quote.order) for quote in quotes]
    chosen: dict[int, set[str]] = {}
    for index in sorted(range(len(quotes)), key=ranks.__getitem__):
        found = set(terms(quotes[index].text))
        if not any(len(found & other) >= 0.8 * len(found | other) for other in chosen.values()):
            chosen[index] = found
        if len(chosen) == most:
            break
    return tuple(sorted((quotes[index] for index in sorted(chosen)), key=lambda quote: (quote.said_at, quote.order)))
