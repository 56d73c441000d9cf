"""This module reads OpenMemory's export and its REST listing, and hands their memories to the reader of Mem0's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from proxy.api.models import Time
from proxy.archive.records import Record
from proxy.cli.formats import mem0
from proxy.cli.formats.exports import checking
from proxy.protocols.base import Json
from proxy.settings.controls import Name


class Row(BaseModel):
    """This is the base of the objects in an export, whose ids may have been saved as numbers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class User(Row):
    """A user has an internal `id`, to which memories refer, and the `user_id` by which clients name them."""

    id: str
    user_id: Name


class Named(Row):
    """This is an app or a category."""

    id: str
    name: str


class Memory(Row):
    """A memory has the ids of its app and categories in memories.json, and their names in the other forms."""

    content: str
    # There is no default, since a memory whose state is unknown may have been deleted.
    state: Literal["active", "paused", "archived", "deleted"]
    user_id: Name | None = None
    app_id: str | None = None
    app: str | None = Field(None, validation_alias=AliasChoices("app", "app_name"))
    category_ids: list[str] | None = None
    categories: list[str] | None = None
    metadata: Any = Field(None, validation_alias=AliasChoices("metadata", "metadata_"))
    created_at: Time | None = None
    updated_at: Time | None = None


class Tables(Row):
    """These stand beside the memories in memories.json. The other forms have none of them."""

    user: User | None = None
    apps: list[Named] = []
    categories: list[Named] = []
    access_controls: list[object] = []

    def user_of(self, memory: Memory) -> str | None:
        if self.user and memory.user_id not in (None, self.user.id):
            raise ValueError(f"user_id: it does not belong to the file's user, {self.user.user_id}")
        return self.user.user_id if self.user else memory.user_id


def read(name: str, pages: Sequence[Json], counts: Counter[str]) -> Iterator[Record]:
    """Yield each user's active memories, and add to `counts` what the command should report."""
    found, number = [], 0
    for page in pages:
        with checking(name):
            tables = Tables.model_validate(page)
        names = {row.id: row.name for row in tables.apps}, {row.id: row.name for row in tables.categories}
        counts["access_rules"] += len(tables.access_controls)
        for item in page["results"]:
            number += 1
            with checking(f"{name}, memory {number}"):
                memory = Memory.model_validate(item)
                user = tables.user_of(memory)
            if memory.state != "active":
                counts["deleted_in_openmemory" if memory.state == "deleted" else "inactive"] += 1
                continue
            counts["needs_owner"] += user is None
            found.append(
                mem0.Memory(
                    memory=memory.content,
                    user_id=user,
                    metadata=_metadata(memory, *names),
                    created_at=memory.created_at,
                    updated_at=memory.updated_at,
                    expiration_date=None,
                )
            )
    yield from mem0.as_records("openmemory", found, counts)


def lacks_pages(pages: Sequence[Json]) -> bool:
    """Say whether these are only some of a listing's pages. Its `total` may count just one page, so it is no guide."""
    held = {str(page.get("page")) for page in pages}
    return any(isinstance(count := page.get("pages"), int) and count > len(held) for page in pages)


def _metadata(memory: Memory, apps: dict[str, str], categories: dict[str, str]) -> object:
    """Return a memory's metadata with its app and categories. The app is no agent here, since apps share a memory."""
    if not isinstance(memory.metadata, dict | None):
        return memory.metadata
    named = memory.categories or [categories[key] for key in memory.category_ids or () if key in categories]
    added = {"app": memory.app or apps.get(memory.app_id or ""), "categories": sorted(named)}
    return {key: value for key, value in added.items() if value} | (memory.metadata or {})
