"""Shows what is known about a user or in a space, as a list for people to read, and what each memory is tied to."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel

from graph_layer.index.graphs import Graphs
from graph_layer.model import Memory
from graph_layer.retrieval.typed_words import matcher
from proxy.api import portrait
from proxy.api.access import Cursor, Limit, Listing, Tenant, TenantRoute, moment, seconds_of
from proxy.api.dependencies import provided
from proxy.api.exploring import OwnerView
from proxy.api.memories import DefaultUser, no_such_memory, owner_of
from proxy.api.models import MemoryView, Time
from proxy.backends.sql.catalogue import Catalogue
from proxy.backends.sql.memories import SqlMemories
from proxy.settings.controls import Name

router = APIRouter(prefix="/api", route_class=TenantRoute, tags=["memory"])

Kind = Literal["fact", "note", "document", "message", "reply", "summary"]
# These kinds say what is known. The others are listed only on request, or for a search.
KNOWN = ("fact", "note", "document")
HEADINGS = {"message": "Other messages", "reply": "The model's replies", "summary": "Summaries"}


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    memories: SqlMemories
    catalogue: Catalogue
    graphs: Graphs
    portraits: portrait.Dependencies


Deps = Annotated[Dependencies, provided(Dependencies)]


class Known(MemoryView):
    """Shows a memory in the list. A `note` is a message in which the speaker tells of their own life."""

    listed_as: Kind
    subject: str
    source: str | None
    """For a fact, this is the latest message that gave it."""
    replaced_by: str | None
    """This is the text of the fact that has superseded it."""
    in_portrait: bool


class Knowledge(Listing[Known]):
    """Holds a page of the list. The other fields describe all that the owner has, whatever the filters."""

    projects: list[str]
    first: datetime | None
    last: datetime | None


class Given(BaseModel):
    """Shows a fact that a message gave, with the other messages that give it too."""

    fact: MemoryView
    other_mentions: list[MemoryView]


class Ties(BaseModel):
    """Says whose a memory is, and lists the messages that it came from and the facts that came from it."""

    owner: OwnerView
    sources: list[MemoryView]
    facts: list[Given]


@dataclass(frozen=True, slots=True)
class _Item:
    memory: Memory
    kind: Kind
    in_portrait: bool
    retold: bool
    """It is a note that one of the facts stands for."""
    source: Memory | None
    successor: Memory | None

    @property
    def subject(self) -> str:
        memory = self.memory
        if self.kind == "document":
            return memory.name or "Documents"
        speaker, about = memory.name or "user", memory.claim and memory.claim.subject
        return HEADINGS.get(self.kind) or (f"{speaker}'s {about}" if about else speaker)


@router.get("/knowledge")
def list_knowledge(
    deps: Deps,
    tenant: Tenant,
    default: DefaultUser,
    user_id: Name | None = None,
    space: Name | None = None,
    project: Name | None = None,
    kind: Kind | Literal["portrait", "changed"] | None = None,
    q: Annotated[str, Query(max_length=1_000)] = "",
    since: Time | None = None,
    as_of: Time | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Knowledge:
    """List facts, notes and documents by subject, the latest first. `q` finds its words in memories of every kind."""
    until, every = seconds_of(as_of), list[_Item]()
    compartments = deps.memories.compartments(owner_of(tenant, user_id, space, default))
    for owner in compartments:
        shown = portrait.portrait_of(deps.portraits, owner, until)
        sent = {line.id for line in shown.results if shown.enabled and owner.kind == "user"}
        with deps.graphs.open(owner.id) as graph:
            every += _items(graph.memories, sent)
    start, has_words = since.timestamp() if since else -math.inf, matcher(q)
    wanted = _of_kind(kind, searching=bool(q.strip()), as_of=until)
    found = [
        item
        for item in every
        if wanted(item)
        and start <= item.memory.created_at
        and item.memory.said_by(until)
        and project in (None, item.memory.tags.project)
        and (not q or has_words(item.memory.text))
    ]
    found.sort(key=_place)
    stop, times = (cursor or 0) + limit, [item.memory.first_said for item in every]
    return Knowledge(
        results=[_view(item, until) for item in found[cursor:stop]],
        total=len(found),
        next=str(stop) if stop < len(found) else None,
        projects=sorted({owner.compartment.project or "" for owner in compartments} - {""}),
        first=moment(min(times)) if times else None,
        last=moment(max(times)) if times else None,
    )


@router.get("/memories/{memory_id}/ties")
def memory_ties(memory_id: str, deps: Deps, tenant: Tenant, as_of: Time | None = None) -> Ties:
    """List the messages that a memory came from, and the facts that it gave."""
    if not (found := deps.catalogue.find(tenant, memory_id)):
        raise no_such_memory()
    (owner, memory), until = found, seconds_of(as_of)

    def sources_of(derived: Memory) -> list[MemoryView]:
        held = deps.memories.get(owner.id, set(derived.sources) - {memory.id}).values()
        return [
            MemoryView.at(source, until)
            for source in sorted(held, key=lambda source: source.when)
            if source.said_by(until)
        ]

    facts = (fact for fact in deps.memories.derived(owner.id, [memory.id]) if fact.claim)
    given = [Given(fact=MemoryView.at(fact, until), other_mentions=sources_of(fact)) for fact in facts]
    whose = OwnerView(name=owner.name, kind=owner.kind)
    return Ties(owner=whose, sources=[] if memory.outline else sources_of(memory), facts=given)


def _items(memories: Mapping[str, Memory], sent: set[str]) -> Iterator[_Item]:
    retold = {source for memory in memories.values() if memory.claim for source in memory.sources}
    for memory in memories.values():
        sources = filter(None, map(memories.get, reversed(memory.sources) if memory.claim else ()))
        successor = memories.get(memory.replaced_by or "")
        yield _Item(memory, _kind_of(memory), memory.id in sent, memory.id in retold, next(sources, None), successor)


def _kind_of(memory: Memory) -> Kind:
    if memory.kind != "message":
        return memory.kind
    return "reply" if memory.is_reply else "note" if memory.is_note else "message"


def _of_kind(kind: str | None, searching: bool, as_of: float | None) -> Callable[[_Item], bool]:
    def is_known(item: _Item) -> bool:
        return item.kind in KNOWN and not item.retold

    if kind == "portrait":
        return lambda item: item.in_portrait
    if kind == "changed":
        return lambda item: is_known(item) and not item.memory.current_at(as_of)
    if kind:
        return lambda item: item.kind == kind
    # A summary only repeats what a search finds anyway.
    return (lambda item: item.kind != "summary") if searching else is_known


def _place(item: _Item) -> tuple[bool, bool, bool, str, float, int]:
    """Return a key that puts the user first, then the other subjects, then documents, and then all else."""
    subject, memory, is_document = item.subject, item.memory, item.kind == "document"
    within = memory.order if is_document else -memory.order
    return item.kind not in KNOWN, is_document, not subject.startswith("user"), subject, -memory.created_at, within


def _view(item: _Item, as_of: float | None) -> Known:
    view = MemoryView.at(item.memory, as_of)
    return Known(
        **dict(view),
        listed_as=item.kind,
        subject=item.subject,
        source=item.source.text if item.source else None,
        replaced_by=item.successor.text if item.successor and not view.current else None,
        in_portrait=item.in_portrait,
    )
