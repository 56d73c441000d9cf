"""Collects what happened to one request. Its response headers, log line, trace and metrics are all made from this."""

import secrets
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar

from cache_policies.answers.entries import Bypass, Hit, Miss, Outcome
from graph_layer.model import GENERAL, Compartment, Owner
from graph_layer.recall.reader import MemoryState, Recall
from proxy.access.identity import Caller
from proxy.backends.failures import describe
from proxy.observing.prompt_changes import PromptChange
from proxy.protocols.base import Tokens

CLIENT_LEFT = 499


@dataclass(frozen=True, slots=True)
class Asked:
    """Says who asked what. It is known once the request has been read."""

    caller: Caller
    own_key: bool
    """The upstream sees the caller's key, and so judges it."""
    model: str
    question: str = ""
    subject: str = ""
    """This is what the question is about: see `Call.subject`."""
    learns: bool = False
    """What is recalled for the request strengthens the graph."""
    compartment: Compartment = GENERAL


@dataclass(frozen=True, slots=True)
class MemoryUse:
    """Says which memory mode applied and why, and what it added to the prompt."""

    mode: str
    reason: str
    recalled: int = 0
    """This many memories were new to the conversation."""
    injected: int = 0
    """All the blocks in the answer's prompt took this many tokens."""


@dataclass(frozen=True, slots=True)
class Result:
    """Says what a miss leaves behind. Before the commit, it has what is expected."""

    entry: str | None = None
    basis: str | None = None
    stored: bool = False
    expires_at: float | None = None
    unkept: str | None = None
    """This says why the answer to a miss was not cached, as a key of `unkept` in `reasons.toml`."""


@dataclass(frozen=True, slots=True)
class Sent:
    """Says what was added to a prompt, or left out of it."""

    owner: Owner
    spaces: Sequence[Owner]
    memory_state: MemoryState
    recall: Recall
    dropped: Collection[int] = ()

    @property
    def earlier_blocks(self) -> list[str]:
        """Return the keys of the earlier turns' blocks that were in the prompt."""
        places = zip(self.memory_state.blocks, self.memory_state.keys, strict=False)
        return [key for place, key in places if place not in self.dropped]


class Timer:
    """Measures a request and its steps, in seconds of the performance counter."""

    def __init__(self) -> None:
        self.started = time.perf_counter()
        self.to_first_byte = 0.0
        self.ended = 0.0
        self.step_starts: dict[str, float] = {}
        self.steps: dict[str, float] = {}

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        self.step_starts.setdefault(name, started)
        try:
            yield
        finally:
            self.steps[name] = self.steps.get(name, 0) + time.perf_counter() - started

    def note_first_byte(self) -> None:
        self.to_first_byte = time.perf_counter() - self.started

    def stop(self) -> None:
        self.ended = time.perf_counter()
        self.to_first_byte = self.to_first_byte or self.ended - self.started


