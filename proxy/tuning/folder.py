"""Keeps the output folder: a checkpoint while a run is unfinished, and then the adapter with its manifest."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from proxy.errors import StartupError
from proxy.tuning.manifest import Manifest

MANIFEST, UNFINISHED = "memoproxy_manifest.json", "memoproxy_unfinished"
CHECKPOINT, LOCK = "checkpoint.pt", "lock"
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
# A file manager leaves these in a folder that it has shown.
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class AdapterFolder:
    """Reads and writes one adapter's folder."""

    path: Path

    @property
    def unfinished(self) -> Path:
        """Return the subfolder in which a run works."""
        return self.path / UNFINISHED

    @property
    def checkpoint(self) -> Path:
        return self.unfinished / CHECKPOINT

    def manifest(self) -> Manifest:
        """Return the finished adapter's manifest, or else that of the unfinished run."""
        with self._reporting("read"):
            for file in (self.path / MANIFEST, self.unfinished / MANIFEST):
                if file.is_file():
                    return _read(file)
        raise StartupError(f"{self.path} has no {MANIFEST}, so memoproxy tune did not make it")

    def refuse_if_taken(self, overwrite: bool) -> None:
        """Refuse a folder that holds other files, or a finished adapter that is not to be replaced."""
        with self._reporting("write"):
            names = {file.name for file in self.path.iterdir()} - LITTER if self.path.exists() else set()
        if names and not names & {MANIFEST, UNFINISHED}:
            raise StartupError(f"{self.path} holds files that memoproxy tune did not make; name a new or empty folder")
        if MANIFEST in names and not overwrite:
            raise StartupError(f"{self.path} holds a finished adapter; name another folder, or give --overwrite")

    @contextmanager
    def run(self, manifest: Manifest, overwrite: bool) -> Iterator[None]:
        """Hold the folder while the block trains, and then move the adapter that it saved into place.

        If the block fails, a checkpoint stays for the next run, and so does any earlier adapter.
        """
        is_new = not self.path.exists()
        with self._reporting("write"):
            # The weights can repeat what they learned, so they are as private as the memory.
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self.unfinished.mkdir(0o700, exist_ok=True)
            try:
                with FileLock(self.unfinished / LOCK, blocking=False):
                    self._begin(manifest, overwrite)
                    yield
                    self._finish()
            except Timeout as error:
                raise StartupError(f"another memoproxy tune is writing to {self.path}") from error
            except BaseException:
                if not self.checkpoint.exists():
                    shutil.rmtree(self.unfinished, ignore_errors=True)
                    if is_new:
                        with suppress(OSError):
                            self.path.rmdir()
                raise
            shutil.rmtree(self.unfinished)

    def _begin(self, manifest: Manifest, overwrite: bool) -> None:
        file = self.unfinished / MANIFEST
        if self.checkpoint.exists():
            earlier = None
            with suppress(StartupError, FileNotFoundError):
                earlier = _read(file)
            if earlier == manifest:
                return
            if not overwrite:
                differs = "other options" if earlier and earlier.recipe != manifest.recipe else "data that has changed"
                raise StartupError(f"{self.path} holds a checkpoint made with {differs}; --overwrite starts again")
            self.checkpoint.unlink()
        file.write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")

    def _finish(self) -> None:
        # The old manifest goes first and the new one comes last, so that none ever stands beside other weights.
        (self.path / MANIFEST).unlink(missing_ok=True)
        for name in (*ADAPTER_FILES, MANIFEST):
            (self.unfinished / name).replace(self.path / name)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise StartupError(f"cannot {verb} {self.path}: {error.strerror or error}") from error


def _read(file: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise StartupError(f"{file} is damaged, or comes from a later version of memoproxy") from error
