"""Puts the routes together as one ASGI app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from proxy.api import (
    archive,
    documents,
    entries,
    exploring,
    forgotten,
    knowledge,
    memories,
    portrait,
    probes,
    requests,
    rotation,
    search,
    stats,
    tenants,
    upkeep,
    warming,
)
from proxy.api.access import ERRORS, Access, documented_keys
from proxy.api.confinement import Owners
from proxy.api.dependencies import provide
from proxy.api.explaining import Explainer
from proxy.dashboard import page
from proxy.errors import RequestError, invalid
from proxy.http.origins import Origins
from proxy.mcp.endpoint import serve_mcp
from proxy.routes.gate import Gate
from proxy.services import Services

DESCRIPTION = "Memories, cache entries, traces and statistics. `/v1` speaks OpenAI's and Anthropic's own APIs."
ROUTERS = [
    memories.router,
    forgotten.router,
    search.router,
    documents.router,
    portrait.router,
    upkeep.router,
    exploring.router,
    knowledge.router,
    requests.router,
    entries.router,
    warming.router,
    stats.router,
    tenants.router,
    rotation.router,
    archive.router,
]


def create_app(services: Services) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        reflecting = [asyncio.create_task(services.reflector.run())] if services.reflector else []
        yield
        for task in reflecting:
            task.cancel()
        await asyncio.gather(*reflecting, return_exceptions=True)
        if services.judge:
            await services.judge.close()
        await services.upstreams.close()

    app = FastAPIOffline(
        title="memoproxy",
        version=version("memoproxy"),
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        # Or the page would send the proxy's address to Swagger's validator.
        swagger_ui_parameters={"validatorUrl": None},
        # Or deleting an entry with an empty id would be redirected to deleting them all.
        redirect_slashes=False,
        exception_handlers={RequestValidationError: _name_the_field, HTTPException: _in_our_shape},
        # Its spans and logs would carry users' names and text to any exporter that the process has.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    provide(app, _route_dependencies(services))
    app.add_middleware(
        Gate,
        v1=services.v1,
        sockets=services.sockets,
        mcp=serve_mcp,
        origins=Origins(services.settings),
        identity=services.identity,
        via=services.via,
        reporter=services.reporter,
        only_probes=services.settings.server.role == "worker",
    )
    for router in ROUTERS:
        app.include_router(router, dependencies=[Depends(documented_keys)], responses=ERRORS)
    app.include_router(probes.router)
    app.include_router(page.router)
    return app


def _route_dependencies(services: Services) -> list[object]:
    """Pick out the parts that each module of routes uses."""
    settings = services.settings
    portraits = portrait.Dependencies(
        services.memories,
        services.catalogue,
        services.editor,
        services.upkeep,
        services.graphs,
        services.clock,
        portraits_enabled=settings.memory.portrait,
        budget=settings.memory.max_tokens,
    )
    return [
        Access(
            services.identity,
            services.credentials,
            services.upstreams,
            services.peers,
            services.writes,
            has_model_list=bool(settings.model_list),
        ),
        Owners(services.catalogue, services.bin.rows, services.clock),
        archive.Dependencies(
            services.memories,
            services.catalogue,
            services.vectors,
            services.importer,
            services.upkeep,
            services.graphs,
            services.cache.capacity,
            services.observer,
            settings.storage,
            services.clock,
        ),
        documents.Dependencies(services.catalogue, services.importer, services.upkeep),
        entries.Dependencies(services.entries, services.blobs.store, services.cache.capacity, services.clock),
        exploring.Dependencies(services.catalogue, services.graphs, services.upkeep.forgetting, services.clock),
        forgotten.Dependencies(services.bin, services.clock),
        knowledge.Dependencies(services.memories, services.catalogue, services.graphs, portraits),
        memories.Dependencies(
            services.memories,
            services.catalogue,
            services.importer,
            services.editor,
            services.upkeep,
            services.observer,
            services.clock,
        ),
        portraits,
        probes.Dependencies(services.identity, services.observer),
        requests.Dependencies(
            Explainer(services.memories, services.entries, services.observer.traces.store, services.upkeep.facts),
            services.feedback,
            services.observer,
            services.clock,
            traces_lag=services.peers.traces_lag,
            trace_ttl=settings.observability.trace_ttl,
        ),
        rotation.Dependencies(
            services.identity,
            services.credentials,
            services.upstreams,
            services.peers,
            services.observer,
            settings.auth,
        ),
        search.Dependencies(
            services.memories, services.catalogue, services.reader, services.planner, services.embedder, services.clock
        ),
        stats.Dependencies(services.memories, services.entries, services.observer, settings, services.clock),
        tenants.Dependencies(services.db, services.identity, services.observer, settings),
        upkeep.Dependencies(
            services.memories,
            services.catalogue,
            services.vectors,
            services.graphs,
            services.upkeep,
            services.labelling,
            services.reflector,
            services.embed_all,
            services.observer,
            services.traffic,
            services.clock,
        ),
        warming.Dependencies(services.calls, services.cache, services.db, services.embed_all),
    ]


async def _name_the_field(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"][1:] or first["loc"]))
    raise invalid(field, first["msg"].removeprefix("Value error, "))


async def _in_our_shape(request: Request, error: HTTPException) -> Response:
    hint = ". An OpenAI base URL ends in /v1." if error.status_code == 404 else "."
    raise RequestError(error.status_code, "no_such_route", f"{request.method} {request.url.path}: {error.detail}{hint}")
