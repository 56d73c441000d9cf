"""Memories gain facts, summaries and learned edges, and requests leave traces. What was said before is queued."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("owners", sa.Column("portrait", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("memories", sa.Column("timeline", sa.Text()))
    op.add_column("memories", sa.Column("details", sa.Text()))
    op.create_index("memories_by_timeline", "memories", ["timeline", "position"])
    for name in ("weight", "used_at", "fades_at"):
        op.add_column("edges", sa.Column(name, sa.Double()))
    op.create_index("ix_edges_fades_at", "edges", ["fades_at"])
    op.add_column("jobs", sa.Column("owner", sa.Text()))
    op.add_column("jobs", sa.Column("due", sa.Double()))
    op.drop_index("jobs_in_turn", "jobs")
    op.create_index("jobs_in_turn", "jobs", ["kind", "attempts", "position"])
    op.create_index("jobs_by_owner", "jobs", ["owner", "kind", "attempts", "position"])
    op.create_table(
        "requests",
        sa.Column("id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("tenant", "cache", "reason")),
        *(sa.Column(name, sa.Text()) for name in ("user", "entry", "basis", "answer", "rating")),
        sa.Column("created_at", sa.Double(), nullable=False, index=True),
    )
    op.create_table(
        "counters",
        sa.Column("tenant", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("value", sa.BigInteger(), nullable=False),
    )
    queue = "INSERT INTO jobs (kind, item, attempts, owner, due) SELECT '{}', id, 0, owner, {} FROM memories"
    said = "WHERE kind = 'message' AND role = 'user'"
    # What was in a portrait comes first.
    learn = queue.format("learn", "CASE telling WHEN 3 THEN -1 ELSE 0 END")
    op.execute(f"{learn} {said} AND telling > 0 ORDER BY telling = 3 DESC, position")
    op.execute(f"{queue.format('upkeep', 0)} {said} ORDER BY position")
