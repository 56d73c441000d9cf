"""This module holds what the readers of other programs' exports share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from pydantic import ValidationError

from cache_policies.keys import digest
from cache_policies.text.language import storable
from proxy.archive.records import ArchivedMessage, ConversationRecord, cause
from proxy.errors import StartupError


@contextmanager
def checking(place: str) -> Iterator[None]:
    """Refuse the file if the block finds a bad value, and name its place and the cause."""
    try:
        yield
    except ValueError as error:
        problem = cause(error) if isinstance(error, ValidationError) else error
        raise StartupError(f"{place}: {problem}; nothing was changed") from error


def path_to(last: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """Return the ids of a branch, from its first message to `last`. It starts where a parent is not in the tree."""
    path: dict[str, None] = {}
    while last and last in parents:
        if last in path:
            raise ValueError("its messages form a loop")
        path[last] = None
        last = parents[last]
    return list(reversed(path))


def conversation_record(program: str, key: str | None, messages: list[ArchivedMessage]) -> ConversationRecord:
    """Return a conversation under an id that is the same in each import. It must have a message."""
    key = key or digest([messages[0].text, messages[0].created_at])
    return ConversationRecord(id=f"{program}-{storable(key)[:100]}", messages=messages)


def oldest_first(conversations: Iterable[ConversationRecord]) -> list[ConversationRecord]:
    return sorted(conversations, key=lambda record: record.messages[0].created_at or 0)
