"""What the upstream last said of each client's key."""

from dataclasses import asdict, dataclass

from proxy.backends.sql.database import Database
from proxy.backends.sql.schema import credentials


@dataclass(frozen=True)
class Standing:
    accepted_at: float
    refused: bool


class SqlCredentials:
    def __init__(self, db: Database) -> None:
        self._db = db

    def load(self) -> dict[str, Standing]:
        return {row.tenant: Standing(row.accepted_at, row.refused) for row in self._db.rows(credentials.select())}

    def spent(self) -> int:
        """The bytes that keys on trial have stored."""
        return int(self._db.note("trial") or 0)

    def set_spent(self, size: int) -> None:
        self._db.set_note("trial", str(size))

    def save(self, tenant: str, standing: Standing) -> None:
        with self._db.write():
            self._db.run(credentials.delete().filter_by(tenant=tenant))
            self._db.insert(credentials, [{"tenant": tenant, **asdict(standing)}])
