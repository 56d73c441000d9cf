"""This module finds the files to ingest, and reads their documents."""

import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml
from tqdm import tqdm

from graph_layer.recording.documents import headings
from proxy.cli.readers.contents import MOST_TEXT_BYTES, Contents
from proxy.cli.tables import Table, read_text
from proxy.errors import StartupError, missing_extra

MARKDOWN, JSON_LINES = (".md", ".markdown"), (".jsonl", ".ndjson")
WITH_SECTIONS = (".pdf", ".docx", ".html", ".htm", ".xhtml")
FORMATS = (".txt", *MARKDOWN, *JSON_LINES, *WITH_SECTIONS)
# Word keeps a lock file named `~$report.docx` beside a document that is open.
HIDDEN = (".", "~$")
COLUMNS = {
    "text": ("content", "body", "pagecontent", "contents", "passage", "document", "正文", "内容", "文本"),
    "title": ("name", "heading", "subject", "标题"),
}

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)


class Files:
    """These are the files to ingest under some paths. What cannot be read is named on standard error and skipped."""

    def __init__(self, paths: Iterable[Path], encoding: str | None) -> None:
        self._encoding = encoding
        self.skipped = 0
        self.passed_over = 0
        self.sizes: dict[Path, int] = {}
        # Files are told apart by their real paths, so that a file that is reached twice is read once.
        for file in {os.path.realpath(found): found for path in paths for found in self._files_under(path)}.values():
            try:
                status = file.stat()
            except OSError as error:
                self._unreadable(error)
                continue
            if not stat.S_ISREG(status.st_mode):
                self._skip(f"{file} is not a regular file")
            elif _format(file) not in FORMATS:
                self._skip(f"{file} is not one of {', '.join(FORMATS)}")
            else:
                self.sizes[file] = status.st_size

    def documents(self, file: Path) -> list[dict[str, Any]] | None:
        """Return a file's documents, or `None` if it cannot be read, which is not the same as being empty."""
        try:
            if _format(file) in WITH_SECTIONS:
                return self._in_sections(file)
            text = re.sub(r"\r\n?", "\n", read_text(file, self._encoding, MOST_TEXT_BYTES)).removesuffix("\x1a")
            if "\0" in text:
                line = text.count("\n", 0, text.index("\0")) + 1
                raise StartupError(f"{file} is not text: line {line} has a NUL; remove it, or give the --encoding")
            if not text.strip():
                return []
            if _format(file) in JSON_LINES:
                table = Table(file, COLUMNS, optional=["title"], json_lines=text)
                self.skipped += table.skipped
                return [
                    {"title": row.values.get("title") or file.name, "text": row.values["text"]} for row in table.rows
                ]
        except StartupError as error:
            self._skip(str(error))
            return None
        title, text = _title_and_text(text) if _format(file) in MARKDOWN else ("", text)
        return [{"title": title or file.name, "text": text}]

    def _in_sections(self, file: Path) -> list[dict[str, Any]]:
        contents = _contents(file, self._encoding)
        sections = [asdict(section) for section in contents.sections]
        if len(json.dumps(sections, ensure_ascii=False).encode()) > MOST_TEXT_BYTES:
            raise StartupError(f"{file} has over {MOST_TEXT_BYTES >> 20} MiB of text; split it")
        if pages := contents.scanned_pages:
            self._skip(f"{file}, {_page_ranges(pages)}: scanned, or only a picture, with no text to read")
        return [{"title": contents.title.strip() or file.name, "sections": sections}] if sections else []

    def _files_under(self, path: Path) -> Iterator[Path]:
        if not os.path.isdir(path):  # noqa: PTH112, since `Path.is_dir` raises where it may not look
            # A shell's `*.docx` names the lock files too.
            if not path.name.startswith("~$"):
                yield path
            return
        for folder, folders, names in os.walk(path, onerror=self._unreadable):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for file in sorted(Path(folder, name) for name in names if not name.startswith(HIDDEN)):
                if _format(file) in FORMATS:
                    yield file
                else:
                    self.passed_over += 1

    def _unreadable(self, error: OSError) -> None:
        self._skip(f"cannot read {error.filename}: {error.strerror}")

    def _skip(self, problem: str) -> None:
        self.skipped += 1
        tqdm.write(f"{problem}; skipped", file=sys.stderr)


def _format(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _contents(file: Path, encoding: str | None) -> Contents:
    """Read a PDF, Word or HTML file. The readers are imported here, since their libraries may not be installed."""
    try:
        from proxy.cli.readers import docx, html, pdf
    except ModuleNotFoundError as error:
        raise StartupError(missing_extra(str(file), "documents")) from error
    try:
        if _format(file) == ".pdf":
            return pdf.read(file)
        return docx.read(file) if _format(file) == ".docx" else html.read(file, encoding)
    except RecursionError as error:
        raise StartupError(f"{file} is nested too deeply to read; print it to PDF") from error
    except UnicodeError as error:
        raise StartupError(f"{file} holds text that is damaged ({error}); save it again") from error


def _page_ranges(pages: Sequence[int]) -> str:
    """Write page numbers as in a print dialog, for example "pages 2, 5-7"."""
    runs = ([page for _, page in run] for _, run in groupby(enumerate(pages), lambda pair: pair[1] - pair[0]))
    ranges = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{'pages' if len(pages) > 1 else 'page'} {ranges}"


def _title_and_text(markdown: str) -> tuple[str, str]:
    """Return a Markdown file's title, and its text without the front matter."""
    title = None
    if found := _FRONT_MATTER.match(markdown):
        with suppress(yaml.YAMLError, RecursionError):
            # The base loader leaves `title: 1984` as text.
            if isinstance(matter := yaml.load(found[1], yaml.BaseLoader), dict):
                title, markdown = matter.get("title"), markdown[found.end() :]
    if not (isinstance(title, str) and title.strip()):
        title = next((heading.text for heading in headings(markdown.lstrip())), "")
    return title, markdown
