"""What is kept of requests: their traces, and the answers that were rated bad."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select, tuple_

from cache_policies.keys import digest
from proxy.backends.sql import items
from proxy.backends.sql.database import Database
from proxy.backends.sql.prepared import Prepared
from proxy.backends.sql.schema import entries, requests, tombstones

MOST_RECENT, REMOVED_AT_ONCE = 200, 2_000

_REFUSED = Prepared(select(tombstones.c.owner).filter_by(owner=bindparam("tenant"), text_digest=bindparam("answer")))


class Trace(NamedTuple):
    """It holds ids and hashes, and none of the text."""

    id: str
    tenant: str
    user: str | None
    created_at: float
    cache: str
    reason: str
    entry: str | None
    basis: str | None
    answer: str | None
    details: str | None
    rating: str | None = None


class SqlTraces:
    def __init__(self, db: Database) -> None:
        self.db = db

    def add(self, traces: Sequence[Trace]) -> None:
        self.db.insert(requests, [each._asdict() for each in traces])

    def get(self, tenant: str, request: str) -> Trace | None:
        rows = self.db.rows(requests.select().filter_by(tenant=tenant, id=request))
        return Trace(**rows[0]._asdict()) if rows else None

    def recent(self, tenant: str, user: str | None, since: float) -> Sequence[tuple[str, str | None, str]]:
        """The entries behind the user's latest requests: each one's id, fingerprint and answer."""
        query = select(entries.c.id, requests.c.answer, entries.c.answer).join(
            entries, entries.c.id == requests.c.entry
        )
        own = query.where(requests.c.tenant == tenant, requests.c.user == user, requests.c.created_at >= since)
        return self.db.rows(own.order_by(requests.c.created_at.desc()).limit(MOST_RECENT))

    def retire(self, entry_ids: Sequence[str]) -> None:
        items.remove_entries(self.db, entries.c.id, entry_ids)

    def page(self, tenant: str, limit: int, after: Trace | None, **equal: str | None) -> list[Trace]:
        """Newest first. `None` is any value."""
        order = requests.c["created_at", "id"]
        query = requests.select().filter_by(tenant=tenant, **{name: each for name, each in equal.items() if each})
        if after:
            query = query.where(tuple_(*order) < (after.created_at, after.id))
        rows = self.db.rows(query.order_by(*(each.desc() for each in order)).limit(limit))
        return [Trace(**row._asdict()) for row in rows]

    def remove(self, before: float, most: int) -> bool:
        """Some of them, so that no writer waits long. Says whether there may be more."""
        newest = select(requests.c.created_at).order_by(requests.c.created_at.desc())
        before = max(before, self.db.value(newest.offset(most - 1).limit(1)) or 0)
        old = select(requests.c.id).where(requests.c.created_at < before).limit(REMOVED_AT_ONCE)
        return self.db.run(requests.delete().where(requests.c.id.in_(old))) == REMOVED_AT_ONCE

    def rate(self, trace: Trace, rating: str, now: float) -> None:
        self.db.run(requests.update().filter_by(id=trace.id).values(rating=rating))
        if rating == "bad" and trace.entry:
            self.retire([trace.entry])
        if rating == "bad" and trace.answer and not self.refuses(trace.tenant, trace.answer):
            self.db.insert(tombstones, [{"owner": rater(trace.tenant), "text_digest": trace.answer, "deleted_at": now}])

    def fingerprint(self, answer: object) -> str:
        return digest(answer, self.db.secret)

    def refuses(self, tenant: str, fingerprint: str) -> bool:
        """For the whole tenant and any question, since a rewording or a shared entry would bring the answer back."""
        return bool(self.db.rows(_REFUSED, tenant=rater(tenant), answer=fingerprint))


def rater(tenant: str) -> str:
    """Who owns the tombstones of the answers that this tenant rated bad."""
    return f"rated:{tenant}"
