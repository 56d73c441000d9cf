"""Edits and deletions. Both follow provenance, so that the old words are left nowhere."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol
from uuid import uuid4

from cache_policies.language import COMMON, sentences, words
from cache_policies.ports import Clock, Vector
from graph_layer.evolution.facts import Facts, claims_of
from graph_layer.evolution.relations import restates, reworded, wording
from graph_layer.evolution.summaries import without, written
from graph_layer.extraction.facts import claims
from graph_layer.extraction.statements import telling
from graph_layer.importer import EmbedAll
from graph_layer.model import ENTITY, IMPRESSIONS, Claim, Edge, Memory, Owner, Telling, passage_texts
from graph_layer.store import UPKEEP, MemoryStore

STRUCK_OUT = "[deleted]"
# Beside a fact's own, these are no more than its phrasing.
FEW_WORDS = 3


class Eraser(Protocol):
    def descendants(self, ids: Collection[str], spared: Collection[str] = ()) -> set[str]:
        """These, and every memory, block and entry that came from them, other than by way of the spared."""

    def erase(self, owner: Owner, ids: Collection[str], rewritten: Collection[Memory], now: float) -> int:
        """Removes these items, and keeps their texts and those of `rewritten` from being learned again.

        Says how many memories went.
        """

    def drop_answers(self, memory_id: str) -> None:
        """Removes the cached answers that had it in their prompt."""

    def scrub(self) -> None:
        """After the transaction: removes whatever copies the database still has."""


@dataclass(frozen=True)
class Editor:
    store: MemoryStore
    eraser: Eraser
    facts: Facts
    embed_all: EmbedAll
    clock: Clock

    def delete(self, owner: Owner, memory: Memory) -> int:
        """Says how many memories went."""
        with self.store.transaction(owner):
            memory = self.store.get(owner.id, [memory.id]).get(memory.id, memory)
            count = self._unsay(owner, memory) if memory.claim else 0
            count += self._erase(owner, memory)
        self.eraser.scrub()
        return count

    def edit(self, owner: Owner, memory: Memory, text: str) -> None:
        """`text` is already `remembered`. The memory keeps its id, its time and its place."""
        vectors = self.embed_all(passage_texts(memory.name, text))
        with self.store.transaction(owner):
            if (old := self.store.get(owner.id, [memory.id]).get(memory.id)) is None or old.text == text:
                return
            new = replace(old, text=text, stated=self.store.raise_version(owner.id), sources=())
            if old.claim:
                self._edit_fact(owner, old, new, vectors)
            elif old.outline:
                outline = replace(old.outline, quotes=(), parts=(), prose=text, covers=0, by_user=True)
                self._erase(owner, old, written(old, outline), vectors)
            else:
                self._edit_words(owner, old, new, vectors)
        self.eraser.scrub()

    def flag(self, owner: Owner, memory: Memory, pinned: bool | None, portrait: bool | None) -> None:
        with self.store.transaction(owner):
            version = self.store.raise_version(owner.id)
            for each in self.store.get(owner.id, [memory.id]).values():
                new = each if pinned is None else replace(each, pinned=pinned)
                if portrait is not None:
                    new = replace(new, telling=Telling.STANDING if portrait else Telling.PERSONAL, stated=version)
                self.store.update(owner.id, new)
                if new.telling < each.telling:
                    self.eraser.drop_answers(each.id)

    def note(self, owner: Owner, text: str) -> Memory:
        """Adds a line to the portrait, in the user's own words."""
        vectors = dict(zip(texts := passage_texts(None, text), self.embed_all(texts), strict=True))
        with self.store.transaction(owner):
            note_id, version = uuid4().hex, self.store.raise_version(owner.id)
            note = Memory(note_id, "fact", "user", None, text, note_id, self.clock(), Telling.STANDING, version)
            return self.facts.put(owner.id, replace(note, claim=Claim("", "note", text)), vectors)

    def _edit_words(self, owner: Owner, old: Memory, new: Memory, vectors: list[Vector]) -> None:
        if old.role == "user":
            own = owner.kind == "user" and not old.name
            new = replace(new, telling=min(telling(new.text), Telling.STANDING if own else Telling.PERSONAL))
        new, found = replace(new, stated=new.stated if new.telling else 0), claims_of(owner, new)
        unchanged = [each.id for each in self.facts.of(owner.id, [old.id]) if each.claim in found]
        self._erase(owner, old, new, vectors, unchanged)
        self.facts.learn(owner.id, new, found, {})

    def _edit_fact(self, owner: Owner, old: Memory, new: Memory, vectors: list[Vector]) -> None:
        """The new text may give several facts. The first keeps the id."""
        edited = (replace(new, claim=each) for each in _claims_in(new.text, old.fact))
        first, *others = sorted(edited, key=lambda each: not restates(each, old))
        if restates(first, old):
            first = replace(first, sources=old.sources)
        else:
            self._unsay(owner, old)
        first, *others = (_placed(each, old, alone=not others) for each in (first, *others))
        self._erase(owner, old, first, [] if others else vectors)
        for each in others:
            self.facts.put(owner.id, replace(each, id=uuid4().hex), {})

    def _unsay(self, owner: Owner, fact: Memory) -> int:
        """Takes a fact's value out of the messages that gave it. One that said nothing else goes whole."""
        if not fact.fact.object or fact.fact.relation in IMPRESSIONS:
            return 0
        value, count = _value(fact), 0
        others = [each for each in self.facts.of(owner.id, fact.sources) if not value.search(each.text)]
        spared = {fact.id, *(each.id for each in others)}
        for source in fact.sources:
            # An evicted message has left quotations and replies.
            held = self.store.get(owner.id, [source]).get(source) or fact.blank(source, "message", "")
            masked = value.sub(STRUCK_OUT, held.text)
            rest = set(words(value.sub(" ", held.text))) - set(words(fact.text)) - COMMON.words("stop")
            says_more = len(rest) > FEW_WORDS or len(sentences(held.text)) > 1
            says_more = says_more or any(source in each.sources for each in others)
            kept = replace(held, text=masked, sources=()) if says_more and masked != held.text else None
            count += self._erase(owner, held, kept, spared=spared)
        return count

    def _erase(
        self,
        owner: Owner,
        old: Memory,
        new: Memory | None = None,
        vectors: Sequence[Vector] = (),
        spared: Collection[str] = (),
    ) -> int:
        """Removes a memory, or replaces it by `new`, and removes or mends all that came from it but the `spared`."""
        unquoted = old.sources if old.outline else ()
        roots = {old.id, *(each.id for each in self.store.derived(owner.id, unquoted) if each.outline)}
        reached = self.eraser.descendants(roots)
        facts = [each for each in self.store.get(owner.id, reached - {old.id}).values() if each.claim]
        standing = [each for each in facts if each.id in spared or _stands_without(each, reached)]
        doomed = self.eraser.descendants(roots, [each.id for each in standing])
        found = self.store.get(owner.id, doomed).values()
        summaries = [each for each in found if each.outline and each.id != old.id]
        gone = {*unquoted, *doomed} - {each.id for each in summaries}
        mended = [revised for each in summaries if (revised := without(each, gone, old.text)).text]
        kept = {each.id for each in (*mended, *([new] if new else ()))}
        count = self.eraser.erase(owner, doomed - kept, [old], self.clock())
        for each in mended:
            self.store.rewrite(owner.id, each, (), ())
        for each in standing:
            lost = doomed - kept if each.id in spared else doomed
            self.store.update(owner.id, replace(each, sources=tuple(key for key in each.sources if key not in lost)))
        if new:
            self._rewrite(owner.id, new, vectors)
        for each in (each for each in (*found, new) if each and each.claim):
            self.facts.resettle(owner.id, each)
            self.facts.mark(owner.id, each.sources)
        self.store.raise_version(owner.id)
        return count

    def _rewrite(self, owner: str, memory: Memory, vectors: Sequence[Vector]) -> None:
        names = () if memory.outline else self.facts.entities(memory.text)
        edges = self.facts.edges(memory) if memory.claim else [Edge("mentions", ENTITY + name) for name in names]
        self.store.undelete(owner, [memory.text])
        self.store.rewrite(owner, memory, edges, vectors)
        if memory.kind == "message" and memory.role == "user":
            self.facts.mark(owner, [memory.id])
            self.store.jobs.add(owner, UPKEEP, [memory.id], self.clock())


