"""The data folder: one process at a time, readable by its owner alone."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from proxy.errors import StartupError


@dataclass(frozen=True)
class DataFolder:
    database: Path
    milvus: Path
    operator_key: str


@contextmanager
def claim(path: Path) -> Iterator[DataFolder]:
    lock, key_file, database = (
        FileLock(path / "lock", thread_local=False),
        path / "operator.key",
        path / "memoproxy.db",
    )
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
        for private in (key_file, database):
            if not private.exists():
                private.touch(mode=0o600)
        if not key_file.read_text().strip():
            key_file.write_text(f"mp-operator-{secrets.token_urlsafe(32)}\n")
        operator_key = key_file.read_text().strip()
    except Timeout as error:
        raise StartupError(
            f"the data folder {path} is in use by another memoproxy; stop it, or pass --data-dir"
        ) from error
    except OSError as error:
        raise StartupError(f"cannot use the data folder {path}: {error.strerror}") from error
    try:
        yield DataFolder(database, path / "milvus", operator_key)
    finally:
        lock.release()


def announce(path: Path, url: str) -> None:
    (path / "url").write_text(url)


def served_at(path: Path) -> str | None:
    """The address of the proxy that holds this folder now, if one does."""
    if not (path / "url").exists():
        return None
    try:
        with FileLock(path / "lock", blocking=False):
            return None
    except Timeout:
        return (path / "url").read_text()
