"""The embedded database: one file, which one process uses."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, text

from proxy.backends.sql.database import Database

# A commit makes a checkpoint, and waits for the disk, only if `checkpoint` has fallen 40 MB behind.
PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "secure_delete = ON",
    "wal_autocheckpoint = 10000",
    "cache_size = -8000",
)


class Sqlite(Database):
    shared = False
    _begin_read, _begin_write = "BEGIN", "BEGIN IMMEDIATE"

    def __init__(self, path: Path) -> None:
        self._checkpointing, self._leasing = threading.Lock(), threading.Lock()
        self._leased: set[str] = set()
        super().__init__(
            str(path),
            URL.create("sqlite", database=str(path)),
            # The driver's own BEGIN would leave reads and schema changes outside the transaction.
            connect_args={"isolation_level": None, "check_same_thread": False, "cached_statements": 512},
        )

    @contextmanager
    def lease(self, names: Sequence[str], most: int = 1, seconds: float = 0) -> Iterator[list[str]]:
        with self._leasing:
            taken = [name for name in names if name not in self._leased][:most]
            self._leased.update(taken)
        try:
            yield taken
        finally:
            self._leased.difference_update(taken)

    def checkpoint(self) -> None:
        with self._checkpointing:
            self.rows(text("PRAGMA wal_checkpoint(PASSIVE)"))

    def scrub(self) -> None:
        """Empties the write-ahead log too."""
        super().scrub()
        with self._checkpointing, self._writing:
            self.rows(text("PRAGMA wal_checkpoint(TRUNCATE)"))

    def _configure(self, connection: Any, _: object) -> None:
        for pragma in PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
