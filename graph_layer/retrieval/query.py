"""Describes what is being looked for, whoever's memory it is looked for in."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from functools import cached_property

from cache_policies.ports import Vector
from cache_policies.text.classifiers import Labels
from cache_policies.text.language import fold, is_chinese, sentences
from graph_layer.days import wall_clock
from graph_layer.extraction.dates import Period, asked_range
from graph_layer.extraction.entities import entities, lookup
from graph_layer.extraction.statements import asks, asks_about_self
from graph_layer.index.names import plain_words
from graph_layer.index.table import LISTS
from graph_layer.index.word_index import terms
from graph_layer.model import Memory, MemoryKind
from graph_layer.retrieval.budgets import NO_BUDGETS, Budgets

# A longer question is read by its two ends, where people put what they ask.
LONGEST_READ = 1_200
# Names in lower case are looked for in so many words, and have at most so many.
WORDS_WITH_NAMES, LONGEST_NAME = 40, 4
_FORMS = ("first_person", "asks_when", "asks_fact", "looks_back")
TRAITS = (
    *("question_length", "question_names", "about_self", "only_tells", "personal", "wants_reply"),
    *(f"question_{name}" for name in _FORMS),
)


@dataclass(frozen=True, eq=False)
class Step:
    """Holds a sub-question and its vector."""

    text: str
    vector: Vector
    parents: tuple[int, ...] = ()
    """It needs the answers of these earlier steps."""


@dataclass(frozen=True, eq=False)
class Query:
    """Holds a question and the limits of its search. What is read from its text is worked out once, when needed."""

    text: str
    vector: Vector
    now: float
    steps: tuple[Step, ...] = ()
    kinds: Collection[MemoryKind] | None = None
    as_of: float | None = None
    for_prompt: bool = False
    """This leaves out stale replies, and earlier answers to this very question, which would only be copied."""
    depth: int = 0
    """This is how many results are wanted, if that is more than a prompt could hold."""
    zone: tzinfo | None = UTC
    """The question's dates are in this zone. `None` is the host's."""
    speaker: str | None = None
    """This is the name on the asker's message, if it has one."""
    labels: Labels | None = None
    """`Retriever.labelled` sets these, once the classifiers have weights."""
    of_space: bool = False
    """It is put to a space, where an assistant's words may be all that is known."""
    admits: Callable[[str, Memory], bool] | None = None
    """Given an owner's id and a memory, this says whether the memory passes the search's filters."""
    budgets: Budgets = NO_BUDGETS

    @cached_property
    def read(self) -> str:
        """Return the part of the text that is read: all of a short question, and the two ends of a long one."""
        half = LONGEST_READ // 2
        return self.text if len(self.text) <= LONGEST_READ else f"{self.text[:half]} {self.text[-half:]}"

    @cached_property
    def folded(self) -> str:
        return fold(self.read)

    @cached_property
    def wants_overview(self) -> bool:
        return self.has_form("asks_overview")

    @cached_property
    def overview_has_subject(self) -> bool:
        return self.has_form("overview_subject")

    @cached_property
    def words(self) -> list[str]:
        return plain_words(self.read)

    @cached_property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(terms(self.read)))

    @cached_property
    def entities(self) -> list[str]:
        return entities(self.read)

    @cached_property
    def possible_names(self) -> list[str]:
        """Return the entity key of each short run of words, since a name may be typed in lower case."""
        found = self.words[:WORDS_WITH_NAMES]
        lengths = range(1, LONGEST_NAME + is_chinese(self.read))
        runs = (found[at : at + length] for length in lengths for at in range(len(found) - length + 1))
        return list(dict.fromkeys([*self.entities, *(lookup(run) for run in runs if len("".join(run)) > 1)]))

    @cached_property
    def period(self) -> Period | None:
        """Return the time that the question speaks of, if any."""
        return self._period_in(self.read)

    @cached_property
    def limit(self) -> Period | None:
        """Return the past time that the question asks about, to which the search is limited.

        "What shall I cook tonight?" and "I ran yesterday. Tips?" have none.
        """
        if not self.period:
            return None
        now, parts = self.as_of or self.now, sentences(self.read)
        asking = " ".join(filter(asks, parts)) if len(parts) > 1 else self.read
        period = self.period if asking == self.read else self._period_in(asking)
        if not period or period.start > now:
            return None
        return period if period.end <= now or LISTS.pattern("looks_back").search(fold(asking)) else None

    @cached_property
    def about_self(self) -> bool:
        return asks_about_self(self.read)

    @cached_property
    def personal(self) -> bool:
        """Say whether a good answer depends on who asks."""
        labels = self.labels
        # Where the classifiers are in doubt, the form of "what is my ..." settles it.
        return bool(labels and (labels.personal or (self.about_self and not labels.general))) or self.wants_overview

    @cached_property
    def wants_reply(self) -> bool:
        """Say whether it refers to something that the model said."""
        return bool(self.labels and self.labels.earlier_reply)

    def has_form(self, name: str) -> bool:
        return LISTS.pattern(name).search(self.folded) is not None

    @cached_property
    def traits(self) -> list[float]:
        sizes = map(math.log1p, (len(self.terms), len(self.entities)))
        meaning = self.about_self, not asks(self.read), self.personal, self.wants_reply
        return [*sizes, *meaning, *(self.has_form(name) for name in _FORMS)]

    def _period_in(self, text: str) -> Period | None:
        now = self.as_of or self.now
        ahead = wall_clock(now, self.zone) - now
        period = asked_range(text, now + ahead)
        return replace(period, start=period.start - ahead, end=period.end - ahead) if period and ahead else period
