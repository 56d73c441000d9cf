"""Opens the stores that the settings name: the data folder's own, or the servers that replicas share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from proxy.backends import data_folder
from proxy.backends.milvus import Milvus
from proxy.backends.milvus.lite import LiteIndex
from proxy.backends.milvus.server import ServerIndex
from proxy.backends.sql.database import Database
from proxy.backends.sql.moving import MOVING
from proxy.backends.sql.postgres import Postgres
from proxy.backends.sql.sqlite import Sqlite
from proxy.backends.sql.vectors import SqlVectors
from proxy.errors import StartupError, require_extra
from proxy.settings import StorageSettings

OPERATOR = "operator key"


@contextmanager
def open_database(settings: StorageSettings) -> Iterator[tuple[Database, str]]:
    """Open the database that the settings name, and yield it with the operator's key."""
    if settings.milvus_uri:
        require_extra("storage.milvus_uri", "cluster", "pymilvus")
    if not settings.database_url:
        with data_folder.claim(settings.data_dir) as folder, closing(Sqlite(folder.database)) as embedded:
            yield embedded, folder.operator_key
        return
    with (
        data_folder.locked(settings.data_dir) if settings.uses_folder else nullcontext(),
        closing(Postgres(settings.database_url.get_secret_value())) as db,
    ):
        if db.note(MOVING):
            raise StartupError(f"{db.name} has only part of a data folder; run `memoproxy migrate` again to finish")
        yield db, db.first_note(OPERATOR, data_folder.new_operator_key())


def open_milvus(settings: StorageSettings, vectors: SqlVectors, model: str, dimension: int) -> Milvus:
    if settings.milvus_uri:
        return ServerIndex(settings.milvus_uri.get_secret_value(), vectors, model, dimension)
    folder = settings.data_dir / data_folder.MILVUS
    return LiteIndex(folder, vectors.db.note_key_for("milvus", folder), vectors, model, dimension)


def shared_operator_key(address: str) -> str:
    with closing(Postgres(address)) as db:
        return db.first_note(OPERATOR, data_folder.new_operator_key())
