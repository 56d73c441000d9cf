"""Adds, lists, edits and deletes memories."""

from dataclasses import dataclass, replace
from typing import Annotated
from uuid import uuid4

from fastapi import APIRouter, Depends, Query, Request

from cache_policies.ports import Clock
from graph_layer.editing.editor import Change, Editor
from graph_layer.evolution.upkeep import Upkeep
from graph_layer.model import SPEAKERS, Memory, MemoryKind, Message, Owner, Tags
from graph_layer.recording.importer import Importer
from graph_layer.recording.metadata import stored_metadata
from graph_layer.recording.texts import remembered_in_turn
from proxy.api.access import Access, Cursor, Deleted, Limit, Listing, Results, Tenant, TenantRoute, seconds_of
from proxy.api.dependencies import dependency_of, provided
from proxy.api.models import (
    Added,
    DeletedMemories,
    Edit,
    EditedMemory,
    EffectsView,
    MemoryView,
    NewMessages,
    Selected,
    Time,
)
from proxy.api.selecting import Asking, filters_from
from proxy.backends.sql.catalogue import Catalogue
from proxy.backends.sql.items import usage_of
from proxy.backends.sql.memories import SqlMemories
from proxy.backends.sql.rows import memory_of
from proxy.errors import RequestError, invalid
from proxy.observing.observer import Observer
from proxy.settings.controls import Name

router = APIRouter(prefix="/api", route_class=TenantRoute, tags=["memory"])


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    memories: SqlMemories
    catalogue: Catalogue
    importer: Importer
    editor: Editor
    upkeep: Upkeep
    observer: Observer
    clock: Clock


Deps = Annotated[Dependencies, provided(Dependencies)]


async def _default_user(request: Request) -> str | None:
    return dependency_of(request, Access).identity.api_user(request.state.headers)


DefaultUser = Annotated[str | None, Depends(_default_user)]


@router.post("/memories")
def add_memories(body: NewMessages, deps: Deps, asker: Asking) -> Results[Added]:
    owner = asker.destination(body)
    tags = Tags(agent_id=body.agent_id, run_id=body.run_id, metadata_json=stored_metadata(body.metadata))
    texts = remembered_in_turn(message.content for message in body.messages)
    kept = {
        index: Message(message.role, text, message.name, seconds_of(message.created_at), tags=tags)
        for index, (message, text) in enumerate(zip(body.messages, texts, strict=True))
        if message.role in SPEAKERS and text
    }
    added = deps.importer.add_messages(owner, body.conversation_id or uuid4().hex, kept.values())
    ids = dict(zip(kept, added, strict=True))
    deps.upkeep.trim(owner)
    return Results(results=[Added(id=ids.get(index)) for index in range(len(body.messages))])


