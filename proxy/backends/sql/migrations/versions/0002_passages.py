"""A long memory gets a vector for each passage, entities get one key each, and spaces become readable in chats."""

import sqlalchemy as sa
from alembic import op

from graph_layer.extraction.entities import entities
from graph_layer.passages import spans

revision = "2"
down_revision = "1"


def upgrade() -> None:
    connection = op.get_bind()
    unqueued = "SELECT id, text FROM memories WHERE id NOT IN (SELECT item FROM jobs WHERE kind = 'embed')"
    if long := [{"item": item} for item, text in connection.execute(sa.text(unqueued)) if len(spans(text, most=2)) > 1]:
        connection.execute(sa.text("INSERT INTO jobs (kind, item, attempts) VALUES ('embed', :item, 0)"), long)
    op.execute("DELETE FROM edges WHERE kind = 'mentions'")
    mention = sa.text("INSERT INTO edges (owner, source, kind, target) VALUES (:owner, :source, 'mentions', :target)")
    for owner, source, text in connection.execute(sa.text("SELECT owner, id, text FROM memories")).all():
        if mentions := [{"owner": owner, "source": source, "target": f"entity:{name}"} for name in entities(text)]:
            connection.execute(mention, mentions)
    in_spaces = "owner IN (SELECT id FROM owners WHERE kind = 'space')"
    op.execute(f"INSERT INTO provenance (source, derived) SELECT owner, id FROM memories WHERE {in_spaces}")
    # A space has no portrait.
    op.execute(f"UPDATE memories SET telling = 2 WHERE telling = 3 AND {in_spaces}")
