"""Blobs are cached, a block can stand for a history that the provider holds, and requests are found by user."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("blocks", sa.Column("conversation", sa.Text()))
    op.create_index("requests_by_user", "requests", ["tenant", "user", "created_at"])
    op.create_table(
        "blobs",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("user", sa.Text()),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("stored_at", "used_at")),
        sa.Column("expires_at", sa.Double(), nullable=False, index=True),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_index("blobs_by_use", "blobs", ["used_at", "size"])
    op.create_index("blobs_by_user", "blobs", ["tenant", "user"])
