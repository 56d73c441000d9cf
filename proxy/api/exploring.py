"""Serves what it takes to explore memories: their owners, a part of a graph, and how a memory fades."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel

from cache_policies.ports import Clock
from graph_layer.evolution.forgetting import Forgetting
from graph_layer.index.graphs import Graphs
from graph_layer.model import ENTITY, Memory, MemoryKind
from graph_layer.retrieval.selection import Selection
from proxy.api.access import Cursor, Limit, Listing, Tenant, TenantRoute, moment, seconds_of
from proxy.api.dependencies import provided
from proxy.api.explaining import LONGEST_LABEL
from proxy.api.graph_view import view
from proxy.api.memories import DefaultUser, owner_of
from proxy.api.models import Time
from proxy.api.selecting import NamedCompartment
from proxy.backends.sql.catalogue import Catalogue
from proxy.backends.sql.items import usage_of
from proxy.errors import RequestError
from proxy.settings.controls import Name

router = APIRouter(prefix="/api", route_class=TenantRoute, tags=["memory"])

CURVE_POINTS = 60
# A curve runs at least until retention is exp(-3), or 5%.
CURVE_STRENGTHS = 3
LONGEST_CURVE = 100 * 365 * 86_400


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    catalogue: Catalogue
    graphs: Graphs
    forgetting: Forgetting
    clock: Clock


Deps = Annotated[Dependencies, provided(Dependencies)]


class OwnerView(BaseModel):
    """Names a user or a space that has memories."""

    name: str
    kind: Literal["user", "space"]


class GraphNode(BaseModel):
    """Shows a memory or an entity in a graph.

    `label` is the entity's name or the start of the memory's text. `hidden` counts the neighbours that are not in the
    view.
    """

    id: str
    kind: MemoryKind | Literal["entity"]
    label: str
    hidden: int
    role: str | None = None
    created_at: datetime | None = None
    current: bool = True
    corrected: bool = False
    pinned: bool = False


class GraphEdge(BaseModel):
    """Links two nodes by their ids."""

    source: str
    target: str
    kind: str


class GraphView(BaseModel):
    """Shows a part of an owner's graph.

    `total` counts the memories as of the time asked for. `first` and `last` span all that the owner has.
    """

    nodes: list[GraphNode]
    edges: list[GraphEdge]
    total: int
    next: str | None
    first: datetime | None
    last: datetime | None


class Point(BaseModel):
    """Gives a memory's retention at one time."""

    at: datetime
    retention: float


class Retention(BaseModel):
    """Shows how a memory fades.

    `curve` runs from its last use, and supposes that there is no other. An `exempt` memory is never forgotten for its
    age.
    """

    now: Point
    strength: float
    uses: int
    forget_below: float
    exempt: bool
    curve: list[Point]


@router.get("/owners")
def list_owners(
    deps: Deps, tenant: Tenant, q: str = "", limit: Limit = 100, cursor: Cursor = None
) -> Listing[OwnerView]:
    """List the users and spaces that have memories, and whose names contain `q`."""
    owners = dict.fromkeys(owner.general for owner in deps.catalogue.owners(tenant))
    found = [owner for owner in owners if q.casefold() in owner.name.casefold()]
    end = (cursor or 0) + limit
    results = [OwnerView(name=owner.name, kind=owner.kind) for owner in found[cursor:end]]
    return Listing(results=results, total=len(found), next=str(end) if end < len(found) else None)


@router.get("/graph")
def get_graph(
    deps: Deps,
    tenant: Tenant,
    default: DefaultUser,
    compartment: NamedCompartment,
    focus: Annotated[list[str], Query(default_factory=list, max_length=100)],
    user_id: Name | None = None,
    space: Name | None = None,
    as_of: Time | None = None,
    limit: Annotated[int, Query(ge=2, le=500)] = 80,
    cursor: Cursor = None,
) -> GraphView:
    """Return at most `limit` nodes, around those in `focus` or else the latest. Viewing changes nothing."""
    until = seconds_of(as_of)
    with deps.graphs.open(owner_of(tenant, user_id, space, default).within(compartment).id) as graph:
        part = view(graph, focus, until, limit, cursor or 0)
        nodes = [_node(node, graph.memories.get(node), hidden, until) for node, hidden in part.nodes.items()]
        times = graph.table.first_said[graph.table.held]
    return GraphView(
        nodes=nodes,
        edges=[GraphEdge(source=source, target=target, kind=kind) for source, target, kind in part.edges],
        total=len(times if until is None else times[times <= until]),
        next=str(part.next) if part.next else None,
        first=moment(times.min()) if len(times) else None,
        last=moment(times.max()) if len(times) else None,
    )


@router.get("/memories/{memory_id}/retention")
def memory_retention(memory_id: str, deps: Deps, tenant: Tenant) -> Retention:
    """Return a memory's retention now, and its curve if it is not recalled again."""
    unknown = RequestError(404, "not_found", "id: there is no such memory or passage", "id")
    if not (found := deps.catalogue.find(tenant, memory_id)):
        raise unknown
    owner, memory = found
    deps.graphs.flush()
    rows = deps.catalogue.page(Selection([owner.id]), None, 1, memory.order + 1).rows
    if not rows or rows[0].id != memory_id:
        raise unknown
    usage, forgetting, now = usage_of(rows[0]), deps.forgetting, deps.clock()
    strength = usage.importance + usage.uses
    ahead = min(CURVE_STRENGTHS * strength * forgetting.time_scale, LONGEST_CURVE)
    step = max(ahead, now - usage.used_at) / CURVE_POINTS

    def point(at: float) -> Point:
        return Point(at=moment(at), retention=forgetting.retention(usage, at))

    return Retention(
        now=point(now),
        strength=strength,
        uses=usage.uses,
        forget_below=forgetting.floor,
        exempt=not replace(forgetting, floor=math.inf).forgets(memory, usage, now),
        curve=[point(usage.used_at + number * step) for number in range(CURVE_POINTS + 1)],
    )


def _node(node: str, memory: Memory | None, hidden: int, as_of: float | None) -> GraphNode:
    if memory is None:
        return GraphNode(id=node, kind="entity", label=node.removeprefix(ENTITY), hidden=hidden)
    return GraphNode(
        id=node,
        kind=memory.kind,
        label=memory.text[:LONGEST_LABEL],
        hidden=hidden,
        role=memory.role,
        created_at=moment(memory.first_said),
        current=memory.current_at(as_of),
        corrected=bool(memory.corrections),
        pinned=memory.pinned,
    )
