"""Moves a tenant to a rotated key."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, StringConstraints
from starlette.concurrency import run_in_threadpool

from proxy.access.credentials import Credentials
from proxy.access.identity import Identity
from proxy.api.access import AnyTenantRoute
from proxy.api.dependencies import provided
from proxy.errors import RequestError, invalid
from proxy.http.headers import KEY_HEADERS
from proxy.observing.observer import Observer
from proxy.pipeline.peers import Peers
from proxy.settings import AuthSettings
from proxy.upstreams.choice import Upstreams

router = APIRouter(prefix="/api/tenants/rotate", route_class=AnyTenantRoute, tags=["operations"])

Key = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^\s*[!-~]+\s*$")]


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    identity: Identity
    credentials: Credentials
    upstreams: Upstreams
    peers: Peers
    observer: Observer
    auth: AuthSettings


Deps = Annotated[Dependencies, provided(Dependencies)]


class Rotation(BaseModel):
    """The tenant is named by its id or by its present credentials: a key, other headers that hold one, or both.

    `force` is for new credentials that have data of their own.
    """

    model_config = ConfigDict(extra="forbid")

    tenant: str | None = None
    old_key: Key | None = None
    old_headers: dict[str, str] = {}
    new_key: Key | None = None
    new_headers: dict[str, str] = {}
    force: bool = False


class Rotated(BaseModel):
    """`displaced` is the tenant that holds what the new key had, which only the operator can open from now on."""

    tenant: str
    memories: int
    entries: int
    displaced: str | None


@router.post("")
async def rotate(body: Rotation, request: Request, deps: Deps) -> Rotated:
    """Give a tenant to new credentials. Only the operator may."""
    if not deps.identity.is_operator(request.state.headers):
        raise RequestError(403, "operator_only", "Only the operator's key can move a tenant.", "Authorization")
    if deps.auth.jwt:
        raise invalid(None, "with auth.jwt, a token's claims name its tenant, so there is no key to rotate")
    if deps.auth.keys:
        raise invalid(None, "with auth.keys, a tenant keeps its data: change its key there, and restart")
    old = _credentials(deps, body.old_key, body.old_headers, "old_headers")
    new = _credentials(deps, body.new_key, body.new_headers, "new_headers")
    if not new:
        raise invalid("new_key", "is required, unless new_headers is given")
    if bool(body.tenant) == bool(old):
        raise invalid("tenant", "give either tenant or old_key")
    await run_in_threadpool(deps.peers.catch_up_on_all_keys)
    tenant, store = body.tenant or _tenant_of(deps, old, "old_key"), deps.observer.tallies.store
    former = _tenant_of(deps, new, "new_key")
    await run_in_threadpool(deps.observer.save)
    if tenant not in await run_in_threadpool(store.tenants):
        raise invalid(
            "tenant" if body.tenant else "old_key", "it has no data here; `memoproxy tenants` lists those that do"
        )
    moving, own = [await run_in_threadpool(store.sizes, held_by) for held_by in (tenant, former)]
    displaces = former != tenant and bool(own["memories"] or own["entries"])
    if displaces and not body.force:
        held = f"{own['memories']} memories and {own['entries']} cache entries"
        raise RequestError(409, "key_in_use", f"new_key: it has {held} already; --force sets them aside", "new_key")
    if former != tenant:
        empty = await run_in_threadpool(deps.identity.move, tenant, new)
        await deps.credentials.hand_over({empty: tenant, tenant: former})
    return Rotated(
        tenant=tenant, memories=moving["memories"], entries=moving["entries"], displaced=former if displaces else None
    )


def _credentials(deps: Dependencies, key: str | None, headers: Mapping[str, str], field: str) -> dict[str, str]:
    """Return a key and its other credentials as the headers of a request."""
    given = {name.strip().lower(): value for name, value in headers.items()}
    for name in given.keys() - KEY_HEADERS:
        if deps.upstreams.roles.role(name) != "credential":
            raise invalid(field, f"{name} does not count towards the tenant")
    # Which of the usual three headers a key comes in makes no difference.
    free = next((name for name in KEY_HEADERS if name not in given), KEY_HEADERS[0])
    return given | ({free: key} if key else {})


def _tenant_of(deps: Dependencies, credentials: Mapping[str, str], field: str) -> str:
    try:
        return deps.identity.tenant(credentials)
    except RequestError as error:
        raise invalid(field, "should be an app's key, not the operator's") from error
