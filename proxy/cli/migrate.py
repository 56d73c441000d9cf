"""This module copies a data folder to a cluster's PostgreSQL and Milvus. The folder keeps its data."""

import hashlib
import sys
from contextlib import closing

from tqdm import tqdm

from proxy.backends import data_folder
from proxy.backends.milvus import BATCH
from proxy.backends.sql import moving
from proxy.backends.sql.database import Database
from proxy.backends.sql.postgres import Postgres
from proxy.backends.sql.sqlite import Sqlite
from proxy.backends.sql.vectors import EMBEDDER, SqlVectors
from proxy.backends.storage import OPERATOR, open_milvus
from proxy.cli.output import counted, print_json
from proxy.errors import StartupError, one_line, require_extra
from proxy.settings import StorageSettings

HOW_TO_RESUME = "run the command again, and it goes on from where it stopped"


def migrate(settings: StorageSettings, as_json: bool) -> None:
    """Copy the rows, index the vectors, and print what was copied. A second run resumes an interrupted one."""
    folder, file = settings.data_dir, settings.data_dir / data_folder.DATABASE
    if not settings.database_url:
        raise StartupError("storage.database_url is not set; it names the PostgreSQL database to move to")
    if not file.is_file():
        raise StartupError(f"{folder} has no database; give the proxy's folder with --data-dir")
    if settings.milvus_uri:
        require_extra("storage.milvus_uri", "cluster", "pymilvus")
    with (
        data_folder.claim(folder) as claimed,
        closing(Postgres(settings.database_url.get_secret_value())) as target,
        closing(Sqlite(file)) as source,
    ):
        source.scrub()
        with file.open("rb") as opened:
            source_digest = hashlib.file_digest(opened, "sha256").hexdigest()
        row_counts = moving.sizes(source)
        try:
            with tqdm(desc="Copying", total=sum(row_counts.values()), unit="row", disable=None) as progress:
                for rows in moving.move(source, target, source_digest, {OPERATOR: claimed.operator_key}):
                    progress.update(rows)
        except KeyboardInterrupt:
            print(f"memoproxy: interrupted; {HOW_TO_RESUME}", file=sys.stderr)
            raise
        except target.failures as error:
            raise StartupError(
                f"the copy broke off: {one_line(getattr(error, 'orig', error))}; {HOW_TO_RESUME}"
            ) from error
        if settings.milvus_uri:
            _index_vectors(settings, target, row_counts["vectors"])
    if as_json:
        print_json({"memories": row_counts["memories"], "entries": row_counts["entries"]})
    else:
        both = f"{counted(row_counts['memories'], 'memory')} and {counted(row_counts['entries'], 'cache entry')}"
        print(f"{target.name} has the {both} of {folder}. Start the replicas, and then delete that folder.")


def _index_vectors(settings: StorageSettings, db: Database, total: int) -> None:
    if not (model := db.note(EMBEDDER)):
        return
    (vectors := SqlVectors(db)).adopt(model)
    with (
        closing(open_milvus(settings, vectors, model, int(model.rpartition("/")[2]))) as milvus,
        tqdm(desc="Indexing", total=total, unit="vector", disable=None) as progress,
    ):
        try:
            while milvus.follow():
                progress.update(min(BATCH, total - progress.n))
            progress.update(milvus.count() - progress.n)
        except Exception as error:
            raise StartupError(f"the rows are copied, but Milvus failed: {one_line(error)}; {HOW_TO_RESUME}") from error
