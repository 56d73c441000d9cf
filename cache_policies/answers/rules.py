"""Decides which requests use the cache, how long an answer is kept, and when a repeat asks for a fresh one."""

import threading
from dataclasses import dataclass
from typing import Protocol

from cachetools import TTLCache

from cache_policies.answers.controls import CacheMode
from cache_policies.answers.entries import Ask, Bypass
from cache_policies.ports import Clock
from cache_policies.recent import recent
from cache_policies.text.language import COMMON, fold
from cache_policies.text.material import LONGEST_QUESTION


@dataclass(frozen=True)
class Rules:
    """Holds the cache's settings, and combines them with each request's controls."""

    mode: CacheMode
    ttl: float
    present_ttl: float
    threshold: float
    share: bool

    def mode_of(self, ask: Ask) -> CacheMode:
        return ask.controls.mode_over(self.mode)

    def shares(self, ask: Ask) -> bool:
        return self.share if ask.controls.share is None else ask.controls.share == "tenant"

    def bypass(self, ask: Ask) -> Bypass | None:
        """Return the reason why the request does not use the cache at all, or `None` if it does."""
        if self.mode_of(ask) == "off":
            return Bypass("off")
        return Bypass("about-conversation") if _about_conversation(ask.question) else None

    def lifetime(self, ask: Ask, live: bool) -> float:
        """Return the seconds for which the answer is kept.

        A `live` one, such as today's weather or one from a web search, is kept for a shorter time.
        """
        if ask.controls.ttl is not None:
            return ask.controls.ttl
        return min(self.ttl, self.present_ttl) if live else self.ttl


@recent
def _about_conversation(question: str) -> bool:
    """Return whether the question is about the conversation itself.

    A long message never is: it is a task with material of its own, whatever phrases it contains.
    """
    return len(question) <= LONGEST_QUESTION and COMMON.pattern("about_conversation").search(fold(question)) is not None


class LatestRequests(Protocol):
    """Remembers the key and the time of each asker's latest request."""

    def swap(self, asker: tuple[str, ...], key: str, now: float) -> tuple[str, float] | None:
        """Note a request, and return the one before."""

    def forget(self, asker: tuple[str, ...]) -> None: ...


class LatestInRam:
    """Implements `LatestRequests` for a single process."""

    def __init__(self, lifetime: float, clock: Clock) -> None:
        self._latest: TTLCache[tuple[str, ...], tuple[str, float]] = TTLCache(100_000, lifetime, clock)
        self._lock = threading.Lock()

    def swap(self, asker: tuple[str, ...], key: str, now: float) -> tuple[str, float] | None:
        with self._lock:
            earlier, self._latest[asker] = self._latest.get(asker), (key, now)
        return earlier

    def forget(self, asker: tuple[str, ...]) -> None:
        with self._lock:
            if asker in self._latest:
                self._latest.pop(asker, None)


@dataclass(frozen=True)
class Regenerations:
    """Recognises a request to regenerate an answer, which chat UIs send as the same request with no mark."""

    window: float
    latest: LatestRequests
    clock: Clock

    def note(self, ask: Ask) -> bool:
        """Note the user's latest request, and return whether it repeats the one before within the window."""
        window = self.window if ask.controls.regenerate_window is None else ask.controls.regenerate_window
        if not window or ask.user is None:
            return False
        key, now = ask.key(ask.scope), self.clock()
        earlier, then = self.latest.swap((ask.tenant, ask.user), key, now) or ("", now)
        return earlier == key and now - then < window
