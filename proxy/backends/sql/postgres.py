"""Connects to PostgreSQL, the database that replicas share."""

import socket
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, NullPool, Table, create_engine, inspect, make_url, text
from sqlalchemy.exc import DBAPIError

from cache_policies.keys import digest
from proxy.backends.sql import change_log
from proxy.backends.sql.backups import CONTENTS, Contents
from proxy.backends.sql.connections import COMMIT, Command
from proxy.backends.sql.database import LEASE, Database
from proxy.errors import StartupError, one_line, require_extra

APPLICATION = "memoproxy"
MOST_COUNTED = 100_000
# The URL's own parameters win. With these, a server that has vanished is noticed within ten seconds.
DEFAULTS = {
    "application_name": APPLICATION,
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# A write that has been silent for so many seconds is ended by the server.
LONGEST_SILENCE = 15
# A connection keeps the names of its prepared statements under this key.
PREPARED = "prepared"

_TRY = "SELECT name FROM unnest(%s::text[]) name WHERE pg_try_advisory_xact_lock(hashtextextended(name, 0)) LIMIT %s"
_LOCK = "SELECT pg_advisory_xact_lock{}(hashtextextended(name, 0)) FROM unnest(%s::text[]) name"
# A compartment is locked by the row of its user or space.
_HOLD = """
    SELECT FROM owners WHERE id IN (SELECT coalesce(general, id) FROM owners WHERE id = ANY(%s::text[]))
    ORDER BY id FOR UPDATE
"""


def _begin_lapsing(seconds: float) -> list[Command]:
    """Begin a transaction that the server ends, freeing its locks, once the replica has been silent for so long."""
    lapse = "SELECT set_config('idle_in_transaction_session_timeout', %s, true)"
    return [Command("BEGIN ISOLATION LEVEL READ COMMITTED"), Command(lapse, [(f"{seconds * 1000:.0f}",)])]


class Postgres(Database):
    """Implements `Database` for several replicas. No state outlives a transaction, so a pooler may stand between."""

    shared = True
    _begin_read = (Command("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),)
    _begin_write = _begin_lapsing(LONGEST_SILENCE)

    def __init__(self, address: str) -> None:
        options = {"isolation_level": "AUTOCOMMIT", "paramstyle": "format", "use_native_hstore": False}
        super().__init__(name_of(address), _url(address), **options)
        change_log.restart_if_restored(self)

    def lock(self, *names: str, shared: bool = False) -> None:
        if names and self.writing:
            self._send_later(Command(_LOCK.format("_shared" if shared else ""), [(sorted({*names}),)]))

    def hold(self, owners: Collection[str]) -> None:
        if (transaction := self.writing) and (new := {*owners} - transaction.held):
            transaction.held |= new
            self._send_later(Command(_HOLD, [([*new],)]))

    def lock_tables(self, *tables: Table) -> None:
        self._send_later(Command(f"LOCK TABLE {', '.join(table.name for table in tables)}"))

    @contextmanager
    def lease(self, names: Sequence[str], most: int = 1, seconds: float = LEASE) -> Iterator[list[str]]:
        """Take advisory locks in a separate transaction, so they end with the worker and go by the server's clock."""
        if not names:
            yield []
            return
        with self._spare_connection() as connection:
            *_, taken = self._execute(connection, [*_begin_lapsing(seconds), Command(_TRY, [(list(names), most)])])
            yield [name for (name,) in taken]
            self._execute(connection, [COMMIT])

    def turn(self, task: str, now: float, every: float) -> bool:
        period = str(now // every)
        with self.write():
            self.lock(task)
            if is_first := self.note(task) != period:
                self.set_note(task, period)
        return is_first

    def note_key_for(self, name: str, folder: Path) -> str:
        return f"{name} {digest([socket.gethostname(), str(folder)])}"

    def estimate(self, table: Table) -> int:
        guess = self.value(text("SELECT reltuples FROM pg_class WHERE oid = to_regclass(:name)"), name=table.name)
        return int(guess) if guess > MOST_COUNTED else super().estimate(table)

    def in_use(self) -> bool:
        """Return whether another memoproxy is using the database. Each keeps a connection open."""
        self.close()
        others = "datname = current_database() AND application_name = :name AND pid <> pg_backend_pid()"
        for _ in range(20):
            if not self.value(text(f"SELECT count(*) FROM pg_stat_activity WHERE {others}"), name=APPLICATION):
                return False
            # A connection that has just been closed is listed for a moment more.
            time.sleep(0.05)
        return True

    def _execute(self, connection: Connection, commands: Sequence[Command]) -> list[Sequence[Any]]:
        # psycopg is an extra.
        from proxy.backends.sql.libpq_pipeline import execute

        driver: Any = connection.connection.dbapi_connection
        return execute(driver, commands, connection.info.get(PREPARED))

    def _drop(self, connection: Connection, error: BaseException) -> None:
        super()._drop(connection, error)
        # After a server's restart, each of the idle connections would fail a request of its own.
        if isinstance(error, self.failures):
            self.close()

    def _configure(self, connection: Any, record: Any) -> None:
        from psycopg.types.string import StrDumperUnknown

        class WithoutNul(StrDumperUnknown):
            """Replaces NUL, which PostgreSQL refuses even in an id or a phrase that is only looked for."""

            def dump(self, obj: str) -> bytes:
                return obj.replace("\0", "\ufffd").encode()

        _require_utf8(connection)
        connection.adapters.register_dumper(str, WithoutNul)
        connection.prepare_threshold = None
        # A pooler gives out a process id of its own making. Behind one, the next transaction may meet another server
        # process, which has not prepared the same statements.
        is_direct = connection.execute("SELECT pg_backend_pid()").fetchone()[0] == connection.info.backend_pid
        record.info[PREPARED] = {} if is_direct else None
        connection.rollback()


def name_of(address: str) -> str:
    """Return the address without its password, for use in messages."""
    return make_url(address).set(query={}).render_as_string(hide_password=True)


def examine(address: str) -> Contents | None:
    """Return what the database holds, or `None` if it has no tables yet. Nothing is changed."""
    try:
        with create_engine(_url(address), poolclass=NullPool).connect() as db:
            _require_utf8(db.connection.dbapi_connection)
            return Contents(*db.execute(text(CONTENTS)).one()) if inspect(db).has_table("alembic_version") else None
    except DBAPIError as error:
        raise StartupError(f"cannot open the database {name_of(address)}: {one_line(error.orig or error)}") from error


def _require_utf8(connection: Any) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        connection.close()
        raise StartupError(f"the database's encoding is {encoding}; make one with `createdb -E UTF8 -T template0`")


def _url(address: str) -> URL:
    require_extra("storage.database_url", "cluster", "psycopg")
    url = make_url(address)
    return url.set(drivername="postgresql+psycopg", query={**DEFAULTS, **url.query})
