"""Plays out one search, in which each of CLAUSE's policies moves until it stops or its budget is spent.

A policy has two networks. The first scores each move by the log-odds that its memory is needed. The second sees the
best move and the budget, and says whether to stop. Training replaces only `Episode.score` and `Episode.choose`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graph_layer.index.rows import Floats, Scores
from graph_layer.retrieval.budgets import Action, Agent, Budgets, Move, Trail
from graph_layer.retrieval.links import links_from
from graph_layer.retrieval.ranking.network import Networks, chance
from graph_layer.retrieval.search import Link
from graph_layer.retrieval.strategies.clause.features import EDGE, PICK, STEP, UNKNOWN, Observer, Pool

EDGES, STEPS, TOKENS = 40, 40, 1_000
ANCHORS, LONGEST_PATH = 5, 3
# The curator sees so many of the direct matches, and a policy chooses among so many of its best moves.
POOLED, SHORTLIST = 30, 6
# Looking around a memory costs as much as several edges, so it needs these log-odds.
WORTH_A_LOOK = -2.5

STATE = (
    "budget",
    "spent",
    "left",
    "best",
    "best_gain",
    "best_cost",
    "all",
    "taken",
    "best_match",
    "has_titles",
    "alone",
)
NETWORKS = {"architect": EDGE, "navigator": STEP, "curator": PICK}
NETWORKS |= {f"{agent}_stop": STATE for agent in NETWORKS}


class Offer(NamedTuple):
    """Describes a move that a policy could make."""

    preference: float
    """This is its score less the logarithm of its cost."""
    score: float
    row: int
    features: Floats
    cost: int = 1
    link: Link | None = None
    path: tuple[int, ...] = ()
    """These memories lead from an anchor to the link."""


@dataclass
class Account:
    """Holds one policy's budget, and what it has spent and expects to have gained."""

    agent: Agent
    budget: int
    spent: int = 0
    gained: float = 0
    going_on: float = 1
    """This is the chance that the policy would not have stopped by now."""


