"""Connections, transactions and migrations."""

import secrets
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Column, Connection, Executable, create_engine, event, inspect, text
from sqlalchemy.exc import DBAPIError

from proxy.backends.sql.schema import REVISION, meta
from proxy.errors import StartupError

PRAGMAS = ("journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON")
# Well under any database's limit on the parameters of one statement.
MOST_PARAMETERS = 5_000
LONGEST_WAIT = 30


class Database:
    """A thread's statements join the transaction that it has open, so stores compose without passing one."""

    def __init__(self, path: Path) -> None:
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            # The driver's own BEGIN would leave reads and schema changes outside the transaction.
            connect_args={"isolation_level": None, "check_same_thread": False},
            # Errors are logged, and parameters hold users' text.
            hide_parameters=True,
            pool_size=8,
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _configure)
        self._open = threading.local()
        self._writing = threading.Lock()
        try:
            self._migrate(path)
            if self.note("secret") is None:
                self.set_note("secret", secrets.token_hex(32))
        except DBAPIError as error:
            raise StartupError(f"cannot open the database {path}: {error.orig}") from error
        self.secret = bytes.fromhex(self.note("secret") or "")

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot for all the statements within."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        if connection := self._current():
            yield connection
            return
        # SQLite makes a second writer poll. A lock hands over at once.
        if not self._writing.acquire(timeout=LONGEST_WAIT):
            raise TimeoutError("the database is busy")
        try:
            with self._transaction("BEGIN IMMEDIATE") as connection:
                yield connection
        finally:
            self._writing.release()

    def rows(self, query: Executable, **parameters: Any) -> Sequence[Any]:
        with self._transaction(None) as connection:
            return connection.execute(query, parameters).all()

    def value(self, query: Executable, **parameters: Any) -> Any:
        rows = self.rows(query, **parameters)
        return rows[0][0] if rows else None

    def quick_value(self, sql: str) -> Any:
        """Straight through the driver, at a tenth of the cost, for what every request asks several times."""
        if connection := self._current():
            return connection.exec_driver_sql(sql).scalar()
        with closing(self._engine.raw_connection()) as raw, closing(raw.cursor()) as cursor:
            cursor.execute(sql)
            return cursor.fetchall()[0][0]

    def run(self, statement: Executable, rows: Sequence[dict[str, Any]] | None = None) -> int:
        """Runs a write, once or for each of `rows`, and says how many rows it touched."""
        if rows is not None and not rows:
            return 0
        with self.write() as connection:
            return connection.execute(statement, rows).rowcount

    def rows_in(self, query: Any, column: Column[Any], values: Collection[str]) -> list[Any]:
        return [row for part in _parts(values) for row in self.rows(query.where(column.in_(part)))]

    def run_in(self, statement: Any, column: Column[Any], values: Collection[str]) -> int:
        return sum(self.run(statement.where(column.in_(part))) for part in _parts(values))

    def note(self, key: str) -> str | None:
        rows = self.rows(meta.select().where(meta.c.key == key))
        return rows[0].value if rows else None

    def set_note(self, key: str, value: str) -> None:
        with self.write():
            self.run(meta.delete().where(meta.c.key == key))
            self.run(meta.insert(), [{"key": key, "value": value}])

    def scrub(self) -> None:
        """Empties the write-ahead log, where deleted text would otherwise linger."""
        with self._writing:
            self.rows(text("PRAGMA wal_checkpoint(TRUNCATE)"))

    def close(self) -> None:
        self._engine.dispose()

    def _current(self) -> Connection | None:
        return getattr(self._open, "connection", None)

    @contextmanager
    def _transaction(self, begin: str | None) -> Iterator[Connection]:
        if connection := self._current():
            yield connection
            return
        with self._engine.begin() as connection:
            if begin:
                connection.exec_driver_sql(begin)
            self._open.connection = connection
            try:
                yield connection
            finally:
                self._open.connection = None

    def _migrate(self, path: Path) -> None:
        with self.write() as connection:
            known = inspect(connection).has_table("alembic_version")
            found = self.value(text("SELECT version_num FROM alembic_version")) if known else None
            if found == REVISION:
                return
            # Imported late, because it would add a tenth to every start.
            from alembic import command, config, util

            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "proxy.backends.sql:migrations")
            try:
                command.upgrade(settings, REVISION)
            except util.CommandError as error:
                raise StartupError(f"{path} was written by a newer memoproxy (format {found})") from error


def _configure(connection: Any, _: object) -> None:
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _parts(values: Collection[str]) -> Iterator[list[str]]:
    listed = list(values)
    for start in range(0, len(listed), MOST_PARAMETERS):
        yield listed[start : start + MOST_PARAMETERS]