def _new_id() -> str:
    """Return an id that sorts after all earlier ones, which keeps adding a trace cheap however many there are."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


@dataclass
class Report:
    """Holds what is known of a request so far. Its parts are filled in from top to bottom as the request goes on."""

    shadow: ClassVar[bool] = False

    route: str = "other"
    """This is one of a fixed few labels, never the path itself."""
    traceparent: str = ""
    id: str = field(default_factory=_new_id)
    began: float = 0
    """This is a time by the proxy's clock."""
    timer: Timer = field(default_factory=Timer)

    asked: Asked | None = None
    key: str | None = None
    """An identical request of the same user has the same key."""
    user_version: int | None = None
    """The user's memory had this version at the lookup, by which a later deletion of the user is noticed."""
    outcome: Outcome | None = None
    prompt_change: PromptChange | None = None
    """The question was answered before, under a system prompt that differed in this."""
    memory: MemoryUse | None = None
    sent: Sent | None = None
    unrecorded: bool = False
    """The message asks to forget, so neither it nor its reply is stored."""
    forgotten: int | None = None
    """This many memories went at its request, before it was forwarded."""
    leader: "Report | None" = None
    """This is the report of the identical request whose answer this one shares."""

    result: Result = Result()
    marking: Future[bool] | None = None
    """This ends once the other replicas can know that its write is to come, and says whether they need to."""
    write_ended: threading.Event | None = None
    """The trace waits for this, so that it names what a late write has stored."""
    tokens: Tokens = field(default_factory=Tokens)
    """The answer took these when it was made."""
    answer_model: str = ""
    answer_content: object = None
    """This is what the answer says, once it is whole."""
    real_answer: str | None = None
    """The upstream answered this to a request that would have hit. It is left out if it may not be stored."""
    status: int = CLIENT_LEFT
    broke_off: bool = False
    """Its stream began with status 200, and failed before its end."""

    degraded: str | None = None
    """This names the step that failed or was late."""
    problem: str | None = None
    """This goes to the log, so it never holds any of the user's text."""

    def degrade(self, step: str, error: Exception) -> None:
        self.degraded, self.problem = step, f"{step} failed: {describe(error)}"

    def follow(self, leader: "Report") -> None:
        """Take over the outcome of the request whose answer this one shares."""
        self.leader, self.outcome, self.degraded = leader, leader.outcome, leader.degraded
        self.result, self.forgotten = Result(leader.result.entry), leader.forgotten
        self.memory = leader.memory and replace(leader.memory, recalled=0, injected=0)

    @property
    def origin(self) -> "Report":
        """Return the report of the request for which the answer was found or made."""
        return self.leader or self

    @property
    def collapsed(self) -> bool:
        """Return whether the request shared another's upstream call."""
        return self.leader is not None and not isinstance(self.outcome, Hit)

    @property
    def failed(self) -> bool:
        return self.status >= 400 or self.origin.broke_off

    @property
    def recalled(self) -> int:
        return self.memory.recalled if self.memory else 0

    @property
    def injected(self) -> int:
        return self.memory.injected if self.memory else 0

    @property
    def saved(self) -> Tokens:
        """Return the tokens that a hit saved: what the request would have cost with no proxy."""
        tokens = self.origin.tokens
        own = max(tokens.input - self.origin.injected, 0)
        read = min(tokens.cache_read, own)
        return Tokens(own, tokens.output, read, min(tokens.cache_write, own - read))

    @property
    def answered(self) -> bool:
        """Return whether the client has its answer, which may be just before the request ends."""
        return bool(
            self.timer.ended or (self.timer.to_first_byte and (self.origin.answer_content or self.status != 200))
        )

    @property
    def traceable(self) -> bool:
        writing = self.origin.write_ended
        return self.answered and (writing is None or writing.is_set())

    @property
    def cache_word(self) -> str | None:
        """Return the outcome as `X-Memo-Cache` gives it."""
        match self.outcome:
            case Hit(similarity=similarity):
                return "hit" if similarity is None else "semantic-hit"
            case Miss():
                return "hit" if self.collapsed and self.status == 200 and not self.failed else "miss"
            case Bypass():
                return "bypass"
        return None

    @property
    def reason(self) -> str:
        if isinstance(self.outcome, Hit):
            return "exact" if self.outcome.similarity is None else "semantic"
        return "degraded" if self.degraded or not self.outcome else self.outcome.reason

    @property
    def cause(self) -> str:
        """Return the reason for a miss or a bypass, or the kind of change in the system prompt that is behind it."""
        if isinstance(self.outcome, Miss) and self.reason == "field":
            if self.prompt_change:
                return f"system-prompt-{self.prompt_change.kind}"
            if set(self.outcome.why.asked) <= {"system prompt", "instructions"}:
                return "system-prompt-text"
        return self.reason

    def fields(self) -> dict[str, str | int | float | bool]:
        """Return what logs and spans may say of the request, which is none of the user's text and no name."""
        fields = {
            "request_id": self.id,
            "cache": self.cache_word,
            "reason": ("collapsed" if self.collapsed else self.reason) if self.outcome else None,
            "memory": self.memory.mode if self.memory else None,
            "memories": self.memory.recalled if self.memory else None,
            "shadow": self.shadow or None,
            "degraded": self.degraded,
            "problem": self.problem,
        }
        return {name: value for name, value in fields.items() if value is not None}

    @property
    def memory_label(self) -> str | None:
        """Return the mode and its reason as `X-Memo-Memory` gives them."""
        return f"{self.memory.mode}; reason={self.memory.reason}" if self.memory else None


class ShadowReport(Report):
    """Reports on a request in shadow mode, where the outcome and the memories are only what would have been."""

    shadow = True

    @property
    def saved(self) -> Tokens:
        """Return all of the answer's tokens, since no block was in its prompt."""
        return self.origin.tokens
