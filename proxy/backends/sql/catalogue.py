"""Lists and deletes memories for the `/api` routes. A deletion follows provenance."""

from sqlalchemy import ColumnElement, false, select

from graph_layer.model import Memory, Owner
from proxy.backends.sql import items
from proxy.backends.sql.memories import SqlMemories, memory_of
from proxy.backends.sql.schema import blocks, entries, memories, owners, provenance, tombstones


class Catalogue:
    def __init__(self, store: SqlMemories) -> None:
        self._store = store
        self._db = store.db

    def page(self, owner: Owner, kind: str | None, limit: int, cursor: int | None) -> items.Page:
        where = [memories.c.owner == owner.id, *([memories.c.kind == kind] if kind else [])]
        return items.page(self._db, memories, where, limit, cursor)

    def find(self, tenant: str, memory_id: str) -> tuple[Owner, Memory] | None:
        query = select(memories, owners.c.name.label("owner_name"), owners.c.kind.label("owner_kind"))
        query = query.join(owners, owners.c.id == memories.c.owner)
        rows = self._db.rows(query.where(memories.c.id == memory_id, owners.c.tenant == tenant))
        return (Owner(tenant, rows[0].owner_name, rows[0].owner_kind), memory_of(rows[0])) if rows else None

    def delete(self, owner: Owner, memory: Memory, now: float) -> int:
        """Deletes a memory and all that came from it, for good. Says how many memories went."""
        with self._store.transaction(owner):
            doomed = items.derived_from(self._db, [memory.id])
            texts = {each.text for each in self._store.get(owner.id, doomed).values()}
            self._store.undelete(owner.id, texts)
            rows = [{"owner": owner.id, "text_digest": self._store.text_digest(owner.id, text)} for text in texts]
            self._db.run(tombstones.insert().values(deleted_at=now), rows)
            # An entry made with memory off has no provenance, but may hold the same words.
            items.remove_entries_where(self._db, *_entries_of(owner), entries.c.question == memory.text)
            removed = self._remove(owner, doomed)
        self._db.scrub()
        return removed

    def clear(self, owner: Owner) -> int:
        """Deletes all of an owner's memories, blocks and entries, and lets them start afresh."""
        with self._store.transaction(owner):
            ids = [row.id for row in self._db.rows(select(memories.c.id).filter_by(owner=owner.id))]
            removed = self._remove(owner, items.derived_from(self._db, ids))
            items.remove_entries_where(self._db, *_entries_of(owner))
            items.remove_blocks_where(self._db, blocks.c.owner == owner.id)
            self._db.run(tombstones.delete().filter_by(owner=owner.id))
            self._db.run(owners.update().filter_by(id=owner.id).values(cleared=owners.c.version))
        self._db.scrub()
        return removed

    def _remove(self, owner: Owner, ids: set[str]) -> int:
        found = self._store.get(owner.id, ids).keys()
        items.remove_entries(self._db, entries.c.id, ids - found)
        self._db.run_in(blocks.delete(), blocks.c.id, ids - found)
        self._db.run_in(provenance.delete(), provenance.c.derived, ids)
        self._store.evict(owner.id, found)
        return len(found)


def _entries_of(owner: Owner) -> list[ColumnElement[bool]]:
    return [
        entries.c.tenant == owner.tenant,
        entries.c.user == owner.name if owner.kind == "user" else false(),
    ]
