"""Clients resend their whole history with each request. What was worked out from its texts is kept for a while."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import TypeVar

T = TypeVar("T")

# For each function, twice so many at most. An entry counts as some more than its text.
CHARACTERS, ENTRY = 8_000_000, 200


def recent(function: Callable[..., T]) -> Callable[..., T]:
    """For a pure function of texts. `lru_cache` cannot bound the size of what it holds."""
    young: dict[Hashable, T] = {}
    old: dict[Hashable, T] = {}
    size = 0

    @wraps(function)
    def kept(*arguments: str) -> T:
        nonlocal young, old, size
        try:
            return young[arguments]
        except KeyError:
            pass
        # Threads may race here, which costs at most a result's being worked out again.
        value = found if (found := old.get(arguments)) is not None else function(*arguments)
        if (size := size + _characters(arguments) + ENTRY) > CHARACTERS:
            young, old, size = {}, young, 0
        else:
            young[arguments] = value
        return value

    return kept


def _characters(value: object) -> int:
    return len(value) if isinstance(value, str) else sum(map(_characters, value)) if isinstance(value, tuple) else 0
