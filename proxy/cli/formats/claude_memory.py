"""This module reads what Claude remembers of an account, which is Markdown, as a note for each paragraph or item."""

import re
from collections import Counter
from collections.abc import Iterator

from pydantic import BaseModel

from cache_policies.text.language import storable
from proxy.api.models import Time
from proxy.archive.records import ArchivedMessage
from proxy.settings.controls import Name

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n.*?\n---[ \t]*(?:\r?\n|\Z)", re.DOTALL)
# A line that is all bold or italic is a heading, unless it is long or ends as a sentence does.
_HEADING_OR_RULE = re.compile(r"#+\s.*|\*{1,3}[^*\s][^*]{0,40}(?<![.!。！])\*{1,3}:?|[-*_]{3,}")
_MARKS = re.compile(r"(?:[-*+]\s+)?(?:\[(?P<basis>stated|observed|inferred)\]\s*)?")
_IN_PROJECT = re.compile(r"(?:projects/(?P<project>[^/]+)/)?(?P<path>.*)", re.DOTALL)


class MemoryFile(BaseModel):
    """A memory file holds notes about the user or, if it is in a folder, about a topic or another person."""

    path: str
    content: str | None = None
    updated_at: Time | None = None

    def notes(self) -> Iterator[tuple[str | None, ArchivedMessage]]:
        """Yield each note after the id of its project, if it has one."""
        place = next(_IN_PROJECT.finditer(self.path.lstrip("/")))
        # Without its path, "Is allergic to nuts" in people/sister.md would be taken to be about the user.
        prefix = f"{place['path'].removesuffix('.md')}: " if "/" in place["path"] else ""
        for note in _notes(self.content, self.updated_at.timestamp() if self.updated_at else None, prefix):
            yield place["project"], note


class Memories(BaseModel):
    """These are an account's memories: a summary of its conversations, one for each project, and memory files."""

    account_uuid: Name | None = None
    conversations_memory: str | None = None
    project_memories: dict[str, str | None] | None = None
    memory_files: list[MemoryFile] | None = None

    def notes(self, counts: Counter[str]) -> Iterator[tuple[str | None, ArchivedMessage]]:
        """Yield each note after the id of its project, if it has one.

        Claude stops revising the summary once an account has memory files, so it may hold what the user has since
        corrected or deleted. It is then only counted.
        """
        summary = list(_notes(self.conversations_memory))
        if self.memory_files:
            counts["outdated_summary"] += len(summary)
        else:
            yield from ((None, note) for note in summary)
        for project, markdown in (self.project_memories or {}).items():
            yield from ((project, note) for note in _notes(markdown))
        for file in self.memory_files or ():
            yield from file.notes()


def _notes(markdown: str | None, moment: float | None = None, prefix: str = "") -> Iterator[ArchivedMessage]:
    """Yield the lines that say something. What Claude concluded by itself is the assistant's, and gives no facts."""
    text = markdown or ""
    matter = _FRONT_MATTER.match(text)
    for line in map(str.strip, text[matter.end() if matter else 0 :].splitlines()):
        marks = next(_MARKS.finditer(line))
        if (note := line[marks.end() :]) and not _HEADING_OR_RULE.fullmatch(line):
            is_stated = marks["basis"] in (None, "stated")
            yield ArchivedMessage(
                role="user" if is_stated else "assistant", text=storable(prefix + note), created_at=moment
            )