class Episode:
    """Runs the policies, and writes their moves to `trail` and the link that explains each memory to `via`."""

    def __init__(
        self, observer: Observer, networks: Networks, budgets: Budgets, trail: Trail, via: dict[int, Link]
    ) -> None:
        self.observer, self.trail = observer, trail
        self.networks, self._via = networks, via
        self.architect = Account("architect", EDGES if budgets.edges is None else budgets.edges)
        self.navigator = Account("navigator", STEPS if budgets.steps is None else budgets.steps)
        self.curator = Account("curator", TOKENS if budgets.tokens is None else budgets.tokens)
        self._walked: list[Offer] = []
        self._is_alone = False

    def score(self, agent: Agent, rows: Sequence[int], features: Floats, base: Floats | float) -> list[float]:
        """Score some moves. A network only corrects `base`, which is what is known of their memories already."""
        scores: list[float] = (self.networks[agent](features) + base).tolist()
        return scores

    def choose(self, account: Account, shortlist: Sequence[Offer], state: Floats) -> Offer | None:
        """Return the best move, or `None` to stop.

        In training a policy stops by chance. A question must get the same memories each time, so here it stops once it
        would more likely than not have done so.
        """
        account.going_on *= 1 - self.stop_chance(account, state)
        return shortlist[0] if account.going_on > 0.5 else None

    def stop_chance(self, account: Account, state: Floats) -> float:
        return _chance(float(self.networks[f"{account.agent}_stop"](state[None])[0]))

    def build(self) -> list[Link]:
        """Have the architect grow a subgraph from the anchors. Each memory gets at most one edge into it."""
        observer = self.observer

        def offers_from(path: tuple[int, ...], worth: float) -> list[Offer]:
            links, features = links_from(observer.search, path[-1]), observer.edges(path[-1], worth, len(path))
            return self._offers("architect", links, path, features, (worth - 4) / 2)

        added = self._explore(self.architect, offers_from, lambda *_: "add")
        self.trail.edges = len(added)
        return [offer.link for offer in added if offer.link]

    def navigate(self, subgraph: Collection[Link] | None) -> Scores:
        """Have the navigator walk from the anchors, within a subgraph or else anywhere. Return the new scores."""
        observer, places = self.observer, defaultdict[int, list[int]](list)
        if subgraph is None:
            # Each step then takes a new edge too.
            self._is_alone, self.navigator.budget = True, min(self.navigator.budget, self.architect.budget)
        for link in subgraph or ():
            places[link.source].append(links_from(observer.search, link.source).index(link))
        observer.direct([link.target for link in subgraph or ()])

        def offers_from(path: tuple[int, ...], worth: float) -> list[Offer]:
            links = links_from(observer.search, path[-1])
            if not (open_places := list(range(len(links))) if subgraph is None else places[path[-1]]):
                return []
            features, direct = observer.steps(path, worth, open_places)
            return self._offers("navigator", [links[place] for place in open_places], path, features, direct)

        def move(offer: Offer, last: Offer | None) -> Move:
            return "continue" if last is None or last.row == offer.path[-1] else "backtrack"

        self._walked = self._explore(self.navigator, offers_from, move)
        self.trail.steps = len(self._walked)
        self.trail.edges = max(self.trail.edges, self.trail.steps)
        scores = dict(observer.matched)
        for offer, direct in zip(self._walked, observer.direct([step.row for step in self._walked]), strict=True):
            scores[offer.row] = max(offer.score, float(direct))
            if offer.link and (offer.score > direct or offer.row not in observer.matched):
                self._via[offer.row] = offer.link
        return _chances(scores)

    def curate(self) -> Scores:
        """Have the curator pick by what each memory adds for its tokens. Return a score for all, picked or not."""
        observer, account, picked = self.observer, self.curator, list[int]()
        rows = list(dict.fromkeys([*observer.ranked[:POOLED], *(step.row for step in self._walked)]))
        pool = Pool(observer, rows, ((step.link, step.score) for step in self._walked if step.link))
        scores, costs = dict(observer.matched), pool.tokens.tolist()
        while left := [place for place in range(len(rows)) if place not in picked]:
            features, left_rows = pool.features(picked)[left], [rows[place] for place in left]
            scored = self.score("curator", left_rows, features, pool.walked[left])
            scores.update(zip(left_rows, scored, strict=True))
            offers = [
                Offer(score - math.log(costs[place]), score, rows[place], own, costs[place])
                for place, score, own in zip(left, scored, features, strict=True)
                if not observer.search.unwanted[rows[place]]
            ]
            if not (offer := self._decide(account, offers)):
                break
            picked.append(rows.index(offer.row))
            self.trail.actions.append(Action("curator", "pick", offer.row, _chance(offer.score)))
        self.trail.stops.setdefault("curator", "exhausted")
        self.trail.tokens = account.spent
        return _chances(scores)

    def _offers(
        self, agent: Agent, links: Sequence[Link], path: tuple[int, ...], features: Floats, base: Floats | float
    ) -> list[Offer]:
        scores = self.score(agent, [link.target for link in links], features, base)
        return [
            Offer(score, score, link.target, own, 1, link, path)
            for link, score, own in zip(links, scores, features, strict=True)
            if link.target not in path
        ]

    def _explore(
        self,
        account: Account,
        offers_from: Callable[[tuple[int, ...], float], list[Offer]],
        move: Callable[[Offer, Offer | None], Move],
    ) -> list[Offer]:
        """Take links one by one, from the anchors and from wherever the earlier ones have led."""
        anchors, taken = self.observer.ranked[:ANCHORS], list[Offer]()
        offers = [offer for anchor in anchors for offer in offers_from((anchor,), self.observer.matched[anchor])]
        while chosen := self._decide(account, offers):
            assert chosen.link
            name, source = move(chosen, taken[-1] if taken else None), chosen.link.source
            self.trail.actions.append(
                Action(account.agent, name, chosen.row, _chance(chosen.score), source, chosen.link.kind)
            )
            taken.append(chosen)
            # Within a subgraph there is little to look at.
            looks = chosen.score > WORTH_A_LOOK or (account is self.navigator and not self._is_alone)
            if looks and chosen.row not in anchors and len(chosen.path) < LONGEST_PATH:
                reached = {offer.row for offer in taken}
                onward = offers_from((*chosen.path, chosen.row), chosen.score)
                offers += [offer for offer in onward if offer.row not in reached]
            offers = [offer for offer in offers if offer.row != chosen.row]
        return taken

    def _decide(self, account: Account, offers: list[Offer]) -> Offer | None:
        """Return a policy's next move and charge it, or else note why the policy stops."""
        left = account.budget - account.spent
        offers.sort(key=lambda offer: -offer.preference)
        if not (shortlist := [offer for offer in offers if offer.cost <= left][:SHORTLIST]):
            self.trail.stops[account.agent] = "budget" if offers else "exhausted"
            return None
        observer, best = self.observer, shortlist[0]
        state = (
            *(math.log(account.budget), account.spent / account.budget, math.log(left)),
            *(best.score, best.score - observer.matched.get(best.row, UNKNOWN), math.log(best.cost)),
            math.log(sum(_chance(offer.score) for offer in shortlist)),
            math.log1p(account.gained),
            *(observer.best, bool(observer.search.graph.names.titled), self._is_alone),
        )
        if not (chosen := self.choose(account, shortlist, np.array(state, np.float32))):
            self.trail.stops[account.agent] = "price"
            return None
        account.spent += chosen.cost
        account.gained += _chance(chosen.score)
        return chosen


def _chance(score: float) -> float:
    return 1 / (1 + math.exp(-max(min(score, 30), -30)))


def _chances(scores: Scores) -> Scores:
    return dict(zip(scores, chance(np.array([*scores.values()])).tolist(), strict=True))
