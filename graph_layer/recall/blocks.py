"""Writes the block that carries memories into a prompt. Start at `compose`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import Enum, auto
from typing import NamedTuple

from cache_policies.text.masking import holds_secret
from graph_layer.days import day_of
from graph_layer.model import CONSTRAINTS, Block
from graph_layer.recall.candidates import Candidates
from graph_layer.recall.portrait import Line
from graph_layer.recall.quotations import EXTRACT, LineWriter, Quotation, best_passage_of, excerpt, whole
from graph_layer.recall.wording import CLOSE, OPEN, Wording, asker_line, estimate_tokens
from graph_layer.retrieval.found import Found
from graph_layer.retrieval.ranking.curator import best_buys

# The portrait may take so many tokens. Its constraints may take this share of the budget if that is more, and so may
# the lines that go with every chat.
PORTRAIT_TOKENS, PORTRAIT_SHARE = 150, 0.25
# A quotation's date, speaker and punctuation take at least so many tokens, of which the date takes so many.
LINE_TOKENS, DAY_TOKENS = 17, 11
# A short note that shares its line takes about this many.
FILLER_TOKENS = 12
# So many of the best matches each have a line to themselves, and a reply among them is quoted whole.
LEADING = 3
# A note of up to this many characters says one thing, which a later one may overturn.
BRIEF = 80


@dataclass(frozen=True)
class Budget:
    """Says how many tokens a block may take."""

    tokens: int
    filled: int = 0
    """Notes that were not asked for are added only until the block has this many."""


@dataclass(frozen=True)
class Composed:
    """Holds a block, and why each of its memories is in it."""

    block: Block
    quoted: tuple[Found, ...]
    matches: tuple[str, ...]
    fillers: tuple[str, ...]


def compose(candidates: Candidates, budget: Budget, writer: LineWriter, hint: str | None = None) -> Composed | None:
    """Write a block within its budget, or return `None` if there is nothing to say.

    `hint` names a line of the wording that suggests that the model ask the user.
    """
    # 1. Pay for the lines that frame the block.
    wording, today = writer.wording, date.fromisoformat(day_of(writer.now, writer.zone))
    head = f"{OPEN}\n" + wording["today"].format(f"{today} ({wording['weekdays'].split()[today.weekday()]})")
    head += f"\n{asker_line(wording, writer.asker)}" if writer.asker else ""
    foot = f"\n{CLOSE}\n" + " ".join(wording[part] for part in (hint, "lead_in") if part) + "\n\n"
    with_secrets = list(filter(holds_secret, {memory.text for memory in candidates.memories()}))
    draft = Draft(replace(writer, with_secrets=with_secrets), candidates.later, budget.tokens)
    draft.budget -= estimate_tokens(head + foot)

    # 2. The portrait is the first to get room.
    draft.add_portrait(candidates.portrait)

    # 3. Then come the matches. An earlier reply that is asked for is of most use whole.
    matches = candidates.matches
    leading = {found.memory.id for found in matches[:LEADING]}
    reply = next((found for found in matches[:LEADING] if found.memory.is_reply), None)
    for offer, worth in best_buys(matches, LINE_TOKENS):
        draft.add(offer, Role.LEADING if offer.memory.id in leading else Role.MINOR, worth)
        if reply:
            draft.add(whole(reply), Role.LEADING)
            reply = None
    for found in draft.quoted.values():
        for note in candidates.later.get(found.memory.id, ()):
            draft.add(best_passage_of(note), Role.LEADING if found.memory.id in leading else Role.MINOR)
    asked_for = set(draft.quoted)

    # 4. The user's other notes fill what is left.
    draft.budget -= budget.tokens - budget.filled
    for note in candidates.notes:
        draft.add(best_passage_of(note), Role.FILLER)

    quoted = draft.quoted
    if not (quoted or (hint == "missing" and estimate_tokens(head + foot) <= budget.tokens)):
        return None
    matched = tuple(dict.fromkeys(found.memory.id for found in matches if found.memory.id in quoted))
    fillers = tuple(memory_id for memory_id in quoted if memory_id not in asked_for and memory_id not in matched)
    block = Block(head + draft.text() + foot, tuple(dict.fromkeys((*matched, *quoted))))
    return Composed(block, tuple(quoted.values()), matched, fillers)


def with_notice(block: str, wording: Wording, notice: str) -> str:
    """Put a line of the wording at the top of a block's text. If there is no block, make one of that line alone."""
    rest = block.removeprefix(f"{OPEN}\n") or f"{CLOSE}\n\n"
    return f"{OPEN}\n{wording[notice]}\n{rest}"


class Role(Enum):
    """Says how a quotation stands in a block."""

    STANDING = auto()
    """It goes with every chat, under a heading of its own."""
    LEADING = auto()
    MINOR = auto()
    FILLER = auto()


