"""What the judge has found, and how `memory.llm` has fared."""

from fastapi import APIRouter
from pydantic import BaseModel

from graph_layer.store import REFLECT
from proxy.api.access import Proxy, Tenant, TenantRoute
from proxy.reflector import OUTCOMES

router = APIRouter(prefix="/api/stats", route_class=TenantRoute)


class JudgeStats(BaseModel):
    """Distinct pairs of questions, over the last 30 days."""

    near_misses: int
    approved: int
    audited_hits: int
    false_hits: int
    false_hit_rate: float | None


class LlmStats(BaseModel):
    """Its calls on exchanges, by their outcome."""

    answered: int
    bad_json: int
    timeouts: int
    errors: int
    queued: int


class Stats(BaseModel):
    judge: JudgeStats
    memory_llm: LlmStats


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
    calls, queued = proxy.traces.store.counts(tenant), proxy.memories.jobs.count(tenant, REFLECT)
    return Stats(
        judge=judge, memory_llm=LlmStats(**{each: calls.get(f"llm.{each}", 0) for each in OUTCOMES}, queued=queued)
    )
