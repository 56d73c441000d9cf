"""Ebbinghaus's forgetting curve, as in MemoryBank (Zhong et al., arXiv 2305.10250)."""

from cache_policies.eviction.policy import RankedPolicy, Usage

TIME_SCALE = 3600.0


class ForgettingCurve(RankedPolicy):
    """Retention is exp(-t / S): t is the time since the last use, and the strength S grows by 1 with each.

    Items are ranked by the moment at which retention falls to 1/e, which does not change as time passes.
    """

    def rank(self, usage: Usage) -> float:
        return usage.used_at + TIME_SCALE * (usage.importance + usage.uses)
