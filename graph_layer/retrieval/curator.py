"""CLAUSE's Context Curator: picks passages by their marginal value, while that pays for their tokens."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from cache_policies.language import is_chinese
from graph_layer.retrieval.found import Found

# In chance of being needed, for each token.
PRICE = 0.00002
# What a memory's further passages are worth beside its best.
FURTHER = 0.25
# What is left of a passage's worth when all its words are there already. "Not" may be the only new one.
REDUNDANT = 0.6


def curate(found: Iterable[Found], budget: int, cost: Callable[[Found], int], price: float = PRICE) -> Sequence[Found]:
    """Best first, each with only its chosen passages. What does not fit is skipped, and the rest still tried."""
    offers = []
    seen: set[str] = set()
    texts: set[tuple[str | None, str, str]] = set()
    for each in found:
        text = each.best_passage
        if (said := (each.memory.name, each.memory.role, text)) in texts and not each.periods:
            continue
        texts.add(said)
        words = set(text if is_chinese(text) else text.lower().split())
        worth = each.score * (1 - (1 - REDUNDANT) * len(words & seen) / max(len(words), 1))
        seen |= words
        for count in range(1, len(each.passages) + 1):
            offer = each if count == len(each.passages) else replace(each, passages=each.passages[:count])
            tokens = cost(offer)
            offers.append((worth * FURTHER ** (count - 1), tokens, offer))
    chosen: dict[str, tuple[Found, int]] = {}
    # The best memory goes in whatever its length. After it, what gives most for a token.
    for worth, tokens, offer in offers[:1] + sorted(offers[1:], key=lambda each: -each[0] / max(each[1], 1)):
        more = tokens - chosen.get(offer.memory.id, (offer, 0))[1]
        if more <= budget and (more > 0 or offer.memory.id not in chosen) and (worth >= price * more or not chosen):
            chosen[offer.memory.id] = (offer, tokens)
            budget -= more
    return sorted((each for each, _ in chosen.values()), key=lambda each: -each.score)