def _stands_without(fact: Memory, erased: set[str]) -> bool:
    """Another message says it too, or the user wrote it. A model's impression may have come from anywhere."""
    return fact.fact.relation not in IMPRESSIONS and not (fact.sources and erased.issuperset(fact.sources))


def _value(fact: Memory) -> re.Pattern[str]:
    """As a whole word, in any case, singular or plural."""
    value = re.escape(re.sub(r"(?<=[a-z]{3})s$", "", fact.fact.object))
    return re.compile(rf"(?<![a-z0-9]){value}s?(?![a-z0-9])", re.IGNORECASE)


def _claims_in(text: str, claim: Claim) -> Sequence[Claim]:
    """The text may read as the fact did, or be a statement. Failing both, all of it is the value."""
    if value := reworded(claim, text):
        return [replace(claim, object=value, place="")]
    return claims(text) or [replace(claim, object=text, place="")]


def _placed(fact: Memory, old: Memory, alone: bool) -> Memory:
    """In the portrait or out of it, as its relation asks, unless that is as it was."""
    text = fact.text if alone else wording(fact.fact, fact.text, fact.created_at)
    if fact.fact.standing == old.fact.standing or old.name:
        return replace(fact, text=text)
    return replace(fact, text=text, telling=Telling.STANDING if fact.fact.standing else Telling.PERSONAL)
