"""What replicas must ask of one key or one user gets a row of its own."""

import json

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    aliases = op.create_table(
        "aliases",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("tenant", sa.Text(), nullable=False, index=True),
    )
    noted = op.get_bind().scalar(sa.text("SELECT value FROM meta WHERE key = 'aliases'"))
    op.bulk_insert(aliases, [{"key": key, "tenant": tenant} for key, tenant in json.loads(noted or "{}").items()])
    op.execute("DELETE FROM meta WHERE key = 'aliases'")
    op.create_table(
        "latest",
        sa.Column("asker", sa.Text(), primary_key=True),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("noted_at", sa.Double(), nullable=False, index=True),
    )
    op.create_table(
        "delegations",
        sa.Column("text_digest", sa.Text(), primary_key=True),
        sa.Column("call", sa.Text(), nullable=False, index=True),
        sa.Column("noted_at", sa.Double(), nullable=False, index=True),
    )
    op.create_index("tallies_by_age", "tallies", ["span", "start"])
