"""What the judge has found."""

from fastapi import APIRouter
from pydantic import BaseModel

from proxy.api.access import Proxy, Tenant, TenantRoute

router = APIRouter(prefix="/api/stats", route_class=TenantRoute)


class JudgeStats(BaseModel):
    """Distinct pairs of questions, over the last 30 days."""

    near_misses: int
    approved: int
    audited_hits: int
    false_hits: int
    false_hit_rate: float | None


class Stats(BaseModel):
    judge: JudgeStats


@router.get("")
def stats(proxy: Proxy, tenant: Tenant) -> Stats:
    counts = proxy.entries.count_verdicts(tenant)
    approved, wrong = counts[False, True], counts[True, False]
    audited = wrong + counts[True, True]
    judge = JudgeStats(
        near_misses=approved + counts[False, False],
        approved=approved,
        audited_hits=audited,
        false_hits=wrong,
        false_hit_rate=wrong / audited if audited else None,
    )
    return Stats(judge=judge)
