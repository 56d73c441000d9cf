"""Chooses the standing facts that make up a portrait."""

from collections.abc import Iterable

from graph_layer.days import DAY
from graph_layer.model import PORTRAIT, Memory

MOOD_LASTS = 2 * DAY
# This is more lines than could fit in a block.
MOST = 60


def portrait_facts(
    standing: Iterable[Memory], now: float, as_of: float | None = None
) -> tuple[list[Memory], list[Memory]]:
    """Return those that go with every chat, and the others. Each list has constraints first, and then the latest.

    With `as_of`, they are those that had been said by then, and still held.
    """
    said = (fact for fact in standing if fact.claim and fact.said_by(as_of))
    held = (fact for fact in said if fact.current_at(as_of))
    lasting = (fact for fact in held if fact.fact.relation != "mood" or now - fact.created_at < MOOD_LASTS)
    ordered = sorted(lasting, key=lambda fact: (rank(fact), -fact.stated, fact.order))
    always = [fact for fact in ordered if _goes_always(fact)]
    return always[:MOST], [fact for fact in ordered if not _goes_always(fact)][:MOST]


def _goes_always(fact: Memory) -> bool:
    """Say whether a fact is a standing instruction, or was put in the portrait by hand."""
    claim = fact.fact
    # A line that was added has its text as its object. A fact that an edit has made unreadable is a note without one.
    was_added = claim.relation == "note" and bool(claim.object)
    return claim.relation == "instruction" or not claim.standing or was_added


def rank(fact: Memory) -> int:
    """Return a fact's place in `PORTRAIT`. One that the user has put in the portrait by hand counts as a note."""
    return PORTRAIT.index(fact.fact.relation if fact.fact.standing else "note")
