"""Traces say more, and counts are kept by period."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.add_column("requests", sa.Column("details", sa.Text()))
    op.create_index("requests_by_tenant", "requests", ["tenant", "created_at"])
    op.create_table(
        "tallies",
        sa.Column("tenant", sa.Text(), primary_key=True),
        sa.Column("shadow", sa.Boolean(), primary_key=True),
        sa.Column("span", sa.Integer(), primary_key=True),
        sa.Column("start", sa.BigInteger(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("value", sa.BigInteger(), nullable=False),
    )
    op.execute("INSERT INTO tallies SELECT tenant, false, 0, 0, name, value FROM counters")
    op.drop_table("counters")