@router.get("/memories")
def list_memories(
    deps: Deps,
    asker: Asking,
    user_id: Name | None = None,
    space: Name | None = None,
    project: Name | None = None,
    agent_id: Name | None = None,
    run_id: Name | None = None,
    story: Name | None = None,
    filters: str | None = None,
    kind: MemoryKind | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Listing[MemoryView]:
    """List memories, newest first. `filters` is the JSON that a search takes."""
    wanted = Selected(
        user_id=user_id,
        space=space,
        project=project,
        agent_id=agent_id,
        run_id=run_id,
        story=story,
        filters=filters_from(filters),
    )
    page = deps.catalogue.page(asker.selection(wanted, deps.memories, deps.catalogue), kind, limit, cursor)
    retention, now = deps.upkeep.forgetting.retention, deps.clock()
    results = [MemoryView.of(memory_of(row), retention=retention(usage_of(row), now)) for row in page.rows]
    return Listing(results=results, total=page.total, next=page.next)


@router.delete("/memories")
def delete_memories(
    deps: Deps, tenant: Tenant, user_id: Name | None = None, space: Name | None = None, dry_run: bool = False
) -> DeletedMemories | Deleted:
    """Delete all that an owner has. Only a dry run lists it, so that no reply holds a copy of what was erased."""
    # The last second's traces would otherwise be written afterwards.
    deps.observer.save()
    report = DeletedMemories.of(deps.catalogue.clear(owner_of(tenant, user_id, space, default=None), dry_run))
    return report if dry_run else Deleted(deleted=report.deleted)


@router.get("/memories/{memory_id}")
def get_memory(memory_id: str, deps: Deps, tenant: Tenant, as_of: Time | None = None) -> MemoryView:
    return MemoryView.at(_find(deps, tenant, memory_id)[1], seconds_of(as_of))


@router.put("/memories/{memory_id}")
def edit_memory(memory_id: str, body: Edit, deps: Deps, tenant: Tenant, dry_run: bool = False) -> EditedMemory:
    owner, memory = _find(deps, tenant, memory_id)
    if not deps.memories.get(owner.id, [memory_id]):
        # What came from an evicted passage may be among the document's parts too.
        parts = deps.memories.get(owner.id, deps.catalogue.parts([memory_id])).values()
        targets = [part for part in parts if part.kind == "document"]
        if len(targets) > 1 and body.text:
            raise invalid("id", "is a document of several passages: edit one of them, or post it again")
    else:
        targets = [memory]
    if body.portrait is not None and not (memory.claim and owner.kind == "user"):
        raise invalid("portrait", "only a user's facts can be in a portrait")
    if (change := Change(body.text, body.pinned, body.portrait)) == Change():
        raise invalid("text", "is required, unless pinned or portrait is given")
    dry_run = dry_run or body.dry_run
    effects = deps.editor.edit(owner, targets, change, dry_run)
    if not dry_run:
        deps.upkeep.trim(owner)
    edited = effects.after.get(targets[0].id, targets[0])
    if edited.id != memory_id:
        # A document is shown whole, under its own id.
        edited = replace(memory, text=edited.text if body.text else memory.text, pinned=edited.pinned)
    return EditedMemory.of(edited, effects=EffectsView.of(effects, named={target.id for target in targets}))


@router.get("/memories/{memory_id}/history")
def memory_history(memory_id: str, deps: Deps, tenant: Tenant, as_of: Time | None = None) -> Results[MemoryView]:
    (owner, memory), until = _find(deps, tenant, memory_id), seconds_of(as_of)
    versions = deps.upkeep.facts.history(owner.id, memory)
    return Results(results=[MemoryView.at(version, until) for version in versions if version.said_by(until)])


@router.delete("/memories/{memory_id}")
def delete_memory(
    memory_id: str,
    deps: Deps,
    tenant: Tenant,
    also: Annotated[list[str], Query(default_factory=list, max_length=100)],
    dry_run: bool = False,
) -> DeletedMemories:
    """Delete a memory. `also` names others of the same owner that are to go in the same step."""
    owner, memory = _find(deps, tenant, memory_id)
    if unknown := set(also) - deps.memories.get(owner.id, also).keys():
        raise invalid("also", f"{len(unknown)} of these are not memories of the same owner")
    return DeletedMemories.of(deps.editor.delete(owner, memory, dry_run, also), named=[memory_id, *also])


def owner_of(tenant: str, user: str | None, space: str | None, default: str | None) -> Owner:
    """Return the user or the space that a request names, or else the default user."""
    if user and space:
        raise invalid("space", "give either user_id or space, not both")
    if space:
        return Owner(tenant, space, "space")
    if name := user or default:
        return Owner(tenant, name)
    raise invalid("user_id", "is required")


def _find(deps: Dependencies, tenant: str, memory_id: str) -> tuple[Owner, Memory]:
    if found := deps.catalogue.find(tenant, memory_id):
        return found
    raise no_such_memory()


def no_such_memory() -> RequestError:
    return RequestError(404, "not_found", "id: there is no such memory", "id")
