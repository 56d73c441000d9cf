"""A long memory gets a vector for each passage, and spaces become readable in chats."""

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
    in_spaces = "owner IN (SELECT id FROM owners WHERE kind = 'space')"
    op.execute(f"INSERT INTO provenance (source, derived) SELECT owner, id FROM memories WHERE {in_spaces}")
    # A space has no portrait.
    op.execute(f"UPDATE memories SET telling = 2 WHERE telling = 3 AND {in_spaces}")
