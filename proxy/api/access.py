"""Has what every `/api` route shares: its tenant, its body's limits, and its paging."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlencode

from fastapi import Depends, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader, HTTPBearer
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.types import Message

from graph_layer.model import Owner
from proxy.access.credentials import Credentials
from proxy.access.identity import Identity
from proxy.api.confinement import Owners, confined, require_open
from proxy.api.dependencies import dependency_of
from proxy.errors import invalid
from proxy.http.bodies import parse_body, read_body
from proxy.pipeline.peers import Peers
from proxy.pipeline.write_queue import WriteQueue
from proxy.protocols.base import dumps
from proxy.settings import OPENAI
from proxy.upstreams.choice import Upstreams

T = TypeVar("T")

# In seconds.
LONGEST_CATCH_UP = 10
OWNER_FIELDS = ("user_id", "space")


@dataclass(frozen=True)
class Access:
    """Decides which tenant a key opens. It has the parts that every route needs before it runs."""

    identity: Identity
    credentials: Credentials
    upstreams: Upstreams
    peers: Peers
    writes: WriteQueue
    has_model_list: bool

    async def authorise(self, headers: dict[str, str], needs_tenant: bool) -> tuple[str, bool]:
        """Return the tenant, and whether it is for the upstream to say that its key is good."""
        if self.identity.is_operator(headers):
            if needs_tenant and not headers.get("x-memo-tenant"):
                raise invalid("X-Memo-Tenant", "the operator's key needs it, to say which tenant to open")
            return headers.get("x-memo-tenant", ""), False
        await run_in_threadpool(self.peers.catch_up, headers)
        tenant = self.identity.tenant(headers)
        judge = self.credentials.judge_of(tenant, self.upstreams, headers)
        # With only a `model_list`, the clients' keys are placeholders that OpenAI has never heard of.
        only_routed = self.has_model_list and judge.endpoint.url == OPENAI
        if judge.endpoint.forwards_keys and (not only_routed or self.credentials.refused(tenant)):
            await self.credentials.require(tenant, judge, self.upstreams.roles.on_behalf(headers))
            return tenant, True
        return tenant, False


class TenantRoute(APIRoute):
    """Checks the key before it reads the body, and reads the body as JSON whatever its content type."""

    needs_tenant = stores = takes_body = True

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            await admit(request, self.needs_tenant)
            if request.method != "GET":
                # A mistyped filter must not widen a deletion, nor a mistyped dry run make a change.
                known = [parameter.name for parameter in self.dependant.query_params]
                for name in request.query_params.keys() - known:
                    if request.method == "DELETE" or "dry" in name.lower():
                        raise invalid(name, f"unknown parameter; this route has {', '.join(known) or 'none'}")
            if user := request.state.verified_user:
                request = await self._within_own_data(request, user)
            if request.method not in ("POST", "PUT") or not self.takes_body:
                return await handle(request)
            fields = parse_body(raw := await read_body(request))
            if self.stores:
                charge(request, len(raw))
            if user:
                raw = dumps(confined(fields, self._body_fields, user, self._changes(request)))

            async def again() -> Message:
                return {"type": "http.request", "body": raw}

            return await handle(Request({**request.scope, "headers": [(b"content-type", b"application/json")]}, again))

        return checked

    @property
    def _body_fields(self) -> set[str]:
        models: list[Any] = [parameter.field_info.annotation for parameter in self.dependant.body_params]
        return {name for model in models for name in model.model_fields}

    def _changes(self, request: Request) -> bool:
        return require_open(f"{request.method} {self.path}")

    async def _within_own_data(self, request: Request, user: str) -> Request:
        """Return the request with its token's user in the query. Refuse it if its path leads to anyone else's data."""
        changes, owners = self._changes(request), dependency_of(request, Owners)
        await run_in_threadpool(owners.require_own, request.path_params, Owner(request.state.tenant, user), changes)
        accepted, given = {parameter.name for parameter in self.dependant.query_params}, request.query_params
        names = confined({name: given[name] for name in OWNER_FIELDS if given.get(name)}, accepted, user, changes)
        query = urlencode([*(item for item in given.multi_items() if item[0] not in OWNER_FIELDS), *names.items()])
        return Request({**request.scope, "query_string": query.encode()}, request.receive)


class AnyTenantRoute(TenantRoute):
    """Lets the operator name no tenant, in which case the tenant is empty."""

    needs_tenant = False


class QueryRoute(TenantRoute):
    """Marks a route whose body is not stored, and so costs a key on trial nothing."""

    stores = False


async def admit(request: Request, needs_tenant: bool = True) -> None:
    """Check a request's key, and put its tenant and any user that its token names in the request's state."""
    access = dependency_of(request, Access)
    request.state.tenant, request.state.judged = await access.authorise(request.state.headers, needs_tenant)
    request.state.verified_user = access.identity.verified_user(request.state.headers)
    # So that what a client has been told is done can be listed, exported and deleted.
    await access.writes.catch_up_tenant(request.state.tenant, LONGEST_CATCH_UP)


class BodilessRoute(TenantRoute):
    """Marks a route that needs no body, even with `POST`."""

    takes_body = False


def charge(request: Request, size: int) -> None:
    """Charge a key on trial for bytes that are about to be stored."""
    if request.state.judged:
        dependency_of(request, Access).credentials.charge(request.state.tenant, size)


async def _tenant(request: Request) -> str:
    tenant: str = request.state.tenant
    return tenant


Tenant = Annotated[str, Depends(_tenant)]
Limit = Annotated[int, Query(ge=1, le=100_000)]
Cursor = Annotated[int | None, Query(ge=0, lt=2**63)]


class Results(BaseModel, Generic[T]):
    """Wraps a list of results."""

    results: list[T]


class Listing(Results[T], Generic[T]):
    """Holds one page of a longer list."""

    total: int
    next: str | None
    """This is the `cursor` of the next page."""


class Deleted(BaseModel):
    """Says how many items were deleted."""

    deleted: int


class ErrorView(BaseModel):
    """Describes an error in OpenAI's shape."""

    message: str
    type: str
    param: str | None
    code: str


class Refusal(BaseModel):
    """Is the body of every error response."""

    error: ErrorView


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "`param` names the field at fault."}
}
# For a route whose own reply is not JSON. FastAPI would give its errors the same media type.
JSON_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": ERRORS["4XX"]["description"],
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}},
    }
}


async def documented_keys(
    key: Annotated[object, Depends(HTTPBearer(auto_error=False, description="Your app's key, or the operator's."))],
    tenant: Annotated[
        object,
        Depends(APIKeyHeader(name="X-Memo-Tenant", auto_error=False, description="With the operator's key only.")),
    ],
) -> None:
    """Declare the two keys for OpenAPI. It is `TenantRoute` that checks them."""


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def seconds_of(time: datetime | None) -> float | None:
    return time.timestamp() if time else None
