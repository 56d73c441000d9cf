"""What is worth caching, and for how long."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from cachetools import TTLCache

from cache_policies.controls import LONGEST_WINDOW, CacheMode
from cache_policies.entries import Ask, Bypass
from cache_policies.language import COMMON, fold
from cache_policies.material import LONGEST_QUESTION
from cache_policies.ports import Clock
from cache_policies.recent import recent


@dataclass(frozen=True)
class Rules:
    mode: CacheMode
    ttl: float
    present_ttl: float
    threshold: float
    share: bool

    def mode_of(self, ask: Ask) -> CacheMode:
        return ask.controls.mode or self.mode

    def shares(self, ask: Ask) -> bool:
        return self.share if ask.controls.share is None else ask.controls.share == "tenant"

    def bypass(self, ask: Ask) -> Bypass | None:
        if self.mode_of(ask) == "off":
            return Bypass("off")
        return Bypass("about-conversation") if _about_conversation(ask.question) else None

    def lifetime(self, ask: Ask, warmed: bool) -> float:
        if ask.controls.no_store:
            return 0
        if ask.controls.ttl is not None:
            return ask.controls.ttl
        ends = f"{ask.question[:LONGEST_QUESTION]} {ask.question[LONGEST_QUESTION:][-LONGEST_QUESTION:]}"
        about_present = not warmed and COMMON.pattern("present").search(fold(ends))
        return min(self.ttl, self.present_ttl) if about_present else self.ttl


@recent
def _about_conversation(question: str) -> bool:
    """A longer message is a task with material of its own, whatever phrases it contains."""
    return len(question) <= LONGEST_QUESTION and COMMON.pattern("about_conversation").search(fold(question)) is not None


Swap = Callable[[tuple[str, str], str, float], tuple[str, float] | None]
"""Takes a tenant and user, with the key and the time of their latest request. Gives those of the one before."""


class Regenerations:
    """Chat UIs regenerate an answer by sending the same request again, with nothing to mark it."""

    def __init__(self, window: float, clock: Clock, swap: Swap | None = None) -> None:
        self._window = window
        self._clock = clock
        self._swap = swap or self._swap_in_ram
        self._latest: TTLCache[tuple[str, str], tuple[str, float]]
        self._latest = TTLCache(100_000, max(window, LONGEST_WINDOW), clock)
        self._lock = threading.Lock()

    def note(self, ask: Ask) -> bool:
        """Notes the user's latest request. Says whether it repeats the one before, within the window."""
        window = self._window if ask.controls.regenerate_window is None else ask.controls.regenerate_window
        if not window or ask.user is None:
            return False
        key, now = ask.key(ask.scope), self._clock()
        earlier, then = self._swap((ask.tenant, ask.user), key, now) or ("", now)
        return earlier == key and now - then < window

    def _swap_in_ram(self, asker: tuple[str, str], key: str, now: float) -> tuple[str, float] | None:
        with self._lock:
            earlier, self._latest[asker] = self._latest.get(asker), (key, now)
        return earlier
