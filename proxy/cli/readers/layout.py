"""A PDF holds only placed lines. This module works out which are headings or running lines, and joins the others."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from cache_policies.text.language import UNSPACED
from graph_layer.recording.documents import LONGEST_TITLE
from proxy.cli.readers.contents import Block

# PDFium puts this character for a hyphen at the end of a line.
HYPHEN = "\x02"
# Depths are in thousandths of the page's height. A bare page number may stand further in than other running lines.
PAGE_HEIGHT, MARGIN, NUMBER_MARGIN = 1_000, 90, 200
RUNS_ON_PAGES = 3
# A number that is further than this from the page's own counts something else, such as invoices.
MOST_FRONT_PAGES = 50
# Without an outline, a heading is a line whose letters are this many times the size of most of the text.
HEADING_SCALE = 1.15

_BROKEN_WORD = re.compile(rf"\b(\w+)[{HYPHEN}\xad]\n(\w+)")
_WRAPPED_UNSPACED = re.compile(rf"(?<=[^\n]{{15}}[{UNSPACED}，、])\n(?=[{UNSPACED}])")
# Fonts often give ligatures, Kangxi radicals and joined Arabic forms in place of the plain characters.
_GLYPH_FORMS = re.compile("[\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc]+")


@dataclass(frozen=True)
class Line:
    """A line has a page, a depth below the top of that page, and a size of type."""

    text: str
    page: int
    depth: int
    size: int


@dataclass(frozen=True)
class Bookmark:
    """A bookmark is one entry of the outline, with the place that it leads to."""

    title: str
    level: int
    page: int
    depth: int


def letters(text: str) -> str:
    """Reduce a text to its letters and digits, so that it can be compared however it was typeset."""
    return re.sub(r"\W+", "", unicodedata.normalize("NFKC", text)).casefold()


def without_running_lines(lines: Sequence[Line], pages: int) -> list[Line]:
    """Leave out the lines that recur at one place in the margin, unchanged but for the page's number."""
    large, recurrences = _usual_size(lines) * HEADING_SCALE, defaultdict(set)
    for line in lines:
        margin = NUMBER_MARGIN if line.text.strip("-–— ").isdecimal() else MARGIN
        if line.size < large and not margin < line.depth < PAGE_HEIGHT - margin:
            recurrences[line.depth, line.text, "", 0].add(line)
            for number in re.finditer(r"\d{1,5}", line.text):
                before, after = line.text[: number.start()], line.text[number.end() :]
                if abs(offset := int(number[0]) - line.page) <= MOST_FRONT_PAGES:
                    # Beside a number at the line's end may stand a chapter's name, which changes.
                    around = (before, after) if before and after else ("", "")
                    recurrences[line.depth, *around, offset].add(line)
    enough = max(2, min(RUNS_ON_PAGES, pages))
    running = {line for same in recurrences.values() if len({line.page for line in same}) >= enough for line in same}
    return [line for line in lines if line not in running]


def blocks_of(lines: Sequence[Line], outline: Sequence[Bookmark]) -> Iterator[Block]:
    """Yield the headings and the text between them. Headings come from the outline, or else from the size of type."""
    words = Counter(re.findall(r"\w+(?:-\w+)*", _BROKEN_WORD.sub("", "\n".join(line.text for line in lines)).lower()))
    large, pages, bookmarks = _usual_size(lines) * HEADING_SCALE, defaultdict(list), defaultdict(list)
    for line in lines:
        pages[line.page].append(line)
    for bookmark in outline:
        bookmarks[bookmark.page].append(bookmark)
    for page in sorted(pages.keys() | bookmarks.keys()):
        if outline:
            yield from _by_outline(page, pages[page], bookmarks[page], words)
        else:
            yield from _by_size(page, pages[page], large, words)


def _by_outline(page: int, lines: list[Line], outline: list[Bookmark], words: Mapping[str, int]) -> Iterator[Block]:
    start = 0
    for (first, end), bookmark in sorted(((_place(mark, lines), mark) for mark in outline), key=lambda pair: pair[0]):
        yield Block(_joined(lines[start:first], words), page=page)
        yield Block(_joined(lines[first:end], words) or bookmark.title, bookmark.level, page)
        start = max(start, end)
    yield Block(_joined(lines[start:], words), page=page)


def _place(bookmark: Bookmark, lines: Sequence[Line]) -> tuple[int, int]:
    """Return the range of lines that print a bookmark's title, or else an empty range where the bookmark leads."""
    title = letters(bookmark.title)
    # A bookmark may lead to just below its heading's baseline.
    below = [at for at, line in enumerate(lines) if line.depth >= bookmark.depth - 5]
    for at in sorted(below, key=lambda at: lines[at].depth if bookmark.depth else -lines[at].size):
        for end in range(at + 1, min(at + 3, len(lines)) + 1):
            # The printed heading may have a number that the bookmark lacks.
            printed = letters("".join(line.text for line in lines[at:end]))
            if title in (printed, printed.lstrip("0123456789")):
                return at, end
    at = min(below, key=lambda at: lines[at].depth, default=len(lines)) if bookmark.depth else 0
    return at, at


def _by_size(page: int, lines: list[Line], large: float, words: Mapping[str, int]) -> Iterator[Block]:
    body: list[Line] = []
    for size, group in groupby(lines, lambda line: line.size):
        text = _joined(run := list(group), words)
        if size >= large and len(text) <= LONGEST_TITLE and sum(map(str.isalpha, text)) > 1:
            yield Block(_joined(body, words), page=page)
            yield Block(text, -size, page)
            body = []
        else:
            body += run
    yield Block(_joined(body, words), page=page)


def _usual_size(lines: Sequence[Line]) -> int:
    characters = Counter[int]()
    for line in lines:
        characters[line.size] += len(line.text)
    return max(characters, key=characters.__getitem__, default=0) or 1


def _joined(lines: Sequence[Line], words: Mapping[str, int]) -> str:
    """Join lines where a sentence or a word goes on. The document's other `words` show which hyphens are to stay."""

    def mended(broken: re.Match[str]) -> str:
        start, end = broken[1].lower(), broken[2].lower()
        is_compound = f"{start}-{end}" in words or (len(start) > 2 and start in words and end in words)
        is_name = broken[2].istitle() or broken[2][0].isdigit()
        return ("-" if (is_compound or is_name) and start + end not in words else "").join(broken.groups())

    text = _BROKEN_WORD.sub(mended, "\n".join(line.text for line in lines)).replace(HYPHEN, "-").replace("\xad", "")
    text = _WRAPPED_UNSPACED.sub("", _GLYPH_FORMS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text))
    # A short line was ended on purpose, as in a list or in code.
    return re.sub(r"(?<=[^\n]{30})\n(?=(\w))", lambda found: " " if found[1].islower() else "\n", text)
