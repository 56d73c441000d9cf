"""What happened to one request. The response headers and the log line are both made from it."""

import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

from sqlalchemy.exc import DBAPIError

from cache_policies.entries import Bypass, Hit, Miss, Outcome
from proxy.upstreams.base import Headers

log = logging.getLogger("memoproxy")

# RFC 9211's word for why a request went forward. Any other miss is a plain "miss".
FORWARDED = {"no-cache": "request", "max-age": "request", "expired": "stale", "memory-changed": "stale"}


@dataclass
class Report:
    id: str = field(default_factory=lambda: uuid4().hex)
    started: float = field(default_factory=time.perf_counter)
    timings: dict[str, float] = field(default_factory=dict)
    outcome: Outcome | None = None
    collapsed: bool = False
    """It shared another request's upstream call."""
    entry: str | None = None
    stored: bool = False
    memory: str | None = None
    """The mode applied, and why."""
    memories: int = 0
    basis: str | None = None
    answer: object = None
    """What the reply said, once it is whole, for its fingerprint."""
    leader: "Report | None" = None
    degraded: str | None = None
    """The stage that failed."""
    problem: str | None = None
    """For the log. Never any of the user's text."""

    @property
    def made(self) -> "Report":
        """That of the request for which the answer was found or made."""
        return self.leader or self

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.timings[stage] = self.timings.get(stage, 0) + time.perf_counter() - started

    def degrade(self, stage: str, error: Exception) -> None:
        self.degraded, self.problem = stage, f"{stage} failed: {describe(error)}"

    def follow(self, leader: "Report") -> None:
        self.leader = leader
        self.outcome, self.entry, self.memory = leader.outcome, leader.entry, leader.memory
        self.degraded, self.collapsed = leader.degraded, not isinstance(leader.outcome, Hit)

    def headers(self, status: int) -> Headers:
        timings = {**self.timings, "total": time.perf_counter() - self.started}
        hit = self.outcome if isinstance(self.outcome, Hit) else None
        similarity = None if isinstance(self.outcome, Bypass | None) else self.outcome.similarity
        values = {
            "X-Memo-Request-Id": self.id,
            "X-Memo-Cache": self.word(status),
            "Cache-Status": self._cache_status(),
            "Age": int(hit.age) if hit else 0 if self.word(status) == "hit" else None,
            "X-Memo-Cache-Entry": hit.entry.id if hit else self.entry,
            "X-Memo-Similarity": f"{similarity or 1:.4f}" if hit or similarity else None,
            "X-Memo-Memory": self.memory,
            "X-Memo-Memories": self.memories if self.memory else None,
            "X-Memo-Degraded": self.degraded,
            "Server-Timing": ", ".join(f"{stage};dur={took * 1000:.2f}" for stage, took in timings.items()),
        }
        return [(name, str(value)) for name, value in values.items() if value is not None]

    def log(self, method: str, route: str, status: int) -> None:
        words = [method, route, str(status), f"{(time.perf_counter() - self.started) * 1000:.0f}ms"]
        if self.outcome:
            words.append(f"cache={self.word(status)}({'collapsed' if self.collapsed else self.detail()})")
        if self.memory:
            words.append(f"memory={self.memory.partition(';')[0]}({self.memories})")
        line = " ".join(filter(None, (*words, f"id={self.id}", self.problem)))
        log.log(logging.WARNING if self.degraded or status >= 500 else logging.INFO, line)

    def word(self, status: int) -> str | None:
        match self.outcome:
            case Hit(similarity=similarity):
                return "hit" if similarity is None else "semantic-hit"
            case Miss():
                return "hit" if self.collapsed and status == 200 else "miss"
            case Bypass():
                return "bypass"
        return None

    def detail(self) -> str:
        if isinstance(self.outcome, Hit):
            return "exact" if self.outcome.similarity is None else "semantic"
        return "degraded" if self.degraded or not self.outcome else self.outcome.reason

    def _explained(self) -> str:
        """The reason, with the words or the fields behind it. Those are the user's, so the log has none."""
        why = self.outcome.why if isinstance(self.outcome, Miss) else None
        if not why or not (why.asked or why.stored):
            return self.detail()
        sides = [why.asked, why.stored] if why.stored else [why.asked]
        words = " / ".join(", ".join(side)[:80] or "-" for side in sides)
        # A header's string is printable ASCII.
        words = quote(words, safe=" /,:+*<>=!#$&@^()", errors="replace")
        return f'"{why.reason}: {words}"'

    def _cache_status(self) -> str | None:
        match self.outcome:
            case Hit(entry=entry, age=age):
                parameters = ["hit", f"ttl={int(entry.expires_at - entry.created_at - age)}"]
            case Miss(reason=reason):
                parameters = [f"fwd={FORWARDED.get(reason, 'miss')}"]
                parameters += [name for name in ("stored", "collapsed") if getattr(self, name)]
            case Bypass():
                parameters = ["fwd=bypass"]
            case None:
                return None
        return "; ".join(["memoproxy", *parameters, f"detail={self._explained()}"])


def describe(error: BaseException) -> str:
    """Only the system's own messages: any other may quote the text that caused it."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    detail = getattr(cause, "sqlite_errorname", None) or getattr(cause, "strerror", None)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return type(error).__name__ + (f" ({detail})" if detail else place)
