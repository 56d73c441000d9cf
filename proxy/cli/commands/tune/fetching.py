"""This module fetches a user's memory from the proxy."""

from tempfile import TemporaryFile

from proxy.archive import records
from proxy.cli.connection import Target, connect
from proxy.errors import StartupError
from proxy.tuning.notes import UserMemory


def fetch_memory(target: Target, user: str) -> UserMemory:
    """Return what the user has outside any project, agent or story, since an adapter would carry those everywhere."""
    with TemporaryFile() as archive:
        with connect(target) as proxy:
            when = "when asked for the user's memory"
            proxy.stream("GET", "/api/archive", when, {"user_id": user}, None, lambda chunk, _: archive.write(chunk))
        archive.seek(0)
        try:
            sections = (part for part in records.read(archive) if isinstance(part, records.Section))
            general = [record for section in sections if not section.owner.compartment for record in section.memories]
        except records.BrokenArchive as error:
            raise StartupError(f"the proxy's reply is not an archive that this memoproxy reads: {error}") from error
    return UserMemory(user, general)
