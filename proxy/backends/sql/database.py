"""Connections, transactions and migrations."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Column,
    Connection,
    Executable,
    NullPool,
    Table,
    bindparam,
    create_engine,
    event,
    inspect,
    text,
)
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.exc import DBAPIError

from proxy.backends.sql.prepared import Prepared
from proxy.backends.sql.schema import REVISION, meta
from proxy.errors import StartupError

# A commit makes a checkpoint, and waits for the disk, only if `checkpoint` has fallen 40 MB behind.
PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "secure_delete = ON",
    "wal_autocheckpoint = 10000",
    "cache_size = -8000",
)
# Well under any database's limit on the parameters of one statement.
MOST_PARAMETERS = 4_096
LONGEST_WAIT = 30

Statement = Executable | Prepared
Parameters = Mapping[str, Any]

_FORGET_NOTE = Prepared(meta.delete().filter_by(key=bindparam("key")))


class _Open(threading.local):
    connection: Connection | None = None


class Database:
    """A thread's statements join the transaction that it has open, so stores compose without passing one."""

    def __init__(self, path: Path) -> None:
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            # The driver's own BEGIN would leave reads and schema changes outside the transaction.
            connect_args={"isolation_level": None, "check_same_thread": False, "cached_statements": 512},
            # Errors are logged, and parameters hold users' text.
            hide_parameters=True,
            # Checking a connection out of a pool costs more than most of our statements.
            poolclass=NullPool,
        )
        event.listen(self._engine, "connect", _configure)
        self._idle: deque[Connection] = deque()
        self.on_scrub: list[Callable[[], None]] = []
        """Each removes deleted text from some other place."""
        self._open = _Open()
        self._writing, self._checkpointing = threading.Lock(), threading.Lock()
        try:
            self._migrate(path)
            if self.note("secret") is None:
                self.set_note("secret", secrets.token_hex(32))
        except (DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise StartupError(f"cannot open the database {path}: {getattr(error, 'orig', error)}") from error
        self.secret = bytes.fromhex(self.note("secret") or "")

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot for all the statements within."""
        if connection := self._open.connection:
            yield connection
            return
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        if connection := self._open.connection:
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

    def rows(self, query: Statement, /, **parameters: Any) -> Sequence[Any]:
        return self._select(query, parameters)

    def value(self, query: Statement, /, **parameters: Any) -> Any:
        rows = self._select(query, parameters)
        return rows[0][0] if rows else None

    def rows_in(self, query: Statement, column: Column[Any], values: Collection[str], /, **given: Any) -> list[Any]:
        return [row for part in _parts(values) for row in self._select(query, given, column, part)]

    def run(self, statement: Statement, rows: Sequence[Parameters] = ({},)) -> int:
        """Runs a write, once or for each of `rows`, and says how many rows it touched."""
        return self._change(statement, rows) if rows else 0

    def run_in(self, statement: Statement, column: Column[Any], values: Collection[str], /, **given: Any) -> int:
        return sum(self._change(statement, [given], column, part) for part in _parts(values))

    def insert(self, table: Table, rows: Sequence[Parameters]) -> None:
        self.run(_insertion(table), rows)

    def note(self, key: str) -> str | None:
        rows = self.rows(meta.select().where(meta.c.key == key))
        return rows[0].value if rows else None

    def set_note(self, key: str, value: str) -> None:
        with self.write():
            self.run(_FORGET_NOTE, [{"key": key}])
            self.insert(meta, [{"key": key, "value": value}])

    def checkpoint(self) -> None:
        """Syncs the latest commits to the disk, without keeping a writer waiting."""
        with self._checkpointing:
            self.rows(text("PRAGMA wal_checkpoint(PASSIVE)"))

    def scrub(self) -> None:
        """Empties the write-ahead log, where deleted text would otherwise linger."""
        for each in self.on_scrub:
            each()
        with self._checkpointing, self._writing:
            self.rows(text("PRAGMA wal_checkpoint(TRUNCATE)"))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _select(
        self, query: Any, parameters: Parameters, column: Column[Any] | None = None, values: Sequence[str] = ()
    ) -> Sequence[Any]:
        held = self._open.connection
        connection = held or self._take()
        if isinstance(query, Prepared):
            form, cursor = query.compiled(connection.dialect, (*parameters,), column, len(values)), _cursor(connection)
            cursor.execute(form.sql, form.bind(parameters, values))
            rows: Sequence[Any] = form.rows(cursor.fetchall())
        else:
            rows = connection.execute(_among(query, column, values), parameters).all()
        # One that has failed is dropped.
        if not held:
            self._idle.append(connection)
        return rows

    def _change(
        self, statement: Any, rows: Sequence[Parameters], column: Column[Any] | None = None, values: Sequence[str] = ()
    ) -> int:
        if not (connection := self._open.connection):
            with self.write():
                return self._change(statement, rows, column, values)
        if not isinstance(statement, Prepared):
            return connection.execute(_among(statement, column, values), rows).rowcount
        form, cursor = statement.compiled(connection.dialect, (*rows[0],), column, len(values)), _cursor(connection)
        cursor.executemany(form.sql, [form.bind(row, values) for row in rows])
        return cursor.rowcount

    def _take(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self._engine.connect()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        self._open.connection = connection = self._take()
        try:
            _cursor(connection).execute(begin)
            yield connection
            _cursor(connection).execute("COMMIT")
        except BaseException:
            # Closing rolls back, in whatever state the failure has left it.
            with suppress(Exception):
                connection.invalidate()
            raise
        finally:
            self._open.connection = None
        self._idle.append(connection)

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


def _cursor(connection: Connection) -> DBAPICursor:
    return connection.connection.dbapi_connection.cursor()  # type: ignore[union-attr]


@cache
def _insertion(table: Table) -> Prepared:
    return Prepared(table.insert().inline())


def _among(statement: Any, column: Column[Any] | None, values: Sequence[str]) -> Any:
    return statement if column is None else statement.where(column.in_(values))


def _parts(values: Collection[str]) -> Iterator[list[str]]:
    listed = list(values)
    for start in range(0, len(listed), MOST_PARAMETERS):
        yield listed[start : start + MOST_PARAMETERS]
