"""Looks blobs up and stores them as an order's controls say. If the store fails, the order goes on without it."""

import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace

from cache_policies.answers.entries import Bypass, Entry, Hit, Miss, Outcome
from cache_policies.guards.pair import Difference
from cache_policies.keys import digest
from cache_policies.ports import Clock
from cache_policies.text.language import storable
from proxy.access.credentials import Credentials
from proxy.backends.sql.blobs import Blob, SqlBlobs
from proxy.backends.sql.model_names import SqlModelNames
from proxy.blobs.order import Order, model_of
from proxy.blobs.vectors import model_in_label
from proxy.errors import not_cached
from proxy.observing.report import Asked, Report
from proxy.pipeline.delivery import Head, Response
from proxy.pipeline.flights import Flights
from proxy.pipeline.steps import DEGRADED, Step, StepRunner
from proxy.settings import CacheSettings
from proxy.upstreams.base import Outbound, Reply

EXACT, COMMIT = Step("exact"), Step("commit")


@dataclass(frozen=True)
class BlobLookup:
    """Holds what the cache has for an order."""

    outcome: Outcome
    keys: Sequence[str] = ()
    """There is one key for each item that was asked for."""
    found: Mapping[str, Blob] = field(default_factory=dict)
    cleared: int = 0
    """The user was last deleted at this version. If that changes, nothing is stored."""
    untouched: bool = False
    """The request and its reply are to pass as they are."""


@dataclass(frozen=True)
class Fresh:
    """Holds what the upstream made for one key."""

    label: str
    data: bytes
    longest: float = math.inf
    """It is of use for this many seconds at most."""


FlightPart = Report | Head | bytes
"""A flight for blobs carries the report of the request that leads it, and then the response."""


def _lands(part: FlightPart) -> bool:
    """Return whether the reply is settled at this part: it is whole and stored by now, or it is an error."""
    return isinstance(part, Head) and (not part.streamed or part.status != 200)


