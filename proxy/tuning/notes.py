"""Picks out of a user's memory the words that may go into a model's weights.

Weights cannot forget, so in doubt a sentence is left out.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cache_policies.text.language import sentences
from cache_policies.text.masking import MASK, mask
from graph_layer.extraction.statements import states
from graph_layer.model import IMPRESSIONS, STRUCK_OUT, Memory
from graph_layer.phrases import carried, is_outdated, phrase
from proxy.archive.records import MemoryRecord

# A correction such as "sorry, Tuesday" is about the nearest statement within this many turns before it.
AMENDS_WITHIN = 4


@dataclass(frozen=True)
class Note:
    """Holds what is left of one memory once all that is outdated or secret has been taken out."""

    id: str
    text: str
    is_quotation: bool = True
    """The text is in the user's own words, and is not a fact's."""
    relations: tuple[str, ...] = ()
    """These are the relations of its facts, such as "job", which the text itself may not name."""


class UserMemory:
    """Reads the notes in one compartment of a user's archive."""

    def __init__(self, user: str, records: Sequence[MemoryRecord]) -> None:
        self.user = user
        self.memories = {record.memory.id: record.memory for record in records}
        self._facts = defaultdict[str, list[Memory]](list)
        for record in records:
            if record.memory.claim:
                for source in {*record.memory.sources, *record.derived_from}:
                    self._facts[source].append(record.memory)
        amended = self._amended(records)
        self._amended_ids = amended | {fact.id for message in amended for fact in self._facts[message]}

    def notes(self) -> list[Note]:
        """Return the user's notes, oldest first. A fact is one only if no message that is kept tells it."""
        notes, told = [], set[str]()
        own = (memory for memory in self.memories.values() if self._is_own(memory))
        for memory in sorted(own, key=lambda memory: (memory.kind == "fact", memory.first_said, memory.order)):
            if memory.id in told or not (text := self.holding_text(memory)):
                continue
            if memory.claim:
                notes.append(Note(memory.id, text, False, (memory.fact.relation,)))
                continue
            facts = [fact for fact in self._facts[memory.id] if fact.holds and _tells(memory, text, fact)]
            told.update(fact.id for fact in facts)
            notes.append(Note(memory.id, text, True, tuple(sorted({fact.fact.relation for fact in facts}))))
        return notes

    def holding_text(self, memory: Memory) -> str:
        """Return the sentences of a message or a fact that hold now and have no secret. There may be none."""
        if memory.id in self._amended_ids:
            return ""
        # Storing masks secrets, but an earlier release stored some kinds unmasked.
        text = mask(memory.text)
        if memory.claim:
            return text if memory.holds and _is_whole(text) else ""
        outdated = {phrase(fact.fact.object) for fact in self._outdated_facts(memory)}
        outdated |= {phrase(value) for value in memory.lapsed}
        said = sentences(text)
        located = {value for sentence in said for value in carried(sentence, outdated)}
        if outdated - located or not (memory.current or outdated):
            return ""
        statements = [sentence for sentence in said if states(sentence)] or said
        kept = [
            sentence
            for sentence in statements
            if _is_whole(sentence) and not carried(sentence, outdated) and not is_outdated(memory, sentence)
        ]
        question = mask(memory.answering)
        return " ".join([question, *kept]).strip() if kept and _is_whole(question) else ""

    def _is_own(self, memory: Memory) -> bool:
        """Say whether this user stated the memory as a note, or pinned it. A group chat has other speakers too."""
        is_users = memory.role == "user" and (memory.name or self.user).casefold() == self.user.casefold()
        if memory.claim:
            return is_users and memory.fact.relation not in IMPRESSIONS
        return is_users and memory.kind == "message" and (memory.is_note or memory.pinned)

    def _outdated_facts(self, message: Memory) -> list[Memory]:
        """Return a message's superseded facts, with those that a later sentence of the same message replaced."""
        facts = self._facts[message.id]
        holding = {fact.text for fact in facts if fact.until is None}
        return [fact for fact in facts if fact.text not in holding]

    def _amended(self, records: Iterable[MemoryRecord]) -> set[str]:
        """Return the ids of the statements that the user corrected in their next few turns."""
        before = {
            record.memory.id: edge.target
            for record in records
            for edge in record.edges
            if edge.kind in ("follows", "answers")
        }
        amended = set()
        for memory in self.memories.values():
            for _ in range(AMENDS_WITHIN if memory.amends else 0):
                if not (earlier := self.memories.get(before.get(memory.id, ""))):
                    break
                if earlier.is_statement:
                    amended.add(earlier.id)
                    break
                memory = earlier
        return amended


def _is_whole(text: str) -> bool:
    return MASK not in text and STRUCK_OUT not in text


def _tells(message: Memory, kept: str, fact: Memory) -> bool:
    """Say whether what is kept of a message still tells one of its facts."""
    return fact.stated <= message.stated and (kept == message.text or bool(carried(kept, [phrase(fact.fact.object)])))
