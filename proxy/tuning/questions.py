"""Turns notes into questions and answers, with no LLM and no knowledge of their subjects.

A question puts a few words into a frame, is an everyday one that is near to the note, or shows the note with a gap.
The answer names the note's topic, and then gives the note. A small model can get from "dog" to the topic "greyhound" by
what it knows already, but not to a note that starts with "We adopted".
"""

import re
import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from random import Random
from typing import Any

from cache_policies.guards.languages import language_of, likeliest_code
from cache_policies.ports import Vector
from cache_policies.text.language import COMMON, HAN, LETTERS, fold
from graph_layer.passages import spans
from proxy.tuning.associations import Associations, Associator
from proxy.tuning.examples import Example, Turn
from proxy.tuning.notes import Note

# In each epoch, a note gets so many questions of each kind: about its own words, about words that it calls to mind,
# from everyday life, and with a gap.
ABOUT, ASSOCIATED, EVERYDAY, WITH_GAP = 3, 5, 2, 1
MOST_KEYWORDS = 3
# A longer note is cut into parts of at most this many characters, each of which is asked about.
LONGEST_ANSWER = 240
GAP = "___"

# Without spaces, a keyword is a run of katakana, or a few Chinese or Thai characters. Hiragana is mostly grammar.
_KEYWORD = re.compile(rf"[{HAN}]{{1,2}}|[\u30a0-\u30ff]+|[\u0e00-\u0e7f]{{1,6}}|{LETTERS}(?:['’:.-]{LETTERS})*")


@dataclass(frozen=True)
class _Part:
    note: Note
    text: str
    keywords: list[str]
    frames: Mapping[str, Any]
    topic: str
    associations: Associations


class Questions:
    """Writes examples about a user's notes."""

    def __init__(self, notes: Sequence[Note], embed: Callable[[str], Vector]) -> None:
        frames = tomllib.loads(files(__package__).joinpath("frames.toml").read_text("utf-8"))
        texts = {note.text[start:end]: note for note in notes for start, end in spans(note.text, LONGEST_ANSWER, None)}
        languages = {text: language_of(text) or likeliest_code(text) for text in texts}
        associator, topics, self._parts = Associator(embed, _keywords), set[str](), []
        for language in dict.fromkeys(languages.values()):
            own = [text for text in texts if languages[text] == language]
            for text, associations in zip(own, associator.associations(own, language), strict=True):
                keywords = _keywords(text) or [text]
                topic = _topic(associator.by_nearness(text, keywords), associations, topics)
                topics.add(fold(topic))
                # The names of relations are English words.
                named = _keywords(" ".join(texts[text].relations).replace("_", " ")) if language == "en" else []
                keywords += [word for word in named if word not in keywords]
                own_frames = frames.get(language, frames["other"])
                self._parts.append(_Part(texts[text], text, keywords, own_frames, topic, associations))
        self._notes_with = Counter(word for part in self._parts for word in set(map(fold, part.keywords)))

    def draw(self, random: Random) -> Iterator[Example]:
        """Yield one epoch's examples. Each call words its questions anew."""
        for part in self._parts:
            told = part.frames["quotation" if part.note.is_quotation else "fact"].format(part.text)
            answer, everyday = part.frames["topic"].format(part.topic) + told, part.associations.questions
            questions = [self._about(part, part.keywords, random) for _ in range(ABOUT)]
            questions += [
                self._about(part, part.associations.words or part.keywords, random) for _ in range(ASSOCIATED)
            ]
            questions += random.sample(everyday, min(len(everyday), EVERYDAY))
            questions += [_with_gap(part, random) for _ in range(WITH_GAP)]
            for question in questions:
                yield Example((Turn("user", question), Turn("assistant", answer, True)), f"memory {part.note.id}")

    def _about(self, part: _Part, words: Sequence[str], random: Random) -> str:
        """Ask with a few of the words. One that many notes share is seldom chosen, since it cannot tell them apart."""
        weights = [1 / max(self._notes_with[fold(word)], 1) for word in words]
        chosen = dict.fromkeys(random.choices(words, weights, k=random.randint(1, MOST_KEYWORDS)))
        return str(random.choice(part.frames["about"]).format(part.frames["between"].join(chosen)))


def _topic(keywords: Sequence[str], associations: Associations, taken: Collection[str]) -> str:
    """Choose the first keyword that is no other note's topic. An everyday word is better, since a model knows it."""
    free = [word for word in keywords if fold(word) not in taken] or keywords
    return next((word for word in free if word.lower() in associations.words), free[0])


def _keywords(text: str) -> list[str]:
    stop = COMMON.words("stop")
    spaced = re.sub(f"[{HAN}]", lambda found: " " if found[0] in stop else found[0], text)
    return list(dict.fromkeys(word for word in _KEYWORD.findall(spaced) if fold(word) not in stop))


def _with_gap(part: _Part, random: Random) -> str:
    words = list(_KEYWORD.finditer(part.text))
    gap = random.choice([word for word in words if word[0] in part.keywords] or words) if words else None
    shown = part.text[: gap.start()] + GAP + part.text[gap.end() :] if gap else part.text
    return str(random.choice(part.frames["gap"]).format(shown))
