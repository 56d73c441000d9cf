"""The vector index: a Milvus collection that follows SQL, and is made again whenever the two disagree."""

import re
from typing import Protocol

from cache_policies.ports import Vector

BATCH = 1_000
# Milvus Lite searches linearly whatever the index, and a filtered HNSW search loses rows.
INDEX = {"index_type": "FLAT", "metric_type": "IP"}


class Milvus(Protocol):
    def search(self, shelf: str, vector: Vector, limit: int) -> dict[str, float]:
        """As SQL has the shelf now."""

    def count(self) -> int: ...

    def follow(self) -> bool:
        """Catches up with SQL, so that a search has less to do. Says whether more is waiting."""

    def close(self) -> None: ...


def on_shelf(shelf: str) -> str:
    if not re.fullmatch("[0-9a-f]+", shelf):
        raise ValueError("a shelf goes into a filter, so it must be a hex digest")
    return f'shelf == "{shelf}"'
