"""Writes one memory as a line of a block: its day, its speaker, their own words, and what has changed since."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

from cache_policies.text.language import fold, sentences
from cache_policies.text.masking import mask
from graph_layer.days import day_of, wall_clock
from graph_layer.evolution.relations import is_paraphrase
from graph_layer.evolution.summaries import written
from graph_layer.extraction.dates import periods
from graph_layer.index.graph import MemoryGraph
from graph_layer.index.table import MOST_PERIODS, OPENING
from graph_layer.model import SPEAKERS, Memory
from graph_layer.recall.wording import Wording, estimate_tokens, quoted
from graph_layer.retrieval.found import Found

LONGEST_VALUE = 40
# A message of up to this many characters is quoted whole for one of its facts. Of a longer one, a sentence is.
BRIEF = 200
# A fact that is quoted in words from its message has this role, in place of "user".
EXTRACT = "extract"


def in_own_words(graph: MemoryGraph, fact: Memory, briefly: bool = False) -> Found:
    """Return what to quote for a fact: the message that gave it, or else the fact with a sentence of that as its text.

    With `briefly`, no other sentence of the message is taken. A fact whose message has gone, or that the user has
    rewritten, stays as it is.
    """
    sources = filter(None, map(graph.memories.get, reversed(fact.sources if fact.stated else ())))
    message = next((source for source in sources if _gives(source, fact)), None)
    quotation = _words_for(fact, message, briefly) if message else fact
    has_dates = graph.table.periods.get(graph.table.rows[quotation.id], ())
    return Found(quotation, 1.0, ((0, len(quotation.text)),), tuple(has_dates))


def _gives(message: Memory, fact: Memory) -> bool:
    """Say whether a message tells all of a fact. A fact is newer than it if `memory.llm` found it, or it was edited."""
    if message.speaks_for(fact):
        return True
    has_value = fact.fact.ended or fold(fact.fact.object) in fold(message.text)
    return has_value and not message.corrections and is_paraphrase(fact)


def _words_for(fact: Memory, message: Memory, briefly: bool) -> Memory:
    parts, value = sentences(message.text), fold(fact.fact.object)
    part = next((part for part in parts if value and value in fold(part)), None)
    if len(parts) == 1 or value == fold(message.text) or not (briefly or (part and len(message.text) > BRIEF)):
        return message
    return replace(fact, role=EXTRACT, text=part or fact.fact.object)


def whole(found: Found) -> Found:
    """Return a result with all of its text, unless some of that has been corrected."""
    return found if found.memory.corrections else replace(found, passages=((0, len(found.memory.text)),))


def best_passage_of(found: Found) -> Found:
    return replace(found, passages=found.passages[:1]) if found.passages[1:] else found


def excerpt(found: Found) -> str:
    """Join a result's passages in their order, with an ellipsis for what is left out."""
    text, parts, reached = found.memory.text, [], 0
    for start, end in sorted(found.passages):
        gap = text[reached:start]
        parts += [" … " if gap.strip() else gap, text[start:end]]
        reached = end
    return ("".join(parts) + (" …" if reached < len(text) else "")).strip()


def from_space(found: Found) -> Found:
    """Change a result's role so that a space's speakers are not quoted as the "I" and "you" of this chat."""
    role = "user" if found.memory.role == EXTRACT else found.memory.role
    return replace(found, memory=replace(found.memory, role=f"space_{role}")) if role in SPEAKERS else found


class Quotation:
    """Holds the parts of one memory's line."""

    def __init__(self, day: str, speaker: str, words: str, remarks: str) -> None:
        self.day, self.speaker, self.words, self.remarks = day, speaker, words, remarks
        self.tokens_of_words = estimate_tokens(words)
        self.tokens = estimate_tokens(f"\n- {day}, {speaker}{words}{remarks}")


@dataclass(frozen=True)
class LineWriter:
    """Writes the lines of one block."""

    wording: Wording
    now: float
    zone: tzinfo | None
    with_secrets: Sequence[str] = ()
    """Storing masks secrets, but an earlier release stored some kinds unmasked. These texts have them."""
    asker: str | None = None
    """This is the name on the message that the block is for."""

    def quotation(self, found: Found) -> Quotation:
        memory, quote = found.memory, excerpt(found)
        if memory.outline and quote == memory.text:
            quote = written(memory, memory.outline, self.zone).text
        day = day_of(memory.created_at, self.zone)
        return Quotation(day, self._speaker(memory), quoted(self._masked(quote)), self._remarks(found))

    def _speaker(self, memory: Memory) -> str:
        name = quoted(memory.name or "")[1:-1]
        if memory.claim and memory.role == "user":
            label = self.wording["paraphrase" if is_paraphrase(memory) else "portrait"]
            return f"{name}, {label}" if name else label
        if name:
            return self.wording["titled" if memory.kind == "document" else "named"].format(name)
        return self.wording["user" if memory.role == EXTRACT else memory.role]

    def _remarks(self, found: Found) -> str:
        """Say what no longer holds of a quotation, and what a "tomorrow" in it meant, which models work out badly."""
        memory, wording, dates = found.memory, self.wording, found.periods
        said_at, now = wall_clock(memory.created_at, self.zone), wall_clock(self.now, self.zone)
        if dates and (memory.role == EXTRACT or day_of(said_at) != day_of(memory.created_at)):
            dates = tuple(periods(memory.text[:OPENING], said_at)[:MOST_PERIODS])
        remarks = [
            wording["past" if period.end <= now and period.start > said_at else "date"].format(period.label)
            for period in dates
            if period.relative
            and not period.start <= said_at < period.end
            and any(start <= period.span[0] < end for start, end in found.passages)
        ]
        if memory.answering:
            remarks.append(wording["answering"] + quoted(memory.answering))
        if memory.until is not None:
            values = ", ".join(self._masked(value)[:LONGEST_VALUE] for value in memory.lapsed[:3])
            since = wording["outdated"].format(day_of(memory.until, self.zone))
            remarks.append(f"{since}: {quoted(values)}" if values else since)
        return f" [{'; '.join(remarks)}]" if remarks else ""

    def _masked(self, text: str) -> str:
        return mask(text, self.with_secrets) if self.with_secrets else text
