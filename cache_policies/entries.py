"""Entries, the outcomes of looking for one, and the store that keeps them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cache_policies.controls import CacheControls
from cache_policies.eviction import Usage
from cache_policies.keys import digest
from cache_policies.ports import Changes, Vector


@dataclass(frozen=True)
class Ask:
    """A request, as the cache sees it."""

    tenant: str
    user: str | None
    model: str
    scope: str
    question: str
    wording: str
    """A hash of the question exactly as it was sent."""
    rewordable: bool
    """Whether another wording of the question may have the same answer."""
    first_turn: bool
    controls: CacheControls

    @property
    def key(self) -> str:
        return digest([self.scope, self.wording])


@dataclass(frozen=True)
class Entry:
    id: str
    key: str
    scope: str
    tenant: str
    user: str | None
    namespace: str
    model: str
    question: str
    answer: str
    basis: str | None
    rewordable: bool
    created_at: float
    expires_at: float
    vector: Vector | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Hit:
    entry: Entry
    age: float
    similarity: float | None = None
    """`None` for an exact hit."""


@dataclass(frozen=True)
class Miss:
    reason: str
    replaces: tuple[Entry, ...] = ()
    """Entries for this very question that could not be served. The fresh answer takes their place."""
    similarity: float | None = None


@dataclass(frozen=True)
class Bypass:
    reason: str


Outcome = Hit | Miss | Bypass


class EntryStore(Protocol):
    def by_key(self, key: str) -> Entry | None: ...

    def by_id(self, entry_id: str) -> Entry | None: ...

    def add(self, entry: Entry, usage: Usage, sources: Collection[str]) -> None:
        """Replaces the entry with the same key. Deleting any of the `sources` deletes this entry."""

    def rebase(self, entry_id: str, basis: str, sources: Collection[str] = ()) -> None: ...

    def remove(self, ids: Collection[str]) -> None: ...

    def remove_expired(self, now: float) -> None: ...

    def usage_since(self, position: int | None) -> Changes[Usage]: ...

    def save_usage(self, usage: Mapping[str, Usage]) -> None: ...
