"""Fits any strategy's results to a budget, by taking passages while their marginal value pays for their tokens."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from cache_policies.text.language import is_chinese
from graph_layer.retrieval.found import Found

# Each token must buy this much chance of being needed.
PRICE = 0.00002
# Each further passage of a memory is worth this share of the one before.
FURTHER = 0.25
# A passage keeps this share of its worth when all its words are there already, since "not" may be the only new one.
REDUNDANT = 0.6
# The words of this many results are compared. The rest are taken to be redundant.
COMPARED = 20


def curate(found: Iterable[Found], budget: int, cost: Callable[[Found], int]) -> Sequence[Found]:
    """Return the results that fit the budget of tokens, best first, each with only its chosen passages.

    What does not fit is skipped, and the rest are still tried.
    """
    chosen: dict[str, tuple[Found, int]] = {}
    for offer, _ in best_buys(found):
        held, paid = chosen.get(offer.memory.id, (None, 0))
        if not (held and len(held.passages) > len(offer.passages)) and (more := cost(offer) - paid) <= budget:
            chosen[offer.memory.id] = (offer, paid + more)
            budget -= more
    return sorted((offer for offer, _ in chosen.values()), key=lambda offer: -offer.score)


def best_buys(found: Iterable[Found], framing: int = 0) -> Iterator[tuple[Found, float]]:
    """Yield the best memory, and then whatever gives most for a token, each with the most tokens that it is worth.

    `framing` is what a quotation takes besides its text.
    """
    offers = list(_offers(found))
    yield from ((offer, math.inf) for _, _, offer in offers[:1])
    for worth, _, offer in sorted(offers[1:], key=lambda option: -option[0] / (option[1] + framing + 1)):
        yield offer, worth / PRICE


def passage_tokens(text: str) -> float:
    """Estimate the fewest tokens that a text takes."""
    return len(text) / (2 if not text.isascii() and is_chinese(text) else 4)


def _offers(found: Iterable[Found]) -> Iterator[tuple[float, float, Found]]:
    """Offer each memory with its best passage, then with two, and so on.

    Each offer comes with the worth that it adds, and an estimate of its fewest tokens.
    """
    seen: set[str] = set()
    for place, result in enumerate(found):
        text = result.best_passage
        chinese = not text.isascii() and is_chinese(text)
        words = set(text if chinese else text.lower().split()) if place < COMPARED else set()
        worth = result.score * (1 - (1 - REDUNDANT) * (len(words & seen) / len(words) if words else 1))
        seen |= words
        tokens = 0.0
        for count, (start, end) in enumerate(result.passages, 1):
            tokens += passage_tokens(result.memory.text[start:end])
            offer = result if count == len(result.passages) else replace(result, passages=result.passages[:count])
            yield worth * FURTHER ** (count - 1), tokens, offer