class _Entry(NamedTuple):
    """Holds one quotation of a draft."""

    found: Found
    role: Role
    quotation: Quotation

    @property
    def heading(self) -> str:
        return "standing" if self.role is Role.STANDING else "heading"

    def after(self, previous: "_Entry | None") -> tuple[str, int]:
        """Return its text and its tokens. A minor one does not repeat the last one's day or speaker."""
        own = self.quotation
        if self.role is Role.STANDING and not self.found.memory.name:
            return (line := f"\n- {own.words}{own.remarks}"), estimate_tokens(line)
        if (
            previous
            and previous.heading == self.heading
            and self.role in _SHARING
            and previous.quotation.day == own.day
        ):
            last = previous.quotation
            if previous.role in _SHARING and last.speaker == own.speaker and not (last.remarks or own.remarks):
                return f" {own.words}", own.tokens_of_words + 1
            return f"\n- {own.speaker}{own.words}{own.remarks}", own.tokens - DAY_TOKENS
        return f"\n- {own.day}, {own.speaker}{own.words}{own.remarks}", own.tokens


_SHARING = (Role.MINOR, Role.FILLER)


class Draft:
    """Collects a block's quotations while they fit."""

    def __init__(self, writer: LineWriter, later: Mapping[str, Sequence[Found]], budget: int) -> None:
        self.budget = budget
        self._writer, self._later = writer, later
        self._portrait_tokens = max(PORTRAIT_TOKENS, int(PORTRAIT_SHARE * budget))
        self._entries: dict[str, _Entry] = {}
        self._tokens = 0

    @property
    def quoted(self) -> dict[str, Found]:
        return {memory_id: entry.found for memory_id, entry in self._entries.items()}

    def add_portrait(self, lines: Iterable[Line]) -> list[Line]:
        """Add as many lines as fit in the portrait's share, trying each in turn, and return those."""
        shown, spent = [], dict.fromkeys((True, False), 0)
        for line in lines:
            matters_most = line.always or line.fact.fact.relation in CONSTRAINTS
            room = self._portrait_tokens - spent[line.always] if matters_most else PORTRAIT_TOKENS - sum(spent.values())
            before = self._tokens
            if self.add(line.words, Role.STANDING if line.always else Role.LEADING, worth=room, in_portrait=True):
                shown.append(line)
                spent[line.always] += self._tokens - before
        return shown

    def add(self, found: Found, role: Role, worth: float = math.inf, in_portrait: bool = False) -> bool:
        """Quote a memory with the later notes on its subject, if they all fit and it is `worth` its own tokens.

        Long notes on the subject of a long or minor match wait for their turn, or they would crowd out other matches.
        """
        if self._has(found):
            return True
        held = self._entries.get(found.memory.id)
        paid = held.quotation.tokens if held else 0
        if self._tokens - paid + _length(found) / 4 + (0 if role in _SHARING else LINE_TOKENS) > self.budget:
            return False
        if (quotation := self._writer.quotation(found)).tokens - paid > worth:
            return False
        entries = self._entries | {found.memory.id: _Entry(found, held.role if held else role, quotation)}
        brings_all = role is Role.FILLER or (role is Role.LEADING and (in_portrait or _is_brief(found)))
        for note in map(best_passage_of, self._later.get(found.memory.id, ())):
            if note.memory.id not in entries and (
                brings_all or _is_brief(note) or note.memory.amends or found.memory.amends
            ):
                entries[note.memory.id] = _Entry(
                    note, Role.MINOR if role is Role.STANDING else role, self._writer.quotation(note)
                )
        if (tokens := sum(tokens for _, tokens in self._parts(entries.values()))) > self.budget:
            return False
        self._entries, self._tokens = entries, tokens
        return True

    def text(self) -> str:
        entries = self._entries.values()
        return "".join(part for part, _ in self._parts(entry for entry in entries if not _is_repeated(entry, entries)))

    def _parts(self, entries: Iterable[_Entry]) -> Iterator[tuple[str, int]]:
        """Yield the text in pieces, with the tokens of each: the standing instructions, and then the rest by time."""
        previous = None
        for entry in sorted(entries, key=lambda entry: (entry.heading != "standing", entry.found.memory.when)):
            if not previous or previous.heading != entry.heading:
                heading = f"\n{self._writer.wording[entry.heading]}"
                yield heading, estimate_tokens(heading)
            yield entry.after(previous)
            previous = entry

    def _has(self, found: Found) -> bool:
        held = self._entries.get(found.memory.id)
        return held is not None and _length(held.found) >= _length(found)


def _is_brief(found: Found) -> bool:
    return len(found.memory.text) <= BRIEF and found.memory.role != EXTRACT


def _length(found: Found) -> int:
    return sum(end - start for start, end in found.passages)


def _is_repeated(entry: _Entry, entries: Iterable[_Entry]) -> bool:
    """Say whether a sentence that stands for a fact is also quoted as a part of its message, or for another fact."""
    memory = entry.found.memory
    if memory.role != EXTRACT:
        return False
    others = (other.found for other in entries if other.heading == entry.heading and other is not entry)
    return any(
        memory.text in excerpt(other)
        if other.memory.id in memory.sources
        else other.memory.text == memory.text and other.memory.order < memory.order
        for other in others
    )
