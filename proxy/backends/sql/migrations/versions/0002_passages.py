"""A long memory gets a vector for each passage."""

import sqlalchemy as sa
from alembic import op

from graph_layer.passages import spans

revision = "2"
down_revision = "1"


def upgrade() -> None:
    connection = op.get_bind()
    unqueued = "SELECT id, text FROM memories WHERE id NOT IN (SELECT item FROM jobs WHERE kind = 'embed')"
    if long := [{"item": item} for item, text in connection.execute(sa.text(unqueued)) if len(spans(text, most=2)) > 1]:
        connection.execute(sa.text("INSERT INTO jobs (kind, item, attempts) VALUES ('embed', :item, 0)"), long)
