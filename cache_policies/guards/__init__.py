"""Checks that refuse two similar questions as different. A guard takes both, and says whether they differ."""

from collections.abc import Callable

from cache_policies.guards.vetoes import direction, language, negation, numbers, symbols

Guard = Callable[[str, str], bool]

GUARDS: tuple[Guard, ...] = (numbers, negation, symbols, language, direction)


def veto(asked: str, stored: str) -> str | None:
    """The name of the first guard that tells the two apart."""
    return next((guard.__name__ for guard in GUARDS if guard(asked, stored)), None)
