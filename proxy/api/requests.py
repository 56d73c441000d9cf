"""Serves the recent requests, what lay behind each answer, and feedback on it."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict

from cache_policies.ports import Clock
from proxy.api.access import Results, Tenant, TenantRoute
from proxy.api.dependencies import provided
from proxy.api.explaining import Explainer
from proxy.api.request_models import RequestLine, RequestView
from proxy.api.stats import Reviews
from proxy.backends.sql import comparisons
from proxy.backends.sql.comparisons import Review
from proxy.backends.sql.traces import Trace
from proxy.errors import RequestError
from proxy.observing.observer import Observer
from proxy.pipeline.feedback import FeedbackHandler
from proxy.settings.controls import Name

router = APIRouter(prefix="/api", route_class=TenantRoute, tags=["requests"])

Outcome = Literal["hit", "semantic-hit", "miss", "bypass"]


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    explainer: Explainer
    feedback: FeedbackHandler
    observer: Observer
    clock: Clock
    traces_lag: float
    trace_ttl: float


Deps = Annotated[Dependencies, provided(Dependencies)]


class Feedback(BaseModel):
    """Rates the answer to one request."""

    model_config = ConfigDict(extra="forbid")

    request_id: Name
    rating: Literal["good", "bad"] | None
    """`null` takes an earlier rating back."""


class Reviewing(BaseModel):
    """Holds a person's verdict on a hit of shadow mode. `null` takes an earlier one back."""

    model_config = ConfigDict(extra="forbid")

    review: Review | None


class Requests(Results[RequestLine]):
    """Holds one page of requests."""

    next: str | None


@router.post("/feedback")
def feedback(body: Feedback, request: Request, deps: Deps, tenant: Tenant) -> Feedback:
    """Rate the answer to a request.

    After `bad`, that answer is not served for that question, until the rating is changed or taken back.
    """
    trace = _trace(deps, tenant, body.request_id, "request_id")
    if request.state.verified_user not in (None, trace.user):
        raise _unknown("request_id")
    deps.observer.traces.reinforce()
    deps.feedback.rate(trace, body.rating)
    return body


@router.get("/requests")
def list_requests(
    deps: Deps,
    tenant: Tenant,
    user_id: Name | None = None,
    cache: Outcome | None = None,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 50,
    cursor: Name | None = None,
) -> Requests:
    """List the requests, newest first."""
    deps.observer.save()
    after = _trace(deps, tenant, cursor, "cursor") if cursor else None
    traces = deps.observer.traces.store.page(tenant, limit + 1, after, user=user_id, cache=cache)
    results = [RequestLine(**deps.explainer.line(trace)) for trace in traces[:limit]]
    return Requests(results=results, next=results[-1].id if len(traces) > limit else None)


@router.get("/requests/{request_id}")
def get_request(request_id: Name, deps: Deps, tenant: Tenant) -> RequestView:
    """Explain the request that has this `X-Memo-Request-Id`."""
    return deps.explainer.view(_trace(deps, tenant, request_id, "id"))


@router.put("/requests/{request_id}/review")
def review_shadow_hit(request_id: Name, body: Reviewing, deps: Deps, tenant: Tenant) -> Reviews:
    """Say whether the cached answer that shadow mode held back was as good as the real one."""
    db = deps.observer.traces.store.db
    if not comparisons.review(db, _trace(deps, tenant, request_id, "id").id, body.review):
        raise RequestError(404, "not_found", "id: it was no hit in shadow mode, or its cached answer has gone", "id")
    return Reviews.of(db, tenant)


def _trace(deps: Dependencies, tenant: str, request_id: str, field: str) -> Trace:
    deps.observer.save()
    find, until = (
        partial(deps.observer.traces.store.get, tenant, request_id),
        time.monotonic() + deps.traces_lag,
    )
    while not (trace := find()) and time.monotonic() < until:
        time.sleep(0.1)
    if trace and deps.clock() - trace.created_at < deps.trace_ttl:
        return trace
    raise _unknown(field)


def _unknown(field: str) -> RequestError:
    return RequestError(404, "not_found", f"{field}: there is no such request, or its trace has expired", field)
