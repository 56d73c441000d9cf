"""`MemoryStore` on SQL."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from sqlalchemy import Row, bindparam, exists, func, select

from cache_policies.eviction import Usage
from cache_policies.keys import digest
from cache_policies.ports import Changes, Vector
from graph_layer.model import Block, Edge, Memory, Node, Owner, Telling, passage_ids, passage_texts
from proxy.backends.sql import change_log, items
from proxy.backends.sql.database import Database
from proxy.backends.sql.schema import blocks, edges, jobs, memories, owners, tombstones
from proxy.backends.sql.vectors import EMBED, SqlVectors

_FIELDS = [field.name for field in fields(Memory) if field.name in memories.c]
_VERSION = select(owners.c.version).where(owners.c.id == bindparam("owner"))
_CLEARED = select(owners.c.cleared).where(owners.c.id == bindparam("owner"))
_BY_IDENTITY = memories.select().filter_by(owner=bindparam("owner"), identity=bindparam("identity"))
_LATEST = (
    select(edges.c.source)
    .filter_by(owner=bindparam("owner"), target=bindparam("target"))
    .order_by(edges.c.position.desc())
    .limit(1)
)


def memory_of(row: Row[Any]) -> Memory:
    values = {name: getattr(row, name) for name in _FIELDS}
    values.update(telling=Telling(row.telling), order=row.position)
    return Memory(**values)


class SqlMemories:
    def __init__(self, db: Database, vectors: SqlVectors) -> None:
        self.db = db
        self._vectors = vectors

    @contextmanager
    def transaction(self, owner: Owner) -> Iterator[None]:
        with self.db.write():
            if self.db.value(_VERSION, owner=owner.id) is None:
                row = {"id": owner.id, "tenant": owner.tenant, "kind": owner.kind, "name": owner.name}
                self.db.run(owners.insert(), [row | {"version": 0, "cleared": 0}])
            yield

    def version(self, owner: str) -> int:
        return self.db.value(_VERSION, owner=owner) or 0

    def raise_version(self, owner: str) -> int:
        self.db.run(owners.update().filter_by(id=owner).values(version=owners.c.version + 1))
        return self.version(owner)

    def cleared(self, owner: str) -> int:
        return self.db.value(_CLEARED, owner=owner) or 0

    def replies(self, owner: str, question: str) -> list[str]:
        return [
            row.source for row in self.db.rows(edges.select().filter_by(owner=owner, target=question, kind="answers"))
        ]

    def nodes_since(self, owner: str, position: int | None) -> Changes[Node]:
        def load(ids: Collection[str] | None) -> dict[str, Node]:
            if ids is None:
                rows = self.db.rows(memories.select().filter_by(owner=owner))
                links = self.db.rows(edges.select().filter_by(owner=owner))
            else:
                rows = self.db.rows_in(memories.select(), memories.c.id, ids)
                links = self.db.rows_in(edges.select(), edges.c.source, ids)
            leaving = defaultdict(list)
            for link in links:
                leaving[link.source].append(Edge(link.kind, link.target))
            return {
                row.id: Node(memory_of(row), tuple(leaving[row.id]), items.usage_of(row))
                for row in sorted(rows, key=lambda row: row.position)
            }

        return change_log.since(self.db, "memory", owner, position, load)

    def get(self, owner: str, ids: Collection[str]) -> dict[str, Memory]:
        rows = self.db.rows_in(memories.select(), memories.c.id, ids)
        return {row.id: memory_of(row) for row in rows if row.owner == owner}

    def readable(self, owner: Owner, ids: Collection[str]) -> list[Memory]:
        query = select(memories, owners.c.tenant, owners.c.kind.label("owner_kind"))
        rows = self.db.rows_in(query.join(owners, owners.c.id == memories.c.owner), memories.c.id, ids)
        shared = (owner.tenant, "space")
        return [memory_of(row) for row in rows if row.owner == owner.id or (row.tenant, row.owner_kind) == shared]

    def by_identity(self, owner: str, identity: str) -> Memory | None:
        return next(map(memory_of, self.db.rows(_BY_IDENTITY, owner=owner, identity=identity)), None)

    def by_text(self, owner: str, texts: Collection[str]) -> list[Memory]:
        digests = [self.text_digest(owner, text) for text in texts]
        rows = self.db.rows_in(memories.select().filter_by(owner=owner), memories.c.text_digest, digests)
        return [memory_of(row) for row in rows]

    def latest(self, owner: str, conversation: str) -> str | None:
        found: str | None = self.db.value(_LATEST, owner=owner, target=f"conversation:{conversation}")
        return found

    def awaits_vectors(self, owner: str, version: int, ignored: Collection[str]) -> bool:
        query = select(memories.c.id).join(jobs, (jobs.c.item == memories.c.id) & (jobs.c.kind == EMBED))
        rows = self.db.rows(query.where(memories.c.owner == owner, memories.c.stated > version))
        return any(row.id not in ignored for row in rows)

    def vectors(self, owner: str, texts: Collection[str]) -> dict[str, Vector]:
        said = (memories.c.name, memories.c.text)
        query = select(func.min(memories.c.id), *said).filter_by(owner=owner).group_by(*said)
        finished = query.where(~exists().where(jobs.c.item == memories.c.id, jobs.c.kind == EMBED))
        digests = [self.text_digest(owner, text) for text in texts]
        made_from: dict[str, str] = {}
        with self.db.read():
            for item, name, text in self.db.rows_in(finished, memories.c.text_digest, digests):
                made_from.update(zip(passage_ids(item, text), passage_texts(name, text), strict=True))
            return {made_from[item]: each.vector for item, each in self._vectors.get(owner, made_from).items()}

    def add(self, owner: str, node: Node, identity: str, vectors: Sequence[Vector], sources: Collection[str]) -> None:
        memory = node.memory
        row = {name: getattr(memory, name) for name in _FIELDS} | items.usage_columns(node.usage)
        row |= {"owner": owner, "identity": identity, "text_digest": self.text_digest(owner, memory.text)}
        self.db.run(memories.insert(), [row])
        self._link(owner, memory.id, node.edges)
        self._vectors.add(memory.id, owner, vectors, len(passage_ids(memory.id, memory.text)))
        items.derive(self.db, memory.id, sources)

    def update(
        self, owner: str, memory: Memory, new_edges: Collection[Edge] = (), sources: Collection[str] = (), /
    ) -> None:
        values = {"created_at": memory.created_at, "stated": memory.stated, "current": memory.current}
        self.db.run(memories.update().filter_by(owner=owner, id=memory.id).values(values))
        for edge in new_edges:
            self.db.run(edges.delete().filter_by(source=memory.id, kind=edge.kind, target=edge.target))
        self._link(owner, memory.id, new_edges)
        items.derive(self.db, memory.id, set(sources) - {memory.id})

    def save_usage(self, owner: str, usage: Mapping[str, Usage]) -> None:
        items.save_usage(self.db, memories.c.id, usage, memories.c.owner == owner)

    def evict(self, owner: str, ids: Collection[str]) -> None:
        with self.db.write():
            found = self.get(owner, ids)
            items.detach(self.db, [item for each in found.values() for item in passage_ids(each.id, each.text)])
            self.db.run_in(edges.delete(), edges.c.source, found)
            self.db.run_in(edges.delete().filter_by(owner=owner), edges.c.target, found)
            self.db.run_in(memories.delete(), memories.c.id, found)
            change_log.log(self.db, "memory", [(item, owner) for item in found])
            self.raise_version(owner)

    def deleted(self, owner: str, texts: Collection[str], since: float = -math.inf) -> set[str]:
        by_digest = {self.text_digest(owner, text): text for text in texts}
        rows = self.db.rows_in(tombstones.select().filter_by(owner=owner), tombstones.c.text_digest, by_digest)
        return {by_digest[row.text_digest] for row in rows if row.deleted_at >= since}

    def undelete(self, owner: str, texts: Collection[str]) -> None:
        digests = [self.text_digest(owner, text) for text in texts]
        self.db.run_in(tombstones.delete().filter_by(owner=owner), tombstones.c.text_digest, digests)

    def blocks(self, owner: str, keys: Collection[str]) -> dict[str, Block]:
        rows = self.db.rows_in(blocks.select(), blocks.c.id, keys)
        return {row.id: Block(row.text, tuple(json.loads(row.memories))) for row in rows if row.owner == owner}

    def put_block(self, owner: str, key: str, block: Block | None, now: float) -> None:
        items.remove_blocks_where(self.db, blocks.c.id == key)
        if block:
            row = {"id": key, "owner": owner, "text": block.text, "memories": json.dumps(block.memories)}
            self.db.run(blocks.insert(), [row | {"used_at": now}])
            items.derive(self.db, key, block.memories)

    def keep_blocks(self, owner: str, keys: Collection[str], now: float) -> int:
        return self.db.run_in(blocks.update().values(used_at=now), blocks.c.id, keys)

    def remove_blocks(self, unused_since: float) -> None:
        items.remove_blocks_where(self.db, blocks.c.used_at < unused_since)

    def text_digest(self, owner: str, text: str) -> str:
        """Keyed, since a tombstone keeps it after the text is gone."""
        return digest([owner, text], self.db.secret)

    def _link(self, owner: str, source: str, links: Collection[Edge]) -> None:
        rows = [{"owner": owner, "source": source, "kind": edge.kind, "target": edge.target} for edge in links]
        self.db.run(edges.insert(), rows)
        change_log.log(self.db, "memory", [(source, owner)])
