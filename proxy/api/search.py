"""Searches memories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from cache_policies.ports import Clock, Embedder
from graph_layer.phrases import valid_text
from graph_layer.recall.quotations import excerpt
from graph_layer.recall.reader import MemoryReader
from graph_layer.recall.wording import estimate_tokens
from graph_layer.retrieval.budgets import Budgets
from graph_layer.retrieval.found import Course
from graph_layer.retrieval.planning import Planned
from graph_layer.retrieval.query import Query
from graph_layer.retrieval.ranking.curator import curate
from graph_layer.retrieval.selection import Selection
from proxy.api.access import QueryRoute, Results, seconds_of
from proxy.api.dependencies import provided
from proxy.api.models import Result, Search
from proxy.api.selecting import Asking
from proxy.backends.sql.catalogue import Catalogue
from proxy.backends.sql.memories import SqlMemories
from proxy.llm.planner import Planner

router = APIRouter(prefix="/api", route_class=QueryRoute, tags=["memory"])

DEFAULT_TOP_K = 10
# To fill a token budget, one candidate is fetched for every so many of its tokens.
TOKENS_PER_CANDIDATE = 20


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    memories: SqlMemories
    catalogue: Catalogue
    reader: MemoryReader
    planner: Planner
    embedder: Embedder
    clock: Clock


Deps = Annotated[Dependencies, provided(Dependencies)]


class Searched(Results[Result]):
    """Lists a search's results."""

    searches: list[Course] | None = Field(default=None, exclude_if=lambda courses: courses is None)
    """With `explain`, this has the course of the search in each graph, for a strategy that has budgets."""


@router.post("/search")
async def search(body: Search, request: Request, deps: Deps, asker: Asking) -> Searched:
    deps.planner.require(body.strategy, "strategy")
    selection = await run_in_threadpool(asker.selection, body, deps.memories, deps.catalogue, body.spaces)
    plan = await deps.planner.plan(asker.tenant, body.strategy, body.query, request.state.headers)
    return await run_in_threadpool(_search, deps, selection, body, plan)


def _search(deps: Dependencies, selection: Selection, body: Search, plan: Sequence[Planned]) -> Searched:
    as_of = seconds_of(body.as_of)
    depth = max(
        body.top_k or DEFAULT_TOP_K, 0 if body.max_tokens is None else body.max_tokens // TOKENS_PER_CANDIDATE + 40
    )
    query = Query(body.query, deps.embedder.embed(body.query), deps.clock(), kinds=body.kinds, as_of=as_of, depth=depth)
    query = replace(query, admits=selection.admits, budgets=Budgets(body.max_edges, body.max_steps, body.max_tokens))
    found, courses = deps.reader.search(selection.owners, query, body.strategy, plan, body.explain)
    if body.max_tokens is None:
        results = [Result.found(match, valid_text(match.memory), as_of) for match in found[:depth]]
    else:
        fitting = curate(found, body.max_tokens, lambda match: estimate_tokens(excerpt(match)))
        results = [Result.found(match, excerpt(match), as_of) for match in fitting[: body.top_k]]
    return Searched(results=results, searches=courses if body.explain else None)
