"""What one process would keep in RAM for a little while, and replicas must tell each other. PostgreSQL only.

No other row depends on these, so they are written without the writers' lock, as queries.
"""

from collections.abc import Mapping

from sqlalchemy import column, text

from cache_policies.keys import digest
from proxy.backends.sql.database import Database
from proxy.backends.sql.prepared import Prepared
from proxy.backends.sql.schema import delegations, latest

_SWAP = Prepared(
    text("""
    WITH noted AS (
        INSERT INTO latest VALUES (:asker, :request, :now)
        ON CONFLICT (asker) DO UPDATE SET request = excluded.request, noted_at = excluded.noted_at
    )
    SELECT request, noted_at FROM latest WHERE asker = :asker
    """).columns(column("request"), column("noted_at"))
)
_DELEGATE = Prepared(
    text("""
    INSERT INTO delegations SELECT *, :now FROM unnest(CAST(:texts AS text[]), CAST(:calls AS text[])) ORDER BY 1
    ON CONFLICT (text_digest) DO UPDATE SET call = excluded.call, noted_at = excluded.noted_at RETURNING call
    """).columns(column("call"))
)


def swap(db: Database, asker: tuple[str, str], request: str, now: float) -> tuple[str, float] | None:
    """Notes a user's latest request, and gives the one before."""
    return next(iter(db.rows(_SWAP, asker=digest(asker, db.secret), request=request, now=now)), None)


def delegate(db: Database, opened: Mapping[str, str], now: float) -> None:
    if opened:
        db.rows(_DELEGATE, texts=[*opened], calls=[*opened.values()], now=now)


def remove(db: Database, before: float) -> None:
    for table in (latest, delegations):
        db.run(table.delete().where(table.c.noted_at < before))
