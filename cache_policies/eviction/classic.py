"""Least recently used, least frequently used, and first in, first out."""

from cache_policies.eviction.policy import RankedPolicy, Usage


class Lru(RankedPolicy):
    def rank(self, usage: Usage) -> float:
        return usage.used_at


class Lfu(RankedPolicy):
    def rank(self, usage: Usage) -> float:
        return usage.uses


class Fifo(RankedPolicy):
    def rank(self, usage: Usage) -> float:
        return usage.created_at

    def touch(self, key: str, usage: Usage) -> None:
        """Use earns nothing."""
