"""This module reads a web page's text under its headings, with lists, tables and code written as in Markdown."""

import re
import warnings
from pathlib import Path

import lxml  # noqa: F401, since Beautiful Soup would only miss its parser later, and not name the extra
import webencodings
from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from graph_layer.recording.documents import Section
from proxy.cli.readers.contents import MOST_TEXT_BYTES, Block, Contents, sections_of
from proxy.cli.tables import decode, read_bytes
from proxy.errors import StartupError

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
NOT_CONTENT = (
    "title, script, style, template, noscript, iframe, svg, select, del, rt, rp, nav, body > footer, [hidden], "
    "[role=navigation], [role=search], [role=contentinfo], a[aria-hidden=true], a.headerlink"
)

# No parsed page holds a NUL, so nothing that the page says can pass for a heading's mark.
_MARKED_HEADING = re.compile(r"\x00(\d)([^\x00]*)\x00")


def read(file: Path, encoding: str | None) -> Contents:
    data = read_bytes(file, MOST_TEXT_BYTES)
    markup = decode(data, file, encoding or _declared_encoding(data))
    if "\0" in markup:
        raise StartupError(f"{file} is not text: it has a NUL; remove it, or give the --encoding")
    page = parse(markup)
    title = page.select_one("title:not(svg title)") or page.h1
    name, has_other_content = title.get_text() if title else "", page.find(["script", "img", "frame"]) is not None
    sections = sections_in(page)
    if has_other_content and not sections:
        raise StartupError(f"{file} has no text outside its scripts, frames and pictures; print it to PDF in a browser")
    return Contents(name, sections)


def parse(markup: str) -> BeautifulSoup:
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        return BeautifulSoup(markup, "lxml")


def sections_in(page: BeautifulSoup) -> list[Section]:
    """Return the sections of a page's main content. The page is changed on the way."""
    for tag in page.select(NOT_CONTENT):
        tag.extract()
    main = page.select("main, [role=main]")
    content = main[0] if len(main) == 1 else page
    for table in content.select("table"):
        if table.find([*HEADINGS, "table"]):
            _unwrap_layout(table)
    for heading in content.select(", ".join(HEADINGS)):
        for line_break in heading.select("br"):
            line_break.replace_with(" ")
        heading.string, heading.name = f"\0{heading.name[1]}{heading.get_text()}\0", "p"
    converter = MarkdownConverter(
        strip=["a", "img", "video", "b", "strong", "i", "em", "hr"],
        bullets="-",
        sup_symbol="^",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
        wrap=True,
        wrap_width=None,
    )
    text = converter.process_tag(content).replace("\xad", "").replace("\xa0", " ")  # type: ignore[attr-defined]
    opening, *parts = _MARKED_HEADING.split(text)
    blocks = [Block(opening)]
    for level, words, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        blocks += [Block(words, int(level)), Block(body)]
    return sections_of(blocks)


def _unwrap_layout(table: Tag) -> None:
    """Turn a table that only lays out the page into plain blocks. The tables inside it stay."""
    parts = [part for part in table.select("tr, td, th") if part.find_parent("table") is table]
    for part in (table, *parts):
        part.name = "div"


def _declared_encoding(data: bytes) -> str | None:
    """Return the encoding that a page declares, as a browser understands the name, or `None` to have it detected.

    An editor that saves a page again leaves the old declaration, so neither UTF-8 nor a claim to be Unicode counts.
    """
    declared = webencodings.lookup(EncodingDetector.find_declared_encoding(data, is_html=True) or "")
    is_utf_8 = data.decode(errors="ignore").encode() == data
    if is_utf_8 or not declared or declared.name.startswith(("utf-", "x-user", "replacement")):
        return None
    return str(declared.codec_info.name)
