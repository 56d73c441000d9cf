"""What lay behind one answer, and feedback on it."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict

from graph_layer.model import Basis, Owner
from proxy.api.access import Proxy, Tenant, TenantRoute, moment
from proxy.api.models import MemoryView
from proxy.backends.sql.traces import Trace
from proxy.controls import Name
from proxy.errors import RequestError

router = APIRouter(prefix="/api", route_class=TenantRoute)


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    request_id: Name
    rating: Literal["good", "bad"]


class Step(BaseModel):
    source: str
    kind: str
    target: str


class Recalled(MemoryView):
    path: tuple[Step, ...] = ()
    """Empty if it matched the question itself, or is in the portrait."""


class RequestView(BaseModel):
    id: str
    user_id: str | None
    created_at: datetime
    cache: str
    reason: str
    entry: str | None
    rating: str | None
    memories: list[Recalled]
    """Those that still exist, as they are now."""


@router.post("/feedback")
def feedback(body: Feedback, proxy: Proxy, tenant: Tenant) -> Feedback:
    proxy.traces.rate(_trace(proxy, tenant, body.request_id, "request_id"), body.rating)
    return body


@router.get("/requests/{request_id}")
def get_request(request_id: str, proxy: Proxy, tenant: Tenant) -> RequestView:
    trace = _trace(proxy, tenant, request_id, "id")
    basis = Basis.load(trace.basis)
    held = {each.id: each for each in proxy.memories.readable(Owner(tenant, trace.user or ""), basis.memories)}
    return RequestView(
        id=trace.id,
        user_id=trace.user,
        created_at=moment(trace.created_at),
        cache=trace.cache,
        reason=trace.reason,
        entry=trace.entry,
        rating=trace.rating,
        memories=[Recalled.of(held[each], path=_path(basis, each)) for each in basis.memories if each in held],
    )


def _path(basis: Basis, memory_id: str) -> tuple[Step, ...]:
    into, path = {target: Step(source=source, kind=kind, target=target) for source, kind, target in basis.paths}, []
    while step := into.pop(memory_id, None):
        path.append(step)
        memory_id = step.source
    return tuple(reversed(path))


def _trace(proxy: Proxy, tenant: str, request_id: str, field: str) -> Trace:
    if trace := proxy.traces.get(tenant, request_id):
        return trace
    raise RequestError(404, "not_found", f"{field}: there is no such chat request, or its trace has expired", field)
