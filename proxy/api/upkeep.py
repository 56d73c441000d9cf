"""Runs an owner's upkeep on demand, and reports the health of the graphs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from cache_policies.ports import Clock, EmbedAll
from graph_layer.evolution.health import Health, Semantic, Structural, Temporal, health
from graph_layer.evolution.upkeep import Upkeep
from graph_layer.index.graphs import Graphs
from graph_layer.model import Owner
from graph_layer.recording.labelling import Labelling
from graph_layer.store import LABEL, REFLECT, UPKEEP
from proxy.api.access import Results, Tenant, TenantRoute
from proxy.api.dependencies import provided
from proxy.api.memories import DefaultUser, owner_of
from proxy.api.models import Owned
from proxy.backends.sql.catalogue import Catalogue
from proxy.backends.sql.memories import SqlMemories
from proxy.backends.sql.vectors import SqlVectors
from proxy.background.traffic import Traffic
from proxy.background.worker import embed_waiting
from proxy.llm.reflector import Reflector
from proxy.observing.observer import Observer
from proxy.settings.controls import Name

router = APIRouter(prefix="/api", route_class=TenantRoute, tags=["memory"])


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    memories: SqlMemories
    catalogue: Catalogue
    vectors: SqlVectors
    graphs: Graphs
    upkeep: Upkeep
    labelling: Labelling
    reflector: Reflector | None
    embed_all: EmbedAll
    observer: Observer
    traffic: Traffic
    clock: Clock


Deps = Annotated[Dependencies, provided(Dependencies)]


class Consolidated(BaseModel):
    """Says that the upkeep has finished."""

    status: str = "ok"


class GraphStats(BaseModel):
    """Shows the health of one owner's graph. `queued` counts its background jobs that are waiting."""

    user_id: str | None
    space: str | None
    project: str | None
    agent_id: str | None
    story: str | None
    structural: Structural
    temporal: Temporal
    semantic: Semantic
    queued: int


@router.post("/consolidate")
async def consolidate(body: Owned, request: Request, deps: Deps, tenant: Tenant, default: DefaultUser) -> Consolidated:
    """Do an owner's queued work and upkeep now, and return when they are done."""
    whole = owner_of(tenant, body.user_id, body.space, default)
    if deps.reflector:
        deps.reflector.provide_credentials(tenant, request.state.verified_user, request.state.headers)
    for owner in await run_in_threadpool(deps.memories.compartments, whole):
        await _consolidate(deps, owner)
    return Consolidated()


async def _consolidate(deps: Dependencies, owner: Owner) -> None:
    await run_in_threadpool(deps.memories.jobs.revive, owner.id)
    await run_in_threadpool(_embed, deps, owner)
    await run_in_threadpool(deps.labelling.finish, owner)
    if deps.reflector:
        await deps.reflector.drain(owner)
    await run_in_threadpool(deps.observer.save)
    await run_in_threadpool(deps.observer.traces.reinforce)
    await run_in_threadpool(deps.upkeep.consolidate, owner, deps.traffic.behind)
    await run_in_threadpool(_embed, deps, owner)


@router.get("/graph/stats")
def graph_stats(
    deps: Deps, tenant: Tenant, user_id: Name | None = None, space: Name | None = None
) -> Results[GraphStats]:
    """Report the health of one user's or space's graphs, or of each if neither is named."""
    named = owner_of(tenant, user_id, space, None) if user_id or space else None
    owners = deps.memories.compartments(named) if named else deps.catalogue.owners(tenant)
    return Results(results=[_stats(deps, owner) for owner in owners])


def _embed(deps: Dependencies, owner: Owner) -> None:
    while embed_waiting(deps.vectors, deps.embed_all, owner.id, deps.clock):
        pass


def _stats(deps: Dependencies, owner: Owner) -> GraphStats:
    with deps.graphs.open(owner.id) as graph:
        found: Health = health(graph)
    return GraphStats(
        user_id=owner.name if owner.kind == "user" else None,
        space=owner.name if owner.kind == "space" else None,
        project=owner.compartment.project,
        agent_id=owner.compartment.agent,
        story=owner.compartment.story,
        structural=found.structural,
        temporal=found.temporal,
        semantic=found.semantic,
        queued=sum(len(deps.memories.jobs.waiting(owner.id, kind)) for kind in (UPKEEP, REFLECT, LABEL)),
    )
