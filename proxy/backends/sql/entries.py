"""`EntryStore` on SQL, and what the routes for entries need besides."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, select

from cache_policies.entries import Entry
from cache_policies.eviction import Usage
from cache_policies.ports import Changes
from proxy.backends.sql import change_log, items
from proxy.backends.sql.database import Database
from proxy.backends.sql.schema import entries, vectors
from proxy.backends.sql.vectors import SqlVectors, from_bytes

_FIELDS = [field.name for field in fields(Entry) if field.name in entries.c]
_WITH_VECTOR = select(entries, vectors.c.vector).outerjoin(vectors, vectors.c.item == entries.c.id)
_BY_KEY = _WITH_VECTOR.where(entries.c.key == bindparam("key"))
_BY_ID = _WITH_VECTOR.where(entries.c.id == bindparam("id"))
_DISPLACED = select(entries.c.id).where(entries.c.key == bindparam("key"))
_EXPIRED = select(entries.c.id).where(entries.c.expires_at <= bindparam("now")).limit(1_000)
_USAGE = select(*(entries.c[name] for name in ("id", "stored_at", "used_at", "uses", "importance")))


class SqlEntries:
    def __init__(self, db: Database, vectors: SqlVectors) -> None:
        self._db = db
        self._vectors = vectors

    def by_key(self, key: str) -> Entry | None:
        return _entry(self._db.rows(_BY_KEY, key=key))

    def by_id(self, entry_id: str) -> Entry | None:
        return _entry(self._db.rows(_BY_ID, id=entry_id))

    def add(self, entry: Entry, usage: Usage, sources: Collection[str]) -> None:
        with self._db.write():
            self.remove([row.id for row in self._db.rows(_DISPLACED, key=entry.key)])
            row = {name: getattr(entry, name) for name in _FIELDS} | items.usage_columns(usage)
            self._db.run(entries.insert(), [row])
            change_log.log(self._db, "entry", [(entry.id, "")])
            items.derive(self._db, entry.id, sources)
            if entry.question:
                self._vectors.add(entry.id, entry.scope, entry.vector)

    def rebase(self, entry_id: str, basis: str, sources: Collection[str] = ()) -> None:
        with self._db.write():
            if self._db.run(entries.update().filter_by(id=entry_id).values(basis=basis)):
                items.derive(self._db, entry_id, sources)

    def remove(self, ids: Collection[str]) -> None:
        items.remove_entries(self._db, ids)

    def remove_expired(self, now: float) -> None:
        self.remove([row.id for row in self._db.rows(_EXPIRED, now=now)])

    def usage_since(self, position: int | None) -> Changes[Usage]:
        def load(ids: Collection[str] | None) -> dict[str, Usage]:
            query = _USAGE.order_by(entries.c.position)
            rows = self._db.rows(query) if ids is None else self._db.rows_in(query, entries.c.id, ids)
            return {row.id: items.usage_of(row) for row in rows}

        return change_log.since(self._db, "entry", "", position, load)

    def save_usage(self, usage: Mapping[str, Usage]) -> None:
        items.save_usage(self._db, entries, usage)

    def page(self, tenant: str, now: float, limit: int, cursor: int | None, **equal: str | None) -> items.Page:
        return items.page(self._db, entries, [entries.c.expires_at > now, *_where(tenant, equal)], limit, cursor)

    def delete(self, tenant: str, **equal: str | None) -> int:
        """The tenant's entries whose columns have these values. `None` is any value."""
        removed = items.remove_entries_where(self._db, *_where(tenant, equal))
        self._db.scrub()
        return removed


def _where(tenant: str, equal: Mapping[str, str | None]) -> list[ColumnElement[bool]]:
    chosen = [entries.c[name] == value for name, value in equal.items() if value is not None]
    return [entries.c.tenant == tenant, *chosen]


def _entry(rows: Sequence[Row[Any]]) -> Entry | None:
    if not rows:
        return None
    row = rows[0]._mapping
    vector = None if row["vector"] is None else from_bytes(row["vector"])
    return Entry(**{name: row[name] for name in _FIELDS}, created_at=row["stored_at"], vector=vector)
