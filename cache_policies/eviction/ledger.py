"""Holds a collection to its capacity: tells a policy what happens, and collects its victims."""

from collections.abc import Iterable, Mapping

from cache_policies.eviction.policy import EvictionPolicy, Usage
from cache_policies.ports import Changes


class Ledger:
    """Does no I/O. Its keeper deletes `doomed` from the store, and writes `unsaved` to it."""

    def __init__(self, policy: EvictionPolicy, capacity: int) -> None:
        self._policy = policy
        self._capacity = capacity
        self._usage: dict[str, Usage] = {}
        self._disposable: dict[str, None] = {}
        self.reserved = 0
        """Places that are taken by items which may not be evicted, and of which it is not told."""
        self.doomed: set[str] = set()
        self.unsaved: dict[str, Usage] = {}

    def apply(self, changes: Changes[Usage], uses: Iterable[tuple[str, float]]) -> None:
        """Takes in what the store says has changed, and the uses (key and time) counted meanwhile."""
        # A use may save an item from making room, so it comes first, unless the item is itself a newcomer.
        of_newcomers = [use for use in uses if not self.touch(*use)]
        self.doomed.difference_update(changes.gone(self.doomed))
        for key in changes.gone(self._usage):
            self._remove(key)
        self.admit(changes.present)
        for use in of_newcomers:
            self.touch(*use)

    def admit(self, items: Mapping[str, Usage]) -> None:
        new = [key for key in items if key not in self._usage and key not in self.doomed]
        # Room is made first, or under LFU a newcomer would always be its own victim.
        self._shrink_to(self._capacity - len(new))
        for key in sorted(new, key=lambda key: items[key].used_at):
            usage = self._usage[key] = items[key]
            if usage.importance == 0 and usage.uses == 0:
                self._disposable[key] = None
            else:
                self._policy.admit(key, usage)
        self._shrink_to(self._capacity)

    def touch(self, key: str, now: float) -> bool:
        """Counts a use, if the item is known."""
        if key not in self._usage:
            return False
        usage = self._usage[key] = self.unsaved[key] = self._usage[key].used(now)
        if key in self._disposable:
            del self._disposable[key]
            self._policy.admit(key, usage)
        else:
            self._policy.touch(key, usage)
        return True

    def _shrink_to(self, size: int) -> None:
        while len(self._usage) > max(size - self.reserved, 0):
            victim = next(iter(self._disposable)) if self._disposable else self._policy.victim()
            self._remove(victim)
            self.doomed.add(victim)

    def _remove(self, key: str) -> None:
        del self._usage[key]
        self.unsaved.pop(key, None)
        if key in self._disposable:
            del self._disposable[key]
        else:
            self._policy.remove(key)
