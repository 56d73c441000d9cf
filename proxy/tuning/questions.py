"""Turns notes into questions and answers, with no model and no knowledge of their subjects.

A question puts a few of a note's words into a frame, or shows the note with a gap. The answer is always the note. The
frames are drawn at random, so only the note's words can tell the model which note is wanted.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from random import Random
from typing import Any

from cache_policies.guards.languages import language_of, likeliest_code
from cache_policies.text.language import COMMON, HAN, LETTERS, fold
from graph_layer.passages import spans
from proxy.tuning.examples import Example, Turn
from proxy.tuning.notes import Note

# In each epoch, a note gets so many questions about its words, and so many with a gap.
ABOUT, WITH_GAP = 7, 1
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


class Questions:
    """Writes examples about a user's notes."""

    def __init__(self, notes: Sequence[Note]) -> None:
        frames = tomllib.loads(files(__package__).joinpath("frames.toml").read_text("utf-8"))
        texts = {note.text[start:end]: note for note in notes for start, end in spans(note.text, LONGEST_ANSWER, None)}
        self._parts = []
        for text, note in texts.items():
            language = language_of(text) or likeliest_code(text)
            keywords = _keywords(text) or [text]
            # The names of relations are English words.
            named = _keywords(" ".join(note.relations).replace("_", " ")) if language == "en" else []
            keywords += [word for word in named if word not in keywords]
            self._parts.append(_Part(note, text, keywords, frames.get(language, frames["other"])))
        self._notes_with = Counter(word for part in self._parts for word in set(map(fold, part.keywords)))

    def draw(self, random: Random) -> Iterator[Example]:
        """Yield one epoch's examples. Each call words its questions anew."""
        for part in self._parts:
            answer = part.frames["quotation" if part.note.is_quotation else "fact"].format(part.text)
            questions = [self._about(part, random) for _ in range(ABOUT)]
            questions += [_with_gap(part, random) for _ in range(WITH_GAP)]
            for question in questions:
                yield Example((Turn("user", question), Turn("assistant", answer, True)), f"memory {part.note.id}")

    def _about(self, part: _Part, random: Random) -> str:
        """Ask with a few keywords. One that many notes share is seldom chosen, since it cannot tell them apart."""
        weights = [self._weight(word) for word in part.keywords]
        chosen = dict.fromkeys(random.choices(part.keywords, weights, k=random.randint(1, MOST_KEYWORDS)))
        return str(random.choice(part.frames["about"]).format(part.frames["between"].join(chosen)))

    def _weight(self, word: str) -> float:
        return 1 / self._notes_with[fold(word)]


def _keywords(text: str) -> list[str]:
    stop = COMMON.words("stop")
    spaced = re.sub(f"[{HAN}]", lambda found: " " if found[0] in stop else found[0], text)
    return list(dict.fromkeys(word for word in _KEYWORD.findall(spaced) if fold(word) not in stop))


def _with_gap(part: _Part, random: Random) -> str:
    words = list(_KEYWORD.finditer(part.text))
    gap = random.choice([word for word in words if word[0] in part.keywords] or words) if words else None
    shown = part.text[: gap.start()] + GAP + part.text[gap.end() :] if gap else part.text
    return str(random.choice(part.frames["gap"]).format(shown))
