"""This module holds what every reader returns, and the limits that the readers share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from graph_layer.recording.documents import LONGEST_TITLE, Section

# Even in another encoding, a text of this size fits in one request.
MOST_TEXT_BYTES = 16 * 2**20
# A PDF or a Word file may be larger, since most of it is pictures and fonts.
MOST_FILE_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Block:
    """A block is a stretch of text. It is a heading if it has a `level`, and lower levels stand above higher ones."""

    text: str
    level: int | None = None
    page: int | None = None


@dataclass(frozen=True)
class Contents:
    """These are a file's title, which may be empty, its sections, and the pages that are only pictures."""

    title: str
    sections: Sequence[Section]
    scanned_pages: Sequence[int] = ()


def sections_of(blocks: Iterable[Block]) -> list[Section]:
    """Gather blocks into sections. A heading with nothing under it goes with the next one on its page."""
    sections: list[Section] = []
    path: dict[int, str] = {}
    for page, on_page in groupby((block for block in blocks if block.text.strip()), lambda block: block.page):
        texts: list[str] = []
        for block in on_page:
            texts.append(block.text.strip())
            if block.level is None:
                sections.append(Section("\n\n".join(texts), tuple(path.values()), page))
                texts = []
            else:
                path = {level: heading for level, heading in path.items() if level < block.level}
                path[block.level] = " ".join(block.text.split())[:LONGEST_TITLE]
        if texts:
            sections.append(Section("\n\n".join(texts), tuple(path.values()), page))
    return sections
