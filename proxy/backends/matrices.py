"""Searches vectors in RAM, with a NumPy matrix for each small or busy partition, and leaves the rest to Milvus."""

import logging
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from cache_policies.ports import Changes, Position, Vector
from graph_layer.index.graphs import Background
from proxy.backends.failures import describe
from proxy.backends.milvus import Milvus
from proxy.backends.sql.change_log import ANY_NUMBER
from proxy.backends.sql.vectors import SqlVectors, StoredVector

log = logging.getLogger("memoproxy")

# A request loads at most so many vectors, which takes about as long as a search in Milvus.
QUICK = 1_000
# Python spends roughly this many bytes on a matrix, and on each row's id, besides the numbers.
MATRIX_OVERHEAD, ROW_OVERHEAD = 3_000, 250
# A scan is bound by the speed of RAM. So a large partition is first sifted by its vectors' signs, a thirty-second of
# the bytes (Charikar, 2002), and only the nearest twelfth, up to this many, are compared exactly.
LARGE, SHORTLIST = 8_000, 2_500


class Matrix:
    """Holds one partition's vectors, and searches them by cosine."""

    def __init__(self, dimension: int) -> None:
        self.lock = threading.Lock()
        self.position: Position | None = None
        self._data = np.empty((0, dimension), np.float32)
        # Some models' vectors all lean one way, and then their signs say little unless they are taken from the mean.
        self._centre = np.zeros(dimension, np.float32)
        self._signs = _signs(self._data, self._centre)
        self._items: list[str] = []
        self._rows: dict[str, int] = {}

    @property
    def size(self) -> int:
        return self._data.nbytes + ROW_OVERHEAD * len(self._items) + MATRIX_OVERHEAD

    @property
    def is_empty(self) -> bool:
        return not self._items

    def holds(self, items: Collection[str]) -> bool:
        return all(map(self._rows.__contains__, items))

    def apply(self, changes: Changes[StoredVector]) -> None:
        for item in changes.gone(self._rows):
            row, last = self._rows.pop(item), self._items.pop()
            if last != item:
                self._items[row], self._rows[last], self._data[row] = last, row, self._data[len(self._items)]
                self._signs[:, row] = self._signs[:, len(self._items)]
        for item in changes.present:
            if item not in self._rows:
                self._rows[item] = len(self._items)
                self._items.append(item)
        if grows := len(self._items) > len(self._data):
            grown = np.empty((max(len(self._items), len(self._data) * 5 // 4), self._data.shape[1]), np.float32)
            grown[: len(self._data)] = self._data
            self._data, self._signs = grown, np.pad(self._signs, [(0, 0), (0, len(grown) - len(self._data))])
        if rows := [self._rows[item] for item in changes.present]:
            for row, stored in zip(rows, changes.present.values(), strict=True):
                self._data[row] = stored.vector
            if grows:
                held = self._data[: len(self._items)]
                self._centre = held.mean(axis=0)
                self._signs[:, : len(held)] = _signs(held, self._centre)
            else:
                self._signs[:, rows] = _signs(self._data[rows], self._centre)
        self.position = changes.position

    def search(self, vector: Vector, limit: int) -> dict[str, float]:
        count = len(self._items)
        shortlist = max(min(count // 12, SHORTLIST), 4 * limit)
        if count > max(LARGE, 4 * shortlist):
            distances = np.zeros(count, np.uint16)
            for signs, asked in zip(self._signs, _signs(vector[None], self._centre), strict=True):
                distances += np.bitwise_count(signs[:count] ^ asked)
            rows = np.flatnonzero(distances <= np.partition(distances, shortlist)[shortlist])
            cosines = self._data.take(rows, axis=0) @ vector
        else:
            rows, cosines = np.arange(count), self._data[:count] @ vector
        best = np.argpartition(-cosines, limit)[:limit] if len(cosines) > limit else np.arange(len(cosines))
        best = best[np.argsort(-cosines[best])]
        return dict(zip(map(self._items.__getitem__, rows[best].tolist()), cosines[best].tolist(), strict=True))

    def compare(self, vector: Vector, items: Collection[str]) -> dict[str, float]:
        known = [item for item in items if item in self._rows]
        cosines = self._data[[self._rows[item] for item in known]] @ vector
        return dict(zip(known, cosines.tolist(), strict=True))

    def vectors(self, items: Sequence[str]) -> Vector:
        rows = np.array([self._rows.get(item, -1) for item in items], np.intp)
        found = np.zeros((len(rows), self._data.shape[1]), np.float32)
        found[rows >= 0] = self._data[rows[rows >= 0]]
        return found


def _signs(vectors: Vector, centre: Vector) -> NDArray[np.uint64]:
    """Pack the signs of each vector's offset from the centre into a column of bits."""
    bits = np.zeros((len(vectors), -(-vectors.shape[1] // 64) * 64), bool)
    bits[:, : vectors.shape[1]] = vectors > centre
    return np.ascontiguousarray(np.packbits(bits, axis=1).view(np.uint64).T)


class TieredIndex:
    """Implements `MemoryIndex`. A large partition is searched in Milvus until it has been loaded."""

    def __init__(
        self, vectors: SqlVectors, cold: Milvus, dimension: int, ram_bytes: int, in_background: Background
    ) -> None:
        self.uses_ram = ram_bytes > 0
        self._vectors = vectors
        self._cold = cold
        self._dimension = dimension
        self._in_background = in_background
        self._matrices: LRUCache[str, Matrix] = LRUCache(ram_bytes, getsizeof=lambda matrix: matrix.size)
        self._lock = threading.Lock()

    def position(self, partition: str) -> Position | None:
        """Return how far the partition's matrix has read the changes, or `None` if it is not in RAM."""
        return matrix.position if (matrix := self._kept(partition)) else None

    def search(self, partition: str, vector: Vector, limit: int) -> dict[str, float]:
        if self.uses_ram:
            with self._caught_up(partition, self._kept(partition) or Matrix(self._dimension), QUICK) as matrix:
                if matrix:
                    return matrix.search(vector, limit)
        elif not self._vectors.count(partition):
            return {}
        try:
            nearest = self._cold.search(partition, vector, limit)
        except Exception as error:
            if not self._fits(partition):
                raise
            log.warning("The vector index cannot be searched, so SQL is read: %s", describe(error))
            with self._caught_up(partition, self._kept(partition) or Matrix(self._dimension), ANY_NUMBER) as matrix:
                return matrix.search(vector, limit) if matrix else {}
        if self.uses_ram:
            self._in_background(self._load, partition)
        return nearest

    def compare(self, partition: str, vector: Vector, items: Collection[str]) -> dict[str, float]:
        with self._matrix_for(partition, items) as matrix:
            if matrix:
                return matrix.compare(vector, items)
        return {item: float(stored.vector @ vector) for item, stored in self._vectors.get(partition, items).items()}

    def vectors(self, partition: str, items: Sequence[str]) -> Vector:
        with self._matrix_for(partition, items) as matrix:
            if matrix:
                return matrix.vectors(items)
        stored, none = self._vectors.get(partition, items), np.zeros(self._dimension, np.float32)
        found = [stored[item].vector if item in stored else none for item in items]
        return np.array(found, np.float32).reshape(len(items), self._dimension)

    @contextmanager
    def _matrix_for(self, partition: str, items: Collection[str]) -> Iterator[Matrix | None]:
        """Lock the partition's matrix to read these items from it. Give `None` if they are to be read from SQL."""
        if not (kept := self._kept(partition)):
            yield None
            return
        # A search has usually just brought the matrix up to date, so the store is asked only if an item is missing.
        with kept.lock:
            if kept.holds(items):
                yield kept
                return
        with self._caught_up(partition, kept, QUICK) as matrix:
            yield matrix

    def _kept(self, partition: str) -> Matrix | None:
        with self._lock:
            return self._matrices.get(partition)

    def _fits(self, partition: str) -> bool:
        size = self._vectors.count(partition) * (4 * self._dimension + ROW_OVERHEAD) + MATRIX_OVERHEAD
        return size <= self._matrices.maxsize

    def _load(self, partition: str) -> None:
        """Load a partition that fits. Meanwhile it is not among the kept ones, so that no search waits for it."""
        with self._lock:
            matrix = self._matrices.pop(partition, None)
        if self._fits(partition):
            with self._caught_up(partition, matrix or Matrix(self._dimension), ANY_NUMBER):
                pass

    @contextmanager
    def _caught_up(self, partition: str, matrix: Matrix, most: int) -> Iterator[Matrix | None]:
        """Lock the matrix, bring it up to date and keep it. Give `None` if it lacks more than `most` changes."""
        with matrix.lock:
            if changes := self._vectors.since(partition, matrix.position, most):
                matrix.apply(changes)
                with self._lock:
                    self._matrices.pop(partition, None)
                    if not matrix.is_empty and matrix.size <= self._matrices.maxsize:
                        self._matrices[partition] = matrix
            yield matrix if changes else None
