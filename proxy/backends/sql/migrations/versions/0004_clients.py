"""A block can stand for a history that the provider holds, and a user's latest requests can be found."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("blocks", sa.Column("conversation", sa.Text()))
    op.create_index("requests_by_user", "requests", ["tenant", "user", "created_at"])
