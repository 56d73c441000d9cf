"""Lets a new key stand for an old one's tenant. No row is rewritten, since all their ids derive from the tenant's."""

import json
import secrets

from proxy.backends.sql.database import Database

NOTE = "aliases"


class Aliases:
    """A key's tenant is the key's hash, unless that has an alias."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tenants: dict[str, str] = json.loads(db.note(NOTE) or "{}")

    def tenant(self, hashed: str) -> str:
        return self._tenants.get(hashed, hashed)

    def move(self, tenant: str, hashed: str) -> str:
        """Gives the tenant to this key alone. The key that had it gets an empty tenant, whose id is returned."""
        with self._db.write():
            known, empty = json.loads(self._db.note(NOTE) or "{}"), secrets.token_hex(16)
            former = [key for key, each in ({tenant: tenant} | known).items() if each == tenant]
            moved = known | dict.fromkeys(former, empty) | {hashed: tenant}
            self._db.set_note(NOTE, json.dumps(moved))
        self._tenants = moved
        return empty
