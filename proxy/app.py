"""The routes, put together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route

from proxy.api import documents, entries, feedback, memories, portrait, search, stats, upkeep, warming
from proxy.errors import RequestError, invalid
from proxy.gate import Gate
from proxy.services import Services
from proxy.v1 import V1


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

    app = FastAPI(
        title="memoproxy",
        lifespan=lifespan,
        openapi_url=None,
        # Or deleting an entry with an empty id would be redirected to deleting them all.
        redirect_slashes=False,
        routes=[Route(path, V1(services)) for path in ("/v1/{rest:path}", "/u/{rest:path}", "/p/{rest:path}")],
        exception_handlers={RequestValidationError: _name_the_field, HTTPException: _in_our_shape},
        # Its spans and logs would carry users' names and text to any exporter that the process has.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.services = services
    app.add_middleware(Gate, settings=services.settings, via=services.via, traffic=services.traffic)
    for routes in (memories, search, documents, portrait, upkeep, feedback, entries, warming, stats):
        app.include_router(routes.router)

    # The port answers only once the models are loaded, so being alive is being ready.
    @app.get("/healthz")
    @app.get("/readyz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


async def _name_the_field(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"][1:] or first["loc"]))
    raise invalid(field, first["msg"].removeprefix("Value error, "))


async def _in_our_shape(request: Request, error: HTTPException) -> Response:
    hint = ". An OpenAI base URL ends in /v1." if error.status_code == 404 else "."
    raise RequestError(error.status_code, "no_such_route", f"{request.method} {request.url.path}: {error.detail}{hint}")
