"""Teaches the graph from use and feedback: a path just taken gets easier, and what is recalled together is joined."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations

from cache_policies.ports import Clock
from graph_layer.basis import Basis
from graph_layer.days import DAY
from graph_layer.model import Edge, EdgeKind, Owner
from graph_layer.store import Expected, MemoryStore

# A learned edge is pruned when it has rested this long, times its weight.
LIFETIME = 90 * DAY
JOINED, SHORTCUT_STEP, STRONGEST_SHORTCUT = 3, 0.15, 0.75
RATINGS = {None: 1.0, "good": 1.25, "bad": 0.7}
LIGHTEST, HEAVIEST = 0.3, 2.0


def learned(kind: EdgeKind, target: str, weight: float, now: float, used: bool = True) -> Edge:
    """Make an edge that fades unless it is used again.

    An edge of the kind `used` only weighs the link that it lies along. At a weight of 1 it has nothing to say once it
    has rested, so it lasts only a day.
    """
    lifetime = LIFETIME * weight if kind != "used" else DAY if weight == 1 else LIFETIME
    return Edge(kind, target, weight, now if used else 0, now + lifetime)


@dataclass(frozen=True)
class Reinforcement:
    """Updates edges and weights when recalled memories are used in an answer, or that answer is rated."""

    store: MemoryStore
    clock: Clock

    def use(self, owner: Owner, basis: Basis) -> None:
        """Join the best statements of a prompt by shortcuts, and renew the links that led to its memories."""
        for compartment in self.store.holding(owner, basis.asked_for):
            self._use(compartment, basis)

    def _use(self, owner: Owner, basis: Basis) -> None:
        linked = (end for source, _, target in basis.paths for end in (source, target))
        now, used = self.clock(), {*basis.asked_for, *linked}
        with self.store.transaction(owner, Expected(ids=used, edges_from=used)):
            held = self.store.get(owner.id, basis.asked_for)
            leading = [key for key in basis.asked_for if key in held and held[key].is_statement][:JOINED]
            links = []
            for first, second in combinations(sorted(leading), 2):
                known = self.store.edge(first, "shortcut", second)
                weight = min((known.weight if known else 0) + SHORTCUT_STEP, STRONGEST_SHORTCUT)
                links.append((first, learned("shortcut", second, weight, now, used=False)))
            for ends in (sorted((source, target)) for source, kind, target in basis.paths if kind == "inferred"):
                for source, target in (ends, ends[::-1]):
                    if (known := self.store.edge(source, "inferred", target)) and known.fades_at:
                        links.append((source, learned("inferred", target, known.weight, now, used=False)))
            self.store.link(owner.id, [*links, *self._weighed(basis, 1, used=True)])

    def rate(self, owner: Owner, basis: Basis, before: str | None, rating: str | None) -> None:
        """Weigh an answer's memories and paths by its rating, which takes the place of the one given `before`.

        One user's rating changes nothing in a space.
        """
        for compartment in dict.fromkeys((owner, *self.store.holding(owner, (*basis.asked_for, *basis.own)))):
            self._rate(compartment, basis, RATINGS[rating] / RATINGS[before], rating)

    def _rate(self, owner: Owner, basis: Basis, factor: float, rating: str | None) -> None:
        with self.store.transaction(owner):
            for memory in self.store.get(owner.id, basis.asked_for).values():
                self.store.update(owner.id, replace(memory, weight=_clamped(memory.weight * factor)))
            for reply in self.store.get(owner.id, [basis.reply] if basis.reply and rating == "bad" else []).values():
                self.store.update(owner.id, replace(reply, current=False))
            self.store.link(owner.id, self._weighed(basis, factor, used=rating == "good"))
            self.store.raise_version(owner.id)

    def _weighed(self, basis: Basis, factor: float, used: bool) -> Iterable[tuple[str, Edge]]:
        for source, target in {(source, target) for source, _, target in basis.paths}:
            known = self.store.edge(source, "used", target)
            yield source, learned("used", target, _clamped((known.weight if known else 1) * factor), self.clock(), used)


def _clamped(weight: float) -> float:
    return round(min(max(weight, LIGHTEST), HEAVIEST), 4)
