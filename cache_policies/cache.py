"""Finds an entry that may be served, and stores new ones."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from cache_policies.capacity import Capacity
from cache_policies.controls import CacheMode
from cache_policies.entries import Ask, Bypass, Entry, EntryStore, Hit, Miss
from cache_policies.eviction import Usage
from cache_policies.language import COMMON, fold
from cache_policies.ports import Clock, Embedder, Vector, VectorIndex
from cache_policies.semantic import Search, SemanticTier

StillHolds = Callable[[str, str, Vector | None], str | None]
"""From an entry's basis, question and vector: the basis brought up to date, or `None` if it has failed."""

# A longer message is a task with material of its own, whatever phrases it contains.
LONGEST_QUESTION = 400


@dataclass(frozen=True)
class CacheDefaults:
    mode: CacheMode
    ttl: float
    threshold: float


class AnswerCache:
    def __init__(
        self,
        store: EntryStore,
        index: VectorIndex,
        embedder: Embedder,
        capacity: Capacity,
        still_holds: StillHolds,
        defaults: CacheDefaults,
        clock: Clock,
    ) -> None:
        self._store = store
        self._semantic = SemanticTier(store, index, embedder)
        self._capacity = capacity
        self._still_holds = still_holds
        self._defaults = defaults
        self._clock = clock

    def bypass(self, ask: Ask) -> Bypass | None:
        if self._mode(ask) == "off":
            return Bypass("off")
        short = len(ask.question) <= LONGEST_QUESTION
        if short and COMMON.pattern("about_conversation").search(fold(ask.question)):
            return Bypass("about-conversation")
        return None

    def wants_vector(self, ask: Ask) -> bool:
        return ask.rewordable and self._mode(ask) == "semantic"

    def exact(self, ask: Ask) -> Hit | Miss:
        entry = self._store.by_key(ask.key)
        if entry is None:
            return Miss("no-cache" if ask.controls.no_cache else "not-found")
        checked = self._check(ask, entry)
        return Miss(checked, (entry,)) if isinstance(checked, str) else self._hit(checked)

    def similar(self, ask: Ask, vector: Vector, miss: Miss) -> Hit | Miss:
        """The second tier, after the exact tier's `miss`."""
        served: dict[str, Entry] = {}
        refused: list[tuple[str, Entry]] = []

        def servable(entry: Entry) -> bool:
            checked = self._check(ask, entry)
            if isinstance(checked, str):
                refused.append((checked, entry))
                return False
            served[entry.id] = checked
            return True

        threshold = self._defaults.threshold if ask.controls.threshold is None else ask.controls.threshold
        search = Search(ask, vector, threshold, servable)
        if found := self._semantic.find(search):
            return self._hit(served[found[0].id], similarity=found[1])
        if refused:
            return Miss(refused[0][0], (*miss.replaces, *(entry for _, entry in refused)))
        if search.vetoes and miss.reason == "not-found":
            return Miss(search.vetoes[0][0], similarity=search.vetoes[0][1])
        return miss

    def save(
        self,
        ask: Ask,
        miss: Miss,
        entry_id: str,
        answer: str,
        vector: Vector | None,
        basis: str | None = None,
        sources: Collection[str] = (),
    ) -> bool:
        """Stores a complete answer unless the request forbids it. Follow it with `Capacity.settle`."""
        now = self._clock()
        ttl = self._defaults.ttl if ask.controls.ttl is None else ask.controls.ttl
        if ask.controls.no_store or ttl == 0:
            return False
        entry = Entry(
            id=entry_id,
            key=ask.key,
            scope=ask.scope,
            tenant=ask.tenant,
            user=ask.user,
            namespace=ask.controls.namespace,
            model=ask.model,
            question=ask.question,
            answer=answer,
            basis=basis,
            rewordable=ask.rewordable,
            created_at=now,
            expires_at=now + ttl,
            vector=vector,
        )
        self._store.remove_expired(now)
        self._store.remove([old.id for old in miss.replaces])
        # A later turn recurs only if its whole conversation does.
        self._store.add(entry, Usage(now, now, importance=1.0 if ask.first_turn else 0.0), sources)
        return True

    def rebase(self, entry: Entry, basis: str, sources: Collection[str] = ()) -> Entry:
        if basis == entry.basis:
            return entry
        self._store.rebase(entry.id, basis, sources)
        return replace(entry, basis=basis)

    def _mode(self, ask: Ask) -> CacheMode:
        return ask.controls.mode or self._defaults.mode

    def _check(self, ask: Ask, entry: Entry) -> Entry | str:
        """The entry as it may be served, or the reason why it may not."""
        now, max_age = self._clock(), ask.controls.max_age
        if ask.controls.no_cache:
            return "no-cache"
        if now >= entry.expires_at:
            return "expired"
        if max_age is not None and (max_age == 0 or now - entry.created_at > max_age):
            return "max-age"
        if entry.basis is None:
            return entry
        basis = self._still_holds(entry.basis, entry.question, entry.vector)
        return "memory-changed" if basis is None else self.rebase(entry, basis)

    def _hit(self, entry: Entry, similarity: float | None = None) -> Hit:
        now = self._clock()
        self._capacity.count_hit(entry.id, now)
        return Hit(entry, max(now - entry.created_at, 0), similarity)
