"""BM25 over English words and Chinese characters (Robertson and Zaragoza, 2009)."""

import math
from collections import Counter, defaultdict
from itertools import pairwise

from cache_policies.language import COMMON, is_chinese, stem, words

K1, B = 1.2, 0.5
# BM25+ (Lv and Zhai, 2011): a term counts for something, however long the text.
DELTA = 1.0
# Enough for any question, and a bound on the work that a pasted book can cause.
LONGEST_TEXT = 20_000


def terms(text: str) -> list[str]:
    """Stems of the content words. Chinese, having no spaces, gives its characters and their pairs."""
    stop, found = COMMON.words("stop"), words(text[:LONGEST_TEXT])
    pairs = [a + b for a, b in pairwise(found) if is_chinese(a) and is_chinese(b) and not (a in stop and b in stop)]
    return [stem(word) for word in found if word not in stop] + pairs


class WordIndex:
    def __init__(self) -> None:
        self._postings: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._lengths: dict[str, int] = {}
        self._total = 0

    def add(self, item: str, text: str) -> None:
        counts = Counter(terms(text))
        for term, count in counts.items():
            self._postings[term][item] = count
        self._lengths[item] = counts.total()
        self._total += counts.total()

    def remove(self, item: str, text: str) -> None:
        for term in set(terms(text)):
            del self._postings[term][item]
            if not self._postings[term]:
                del self._postings[term]
        self._total -= self._lengths.pop(item)

    def search(self, text: str) -> dict[str, float]:
        """Scores scaled so that 1 is a text of average length that has each of the query's terms once."""
        if not self._total:
            return {}
        count, lengths = len(self._lengths), self._lengths
        per_term = K1 * B * count / self._total
        scores: defaultdict[str, float] = defaultdict(float)
        best = 0.0
        for term in dict.fromkeys(terms(text)):
            items = self._postings.get(term, {})
            # An unknown term counts as a rare one. Any more, and it would drown the rest in a small memory.
            rarity = math.log((count + 1) / (max(len(items), 1) - 0.5))
            best += rarity
            for item, times in items.items():
                frequency = times * (K1 + 1) / (times + K1 * (1 - B) + per_term * lengths[item])
                scores[item] += rarity * (frequency + DELTA) / (1 + DELTA)
        return {item: score / best for item, score in scores.items()}
