"""This module finds the texts to import in a file, a zip or an export's folder. Nothing is unpacked to disk."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from proxy.archive.records import MOST_BYTES
from proxy.cli.tables import decode, read_bytes
from proxy.errors import StartupError, one_line

# OpenMemory's memories.jsonl.gz is passed over, since it repeats memories.json without saying whose that is.
_MEMBER = r"(conversations(-\d+)?|memories|projects|users|(memories|projects)/[^./][^/]*)\.json"
# Claude may deliver an export as several zips, each of which may have been unpacked into a folder of its name.
_PART = r"(conversations|memories|projects|light_metadata)-\d+"
_IN_ZIP = re.compile(rf"(.*/)?{_MEMBER}")
# A folder's other subfolders and zips are not searched, since they may be other people's exports.
_IN_FOLDER = re.compile(rf"({_PART}/)?{_MEMBER}|{_PART}\.zip")
_SUBFOLDER = re.compile(rf"{_PART}|({_PART}/)?(memories|projects)")
_NOTHING = "has no conversations.json or memories.json"


def texts(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Yield the name and text of a file, or of each file of an export. Their sizes are checked before any is read."""
    with _reading(path):
        files = list(_files_in(path, path)) if path.is_dir() else [path]
    if not files:
        raise StartupError(f"{path} {_NOTHING}; name the export's own folder, or its zip")
    members = {file: _members(file) for file in files}
    with _reading(path):
        size = sum(
            file.stat().st_size if found is None else sum(member.file_size for member in found)
            for file, found in members.items()
        )
    if size > MOST_BYTES:
        advice = "split it" if members.get(path, []) is None else "import its unpacked files one at a time"
        raise StartupError(f"{path} is over {MOST_BYTES >> 20} MiB; {advice}")
    if members.get(path) == []:
        raise StartupError(f"{path} {_NOTHING}; unpack it, or if it is a backup, use `memoproxy restore`")
    for file, found in members.items():
        for name, data in _plain(file) if found is None else _zipped(file, found):
            yield name, decode(data, name, encoding)


def _files_in(folder: Path, root: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        name = path.relative_to(root).as_posix()
        if _SUBFOLDER.fullmatch(name) and path.is_dir():
            is_unpacked_copy = re.fullmatch(_PART, name) and path.with_suffix(".zip").is_file()
            yield from () if is_unpacked_copy else _files_in(path, root)
        elif _IN_FOLDER.fullmatch(name):
            yield path


def _members(file: Path) -> list[zipfile.ZipInfo] | None:
    """Return the files to read in a zip, or `None` if the file is not a zip."""
    with _reading(file):
        if not (file.is_file() and zipfile.is_zipfile(file)):
            return None
        with zipfile.ZipFile(file) as archive:
            found = (member for member in archive.infolist() if _IN_ZIP.fullmatch(member.filename))
            return sorted(found, key=lambda member: member.filename)


def _plain(file: Path) -> Iterator[tuple[str, bytes]]:
    if (data := read_bytes(file, MOST_BYTES)).startswith(b"PK\x03\x04"):
        raise StartupError(f"{file} is a zip archive that is cut short; download it again")
    yield str(file), data


def _zipped(file: Path, members: list[zipfile.ZipInfo]) -> Iterator[tuple[str, bytes]]:
    with _reading(file), zipfile.ZipFile(file) as archive:
        for member in members:
            with archive.open(member.filename) as stream:
                # No more is unpacked than the size that was checked, even if the zip understates it.
                yield f"{file}: {member.filename}", stream.read(member.file_size + 1)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise StartupError(f"cannot read {path}: {getattr(error, 'strerror', None) or one_line(error)}") from error
