"""Uses a Milvus server. One replica at a time writes to it, and a search takes from SQL what it still lacks."""

import json
import logging
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from typing import Any
from urllib.parse import unquote, urlsplit

from cache_policies.keys import digest
from cache_policies.ports import Position, Vector
from proxy.backends.milvus import BATCH, INDEX, PARTITION_FIELD, partition_filter, row_of
from proxy.backends.sql import change_log
from proxy.backends.sql.vectors import EMBEDDER, SqlVectors, StoredVector
from proxy.errors import StartupError, one_line, require_extra

log = logging.getLogger("memoproxy")

NOTE = "milvus server"
LONGEST_SEARCH, LONGEST_WRITE = 5, 20
# This is the server's own limit on a search's results.
MOST_FOUND = 16_384
# The server hashes our partitions into this many of its own.
PARTITIONS = 64
# Where more changes than this are waiting, the collection is filled afresh, which goes page by page.
MOST_BEHIND = 50_000
COUNTED_EVERY = 3_600


@dataclass(frozen=True)
class Copied:
    """Says how much of SQL has been copied to a collection."""

    collection: str = ""
    position: Position | None = None
    after: str | None = ""
    """While the collection is being filled, this is the last item that it was given. Afterwards it is `None`."""


class ServerIndex:
    """Implements `Milvus` with a collection that all replicas share."""

    def __init__(self, uri: str, vectors: SqlVectors, model: str, dimension: int) -> None:
        self._uri = uri
        self._vectors, self._db = vectors, vectors.db
        self._dimension = dimension
        # The name depends on the database's secret, so that several deployments can share a server.
        self._name = f"memoproxy_{digest(model, vectors.db.secret)[:16]}"
        self._client: Any = None
        self._connecting = threading.Lock()
        self._counted_at = -math.inf

    def search(self, partition: str, vector: Vector, limit: int) -> dict[str, float]:
        copied, chosen = self._copied(), partition_filter(partition)
        ready = copied.collection == self._name and copied.after is None
        later, cosines = self._vectors.since(partition, copied.position if ready else None, change_log.ANY_NUMBER), {}
        assert later
        if not later.whole:
            changed = {*later.present, *later.removed}
            # A strongly consistent search sees every write that came before the note that was read.
            with self._connected() as client:
                (found,) = client.search(
                    self._name,
                    [vector.tolist()],
                    filter=chosen,
                    limit=min(limit + len(changed), MOST_FOUND),
                    consistency_level="Strong",
                    timeout=LONGEST_SEARCH,
                )
            cosines = {hit["item"]: float(hit["distance"]) for hit in found if hit["item"] not in changed}
        cosines |= {item: float(stored.vector @ vector) for item, stored in later.present.items()}
        return dict(sorted(cosines.items(), key=lambda pair: -pair[1])[:limit])

    def open(self) -> None:
        with self._connected():
            pass

    def count(self) -> int:
        while self._advance() is not False:
            time.sleep(0.01)
        return self._count()

    def follow(self) -> bool:
        return bool(self._advance())

    def close(self) -> None:
        client, self._client, self._counted_at = self._client, None, -math.inf
        if client is not None:
            with suppress(Exception):
                client.close()

    def _advance(self) -> bool | None:
        """Write the latest changes, and one page if the collection is being filled.

        Return whether more is waiting, or `None` if another replica is doing this.
        """
        with self._db.lease([NOTE]) as taken:
            if not taken:
                return None
            self._vectors.require(self._db.note(EMBEDDER))
            with self._connected() as client:
                exists = client.has_collection(self._name, timeout=LONGEST_SEARCH)
            before = self._copied()
            with self._db.read():
                head, is_ours = change_log.head(self._db), exists and before.collection == self._name
                changes = self._vectors.since(None, before.position, MOST_BEHIND) if is_ours else None
                page = {} if before.after is None else self._vectors.page(before.after, BATCH)
                counts = before.after is None and time.monotonic() - self._counted_at > COUNTED_EVERY
                expected = self._vectors.count() if counts else None
            if not changes or changes.whole:
                self._create(before, head)
                return True
            self._write(list(changes.removed), {**changes.present, **page})
            if counts and self._count() != expected:
                log.warning("Rebuilding the vector index from the database.")
                self._create(before, changes.position)
                return True
            if counts:
                self._counted_at = time.monotonic()
            after = [*page][-1] if len(page) == BATCH else None
            if (now := replace(before, position=changes.position, after=after)) != before:
                self._db.set_note(NOTE, json.dumps(astuple(now)))
            return after is not None

    def _create(self, before: Copied, position: Position) -> None:
        # The note is reset first, so that searches go to SQL, and so that a failure from here on begins again.
        self._db.set_note(NOTE, json.dumps(astuple(Copied())))
        with self._connected() as client:
            from pymilvus import DataType

            for name in {before.collection, self._name} - {""}:
                if client.has_collection(name, timeout=LONGEST_WRITE):
                    client.drop_collection(name, timeout=LONGEST_WRITE)
            schema, index = client.create_schema(auto_id=False), client.prepare_index_params()
            schema.add_field("item", DataType.VARCHAR, is_primary=True, max_length=64)
            schema.add_field(PARTITION_FIELD, DataType.VARCHAR, is_partition_key=True, max_length=64)
            schema.add_field("vector", DataType.FLOAT_VECTOR, dim=self._dimension)
            index.add_index("vector", **INDEX)
            # Given an index, this loads the collection too.
            client.create_collection(
                self._name,
                schema=schema,
                index_params=index,
                num_partitions=PARTITIONS,
                consistency_level="Strong",
                timeout=LONGEST_WRITE,
            )
        self._db.set_note(NOTE, json.dumps(astuple(Copied(self._name, position))))

    def _write(self, removed: list[str], present: Mapping[str, StoredVector]) -> None:
        rows = list(present.items())
        with self._connected() as client:
            for start in range(0, len(removed), BATCH):
                client.delete(self._name, ids=removed[start : start + BATCH], timeout=LONGEST_WRITE)
            for start in range(0, len(rows), BATCH):
                batch = [row_of(item, stored) for item, stored in rows[start : start + BATCH]]
                client.upsert(self._name, batch, timeout=LONGEST_WRITE)

    def _count(self) -> int:
        with self._connected() as client:
            # A server that has restarted may have left it unloaded.
            client.load_collection(self._name, timeout=LONGEST_WRITE)
            (row,) = client.query(
                self._name, filter="", output_fields=["count(*)"], consistency_level="Strong", timeout=LONGEST_WRITE
            )
        return int(row["count(*)"])

    def _copied(self) -> Copied:
        return Copied(*json.loads(self._db.note(NOTE) or "[]"))

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        if not self._connecting.acquire(timeout=LONGEST_SEARCH):
            raise TimeoutError("Milvus does not answer")
        try:
            client = self._client = self._client or _connect(self._uri)
        finally:
            self._connecting.release()
        try:
            yield client
        except Exception:
            # It may have lost rows. The next to follow SQL counts them.
            if self._client is client:
                self.close()
            raise


def reach(uri: str) -> None:
    """Raise unless the server answers."""
    require_extra("storage.milvus_uri", "cluster", "pymilvus")
    try:
        _connect(uri).close()
    except Exception as error:
        raise StartupError(f"Milvus does not answer: {one_line(error)}") from error


def _connect(uri: str) -> Any:
    # Importing it would put some .env file's variables into the environment.
    os.environ.setdefault("PYTHON_DOTENV_DISABLED", "1")
    # It is imported late because that takes a second, which a start need not wait for.
    from pymilvus import MilvusClient

    # It logs each failure with a traceback, and we log it in a line.
    for name in ("pymilvus", "pymilvus.milvus_client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # It would take a password in the address as it stands, with its percent signs.
    address = urlsplit(uri)
    login = {"user": unquote(address.username or ""), "password": unquote(address.password or "")}
    without_login = address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()
    return MilvusClient(without_login, **login, timeout=LONGEST_SEARCH, dedicated=True)