@dataclass(frozen=True)
class BlobCache:
    """Caches embeddings and media by their exact request, under the pipeline's rule for deadlines and failure."""

    store: SqlBlobs
    model_names: SqlModelNames
    settings: CacheSettings
    secret: bytes
    credentials: Credentials
    runner: StepRunner
    clock: Clock
    flights: Flights[FlightPart] = field(default_factory=lambda: Flights(_lands))

    async def look_up(self, order: Order, items: Sequence[object] | None, outside: tuple[str, ...] = ()) -> BlobLookup:
        """Find a blob for each of the `items`, which stand for the fields `outside` the scope.

        `items` is `None` if the request is not understood.
        """
        report, tenant = order.report, order.caller.tenant
        if order.own_key and self.credentials.refused(tenant):
            lookup = BlobLookup(Bypass("key-refused"))
        elif order.controls.mode_over(self.settings.mode) == "off" or not self.store.largest:
            lookup = BlobLookup(Bypass("off"))
        elif report.degraded:
            lookup = BlobLookup(DEGRADED)
        elif items is None:
            lookup = BlobLookup(Bypass("not-understood"))
        else:
            lookup = await self.runner.start(report).run(EXACT, self._find, order, items, outside) or BlobLookup(
                DEGRADED
            )
        if isinstance(lookup.outcome, Hit) and order.own_key and self.credentials.unconfirmed(tenant):
            lookup = BlobLookup(Bypass("key-unconfirmed"))
        report.asked, report.outcome = (
            Asked(order.caller, order.own_key, storable(model_of(order.fields))),
            lookup.outcome,
        )
        report.user_version = lookup.cleared if isinstance(lookup.outcome, Miss) else None
        return self.act_on(order, lookup)

    def act_on(self, order: Order, lookup: BlobLookup) -> BlobLookup:
        """Return the lookup that the request is to go by, or refuse a request that must not go upstream."""
        if order.controls.only_if_cached and not isinstance(lookup.outcome, Hit):
            raise not_cached()
        return lookup

    def keeps(self, order: Order, lookup: BlobLookup) -> bool:
        return isinstance(lookup.outcome, Miss) and not order.controls.no_store and order.controls.ttl != 0

    async def share(self, order: Order, lookup: BlobLookup, response: Response) -> Response:
        """Yield the response to a miss, or else that of an identical request which is in flight."""

        async def lead() -> AsyncGenerator[FlightPart, None]:
            yield order.report
            async with aclosing(response):
                async for part in response:
                    yield part

        request = (order.caller, order.controls, repr(order.fields.get("encoding_format")))
        with self.flights.gate((request, *lookup.keys)) as join_flight:
            parts, leader = lead(), order.report
            if self.keeps(order, lookup) and not lookup.untouched:
                parts = join_flight(lookup.cleared, parts).read()
            async with aclosing(parts):
                async for part in parts:
                    if isinstance(part, Report):
                        leader = part
                        continue
                    if isinstance(part, Head) and leader is not order.report:
                        order.report.follow(leader)
                    yield part

    async def save(
        self, order: Order, lookup: BlobLookup, make: Callable[[], Mapping[str, Fresh]], model: str = ""
    ) -> None:
        """Store the blobs that `make` gives, which may block. `model` is the one that made them, if the reply says."""

        def commit() -> bool:
            now, ttl = self.clock(), order.controls.ttl or self.settings.ttl
            made = {
                key: Blob(fresh.label, fresh.data, now, now + min(ttl, fresh.longest)) for key, fresh in make().items()
            }
            if model:
                self.model_names.note(order.model_name, model, order.report.began, now)
            caller = order.caller
            return self.store.put(made, caller.tenant, caller.user, order.controls.namespace, lookup.cleared)

        if self.keeps(order, lookup):
            stored = await self.runner.start(order.report).run(COMMIT, commit)
            order.report.result = replace(order.report.result, stored=bool(stored))

    @asynccontextmanager
    async def forward(self, order: Order, outbound: Outbound) -> AsyncIterator[Reply]:
        async with AsyncExitStack() as stack:
            with order.report.timer.step("upstream"):
                reply = await stack.enter_async_context(order.upstream.send(outbound))
            yield await self.credentials.observe_reply(order.caller.tenant, reply) if order.own_key else reply

    def _find(self, order: Order, items: Sequence[object], outside: tuple[str, ...]) -> BlobLookup:
        caller, now = order.caller, self.clock()
        shared = (order.controls.share or self.settings.share) == "tenant"
        scope = digest([caller.tenant, None if shared else caller.user, order.scope(outside)], self.secret)
        keys = [digest([scope, item], self.secret) for item in items]
        held = {} if order.controls.no_cache else self.store.get(set(keys))
        stale = {key: reason for key, blob in held.items() if (reason := _stale(blob, order.controls.max_age, now))}
        if held and (models := self.model_names.get(order.model_name)):
            # A batch is made again whole, so that all its vectors are of one model.
            outdated = any(model_in_label(blob.label) not in models.current for blob in held.values())
            stale |= dict.fromkeys(held if outdated else (), "model-changed")
        found = {key: blob for key, blob in held.items() if key not in stale}
        self.store.touch(found)
        if missing := next((key for key in keys if key not in found), None):
            reason = "no-cache" if order.controls.no_cache else stale.get(missing, "not-found")
            return BlobLookup(Miss(Difference(reason)), keys, found, self.store.cleared(caller.tenant, caller.user))
        return BlobLookup(_hit(order, scope, found, now), keys, found)


class ShadowBlobCache(BlobCache):
    """Looks blobs up and stores them, but sends every request upstream as it came."""

    def act_on(self, order: Order, lookup: BlobLookup) -> BlobLookup:
        if isinstance(lookup.outcome, Miss):
            return replace(lookup, found={}, untouched=True)
        return BlobLookup(Bypass("shadow"))


def _stale(blob: Blob, max_age: float | None, now: float) -> str | None:
    if now >= blob.expires_at:
        return "expired"
    return "max-age" if max_age is not None and (max_age == 0 or now - blob.stored_at > max_age) else None


def _hit(order: Order, scope: str, found: Mapping[str, Blob], now: float) -> Hit:
    """Describe the blobs as one entry that is as old as the oldest blob, and lasts as long as all of them do."""
    oldest = min(found, key=lambda key: found[key].stored_at)
    entry = Entry(
        id=oldest,
        key=oldest,
        scope=scope,
        tenant=order.caller.tenant,
        user=order.caller.user,
        namespace=order.controls.namespace,
        model=model_of(order.fields),
        question="",
        answer="",
        basis=None,
        rewordable=False,
        warmed=False,
        created_at=found[oldest].stored_at,
        expires_at=min(blob.expires_at for blob in found.values()),
    )
    return Hit(entry, max(now - entry.created_at, 0))
