"""Each user's latest request, so that any replica knows a regeneration. PostgreSQL only."""

from sqlalchemy import column, text

from cache_policies.keys import digest
from proxy.backends.sql.database import Database
from proxy.backends.sql.prepared import Prepared
from proxy.backends.sql.schema import latest

# Nothing depends on these rows, so they are written without the writers' lock.
_SWAP = Prepared(
    text("""
    WITH noted AS (
        INSERT INTO latest VALUES (:asker, :request, :now)
        ON CONFLICT (asker) DO UPDATE SET request = excluded.request, asked_at = excluded.asked_at
    )
    SELECT request, asked_at FROM latest WHERE asker = :asker
    """).columns(column("request"), column("asked_at"))
)


def swap(db: Database, asker: tuple[str, str], request: str, now: float) -> tuple[str, float] | None:
    return next(iter(db.rows(_SWAP, asker=digest(asker, db.secret), request=request, now=now)), None)


def remove(db: Database, before: float) -> None:
    db.run(latest.delete().where(latest.c.asked_at < before))
