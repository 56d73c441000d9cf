"""Finds the calendar day that a moment falls on, in a time zone."""

from datetime import UTC, datetime, tzinfo
from functools import lru_cache

DAY = 86_400


def day_of(moment: float, zone: tzinfo | None = UTC) -> str:
    """Return the date of a moment in a zone, or for `None` in the host's."""
    return _day(wall_clock(moment, zone) // DAY)


def wall_clock(moment: float, zone: tzinfo | None) -> float:
    """Shift a moment so that UTC's calendar, in which dates are read, shows the date and time that it had in a zone."""
    if zone is UTC:
        return moment
    offset = datetime.fromtimestamp(max(moment, 0), UTC).astimezone(zone).utcoffset()
    return moment + (offset.total_seconds() if offset else 0)


def end_of_day(moment: float, zone: tzinfo | None) -> float:
    return moment + DAY - wall_clock(moment, zone) % DAY


@lru_cache(maxsize=4_096)
def _day(number: float) -> str:
    return datetime.fromtimestamp(number * DAY, UTC).date().isoformat()
