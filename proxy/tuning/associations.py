"""Finds the everyday words and questions that a note calls to mind, since people seldom ask in its own words.

They come from the classifiers' model-written examples in the note's language, and the embedder says which are near.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from cache_policies.ports import Vector
from cache_policies.text.classifiers.examples import NOTES, Example, read_examples

# For each language, at most so many words and so many questions are embedded.
MOST_WORDS, MOST_QUESTIONS, LONGEST_QUESTION = 6_000, 2_500, 80
WORDS, QUESTIONS = 12, 4


@dataclass(frozen=True)
class Associations:
    """Holds what one note calls to mind, the nearest first. Nothing here is nearer to another note."""

    words: list[str]
    questions: list[str]


class Associator:
    """Compares notes with everyday words and questions. `keywords` finds the words in a text that carry meaning."""

    def __init__(self, embed: Callable[[str], Vector], keywords: Callable[[str], list[str]]) -> None:
        self._embed = cache(embed)
        self._keywords = keywords

    def associations(self, notes: Sequence[str], language: str) -> list[Associations]:
        examples = [example for example in self._examples if example.language == language]
        counts = Counter(word.lower() for example in examples for word in self._keywords(example.text))
        words = [word for word, count in counts.most_common(MOST_WORDS) if count > 1 and word.isalpha()]
        asking = (example.text for example in examples if example.labels == {"personal"})
        questions = [text for text in asking if len(text) <= LONGEST_QUESTION][:MOST_QUESTIONS]
        nearest = self._nearest(notes, words, WORDS), self._nearest(notes, questions, QUESTIONS)
        return [Associations(*found) for found in zip(*nearest, strict=True)]

    def by_nearness(self, note: str, words: Sequence[str]) -> list[str]:
        """Sort some words by how well each sums the note up."""
        return sorted(words, key=lambda word: -float(self._embed(word) @ self._embed(note)))

    @cached_property
    def _examples(self) -> list[Example]:
        return read_examples(NOTES)

    def _nearest(self, notes: Sequence[str], texts: Sequence[str], count: int) -> list[list[str]]:
        if not texts:
            return [[] for _ in notes]
        cosines = np.array([*map(self._embed, notes)]) @ np.array([*map(self._embed, texts)]).T
        # Some texts are near to anything, so each is measured against its mean for the other notes.
        lead = cosines - (cosines.sum(axis=0) - cosines) / max(len(notes) - 1, 1)
        owners = cosines.argmax(axis=0)
        return [
            [texts[at] for at in np.argsort(-row)[:count] if owners[at] == number] for number, row in enumerate(lead)
        ]
