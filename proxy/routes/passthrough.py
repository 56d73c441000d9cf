"""Forwards the routes that the proxy does not cache, and adds the models of `model_list` to the upstream's list."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from urllib.parse import unquote

from proxy.access.credentials import Credentials
from proxy.errors import RequestError
from proxy.protocols.base import Json, dumps, loads, object_of, objects_in
from proxy.upstreams.base import Outbound, Reply, route_of, single_chunk
from proxy.upstreams.choice import Upstreams
from proxy.upstreams.direct import DirectUpstream
from proxy.upstreams.endpoints import VERSION_HEADER

MODELS = "/models"
# These carry a file of any size, and name no model.
UPLOADS = ("/files", "/uploads", "/containers", "/skills")


def may_name_model(method: str, route: str) -> bool:
    return method == "POST" and not route.startswith(UPLOADS)


def forward(
    upstreams: Upstreams, credentials: Credentials, tenant: str, request: Outbound, azure_root: str
) -> AbstractAsyncContextManager[Reply]:
    """Send a request to the default upstream, unless it asks about the models in `model_list`."""
    route, names = route_of(request.target), upstreams.router.names() if upstreams.router else []
    upstream = upstreams.direct_for(request.target, request.headers, azure_root)
    credentials.expect(tenant, upstream is upstreams.anthropic)
    if request.method == "GET" and route == MODELS and names:
        # The list is to be read, so it is asked for in an encoding that the proxy chooses.
        listing = _send(upstream, credentials, tenant, replace(request, opaque=False))
        return _with_models(listing, names, request)
    if request.method == "GET" and (name := unquote(route.removeprefix(f"{MODELS}/"))) in names:
        return _own_reply(_model(name, request))
    return _send(upstream, credentials, tenant, request)


@asynccontextmanager
async def _send(
    upstream: DirectUpstream, credentials: Credentials, tenant: str, request: Outbound
) -> AsyncIterator[Reply]:
    async with upstream.send(request) as reply:
        # Some upstreams list their models, and more, for anyone, so only a POST proves a key.
        tells_of_key = upstream.endpoint.forwards_keys and (reply.status >= 400 or request.method == "POST")
        yield await credentials.observe_reply(tenant, reply) if tells_of_key else reply


@asynccontextmanager
async def _with_models(
    listing: AbstractAsyncContextManager[Reply], names: Sequence[str], request: Outbound
) -> AsyncIterator[Reply]:
    """Add these models to the upstream's list. They work, and so are listed, even if it is down or refuses the key."""
    listed: Json = {}
    with suppress(RequestError):
        async with listing as reply:
            if reply.status == 200:
                listed = object_of(loads(b"".join([chunk async for chunk in reply.body])))
    theirs = [model for model in objects_in(listed.get("data")) if model.get("id") not in names]
    later_page = "after_id=" in request.target or "before_id=" in request.target
    ours = [] if later_page else [_model(name, request) for name in names]
    empty = {"has_more": False} if VERSION_HEADER in request.headers else {"object": "list"}
    yield _json(empty | listed | {"data": [*ours, *theirs]})


@asynccontextmanager
async def _own_reply(body: Json) -> AsyncIterator[Reply]:
    yield _json(body)


def _json(body: Json) -> Reply:
    return Reply(200, [("content-type", "application/json")], single_chunk(dumps(body)))


def _model(name: str, request: Outbound) -> Json:
    if VERSION_HEADER in request.headers:
        return {"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": name, "object": "model", "created": 0, "owned_by": "memoproxy"}
