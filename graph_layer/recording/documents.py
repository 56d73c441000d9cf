"""Cuts a document into the passages that become its memories."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from cache_policies.keys import digest
from graph_layer.model import Memory, Message
from graph_layer.passages import UNDER, spans

LONGEST_PASSAGE = 1_500
# A name is embedded and quoted with each passage, and must leave room for it.
LONGEST_TITLE = 200

_MARKS = re.compile(
    r"^[ \t]*(?P<fence>`{3,}(?=[^`\n]*$)|~{3,})(?P<info>.*)"
    r"|^ {0,3}#{1,6}[ \t]+(?P<hashed>\S.*)"
    r"|(?:\A|(?<=\n\n))(?P<underlined>\w.*)\n(?:={2,}|-{2,})[ \t]*$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Heading:
    """Locates a Markdown heading in its document."""

    start: int
    end: int
    text: str
    level: int = 0


@dataclass(frozen=True)
class Section:
    """Holds a stretch of a document, with the headings above it and the page that it is on."""

    text: str
    headings: tuple[str, ...] = ()
    page: int | None = None


@dataclass(frozen=True)
class Document:
    """Holds a text that was handed over to be remembered, with its title.

    If it comes with `sections`, the text is theirs joined, and is not read as Markdown.
    """

    title: str
    text: str
    created_at: float | None = None
    sections: tuple[Section, ...] = ()

    def key(self, source: str | None) -> str:
        """Return a key that is the same for every owner, so that the document is known after an export and import."""
        places = [[len(section.text), section.page, *section.headings] for section in self.sections]
        return f"{source_key(source)}.{digest([self.title, self.text, *places])}"

    def passages(self) -> Iterator[Message]:
        """Yield the document's passages, each named by the title, the headings that it stands under and its page."""
        title = _shortened(self.title)
        if len(self.text) <= LONGEST_PASSAGE and not self.sections:
            yield Message("document", self.text, title or None, self.created_at)
            return
        for section in self.sections or _sections(self.text):
            text, path = section.text, section.headings
            under = UNDER.join(heading for heading in path if heading and heading != title)[-LONGEST_TITLE:]
            name = UNDER.join(filter(None, (title, under, f"p. {section.page}" if section.page else "")))
            for start, end in spans(text, LONGEST_PASSAGE, most=None):
                yield Message("document", text[start:end], name or None, self.created_at)


def source_key(source: str | None) -> str:
    return digest(["source", source])


def id_for(owner: str, key: str) -> str:
    """Return the id of this owner's document or source with the given key."""
    return digest([owner, "document", key])


def whole(passages: Sequence[Memory]) -> Memory:
    """Join the passages that remain of a document into one memory, under the document's id."""
    first, text = passages[0], "\n\n".join(passage.text for passage in passages)
    title = first.name.partition(UNDER)[0] if first.name and len(passages) > 1 else first.name
    return replace(first, id=first.conversation, name=title, text=text)


def headings(text: str) -> Iterator[Heading]:
    """Yield the Markdown headings that are outside code fences."""
    fence = None
    for found in _MARKS.finditer(text):
        if fence:
            closes = (found["fence"] or "").startswith(fence) and not found["info"].strip()
            fence = None if closes else fence
        elif not (fence := found["fence"]):
            words = (found["hashed"] or found["underlined"]).split()
            level = found[0].split()[0].count("#") if found["hashed"] else 1 + found[0].rstrip().endswith("-")
            yield Heading(*found.span(), " ".join(words if words and words[-1].strip("#") else words[:-1]), level)


def _sections(text: str) -> Iterator[Section]:
    """Yield each section's text with the headings above it. A heading with nothing under it goes with the next."""
    start, path = 0, [Heading(0, 0, "")]
    for heading in chain(headings(text), [Heading(len(text), len(text), "")]):
        body = text[start if heading.start == len(text) else path[-1].end : heading.start]
        if body.strip():
            yield Section(text[start : heading.start], tuple(parent.text for parent in path))
            start = heading.start
        path = [*(parent for parent in path if parent.level < heading.level), heading]


def _shortened(title: str) -> str:
    return " ".join(title.split())[:LONGEST_TITLE]
