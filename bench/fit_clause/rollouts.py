"""Plays CLAUSE's episodes with sampled moves, and records what training needs of them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple, get_args

import numpy as np

from bench.searching import Case
from graph_layer.index.rows import Floats
from graph_layer.retrieval.budgets import Agent, Budgets, Trail
from graph_layer.retrieval.ranking import ranker
from graph_layer.retrieval.ranking.network import Networks
from graph_layer.retrieval.strategies.clause.episode import POOLED, Account, Episode, Offer
from graph_layer.retrieval.strategies.clause.features import Observer

AGENTS: tuple[Agent, ...] = get_args(Agent)
# Moves are sampled by a softmax of their preferences at this temperature.
TEMPERATURE = 0.3
# Each episode draws its budgets from these ranges, so that one set of weights serves any.
EDGES, STEPS, TOKENS = (2, 60), (2, 60), (150, 1_500)
# A cost is a share of the budget, but never of less than this, or a small budget would make even one step too dear.
LEAST_BUDGET = 12
# In this share of the episodes the navigator has no architect, as in the strategy `policy`.
ALONE = 0.25


@dataclass
class Task:
    """Holds a question with all that its episodes have read of the graph."""

    case: Case
    observer: Observer
    _evidence: dict[int, frozenset[str]] = field(default_factory=dict)

    def evidence_in(self, row: int) -> frozenset[str]:
        if row not in self._evidence:
            self._evidence[row] = self.case.evidence_in(row)
        return self._evidence[row]


def tasks_of(cases: Iterable[Case]) -> Iterator[Task]:
    for case in cases:
        if scores := ranker.direct(case.search, {}):
            yield Task(case, Observer(case.search, scores))


class Scored(NamedTuple):
    """Holds some moves that a policy has scored, and whether the memory of each was needed."""

    features: Floats
    base: Floats
    labels: list[bool]


class Decision(NamedTuple):
    """Holds one sampled decision, with its reward and its cost."""

    agent: Agent
    shortlist: Sequence[Offer]
    state: Floats
    overview: list[float]
    """The critic sees this besides the state. It says how much of the evidence each policy has found so far."""
    choice: int | None
    """This is a place in the shortlist, or `None` for a stop."""
    log_chance: float
    reward: float
    cost: float
    """This is a share of the agent's budget."""


class Rollout(Episode):
    """Plays one episode. Its reward is the share of the question's evidence that the curator picks."""

    def __init__(self, task: Task, networks: Networks, random: Random) -> None:
        budgets = (round(math.exp(random.uniform(*map(math.log, ends)))) for ends in (EDGES, STEPS, TOKENS))
        super().__init__(task.observer, networks, Budgets(*budgets), Trail(), {})
        self.task, self._random = task, random
        self.scored: dict[Agent, list[Scored]] = {agent: [] for agent in AGENTS}
        self.decisions: list[Decision] = []
        pooled = set[str]().union(*map(task.evidence_in, task.observer.ranked[:POOLED]))
        self._found: dict[Agent, set[str]] = {"architect": set(pooled), "navigator": pooled, "curator": set()}
        self.has_architect = random.random() >= ALONE
        self.navigate(self.build() if self.has_architect else None)
        self.curate()

    def score(self, agent: Agent, rows: Sequence[int], features: Floats, base: Floats | float) -> list[float]:
        if rows:
            labels = [bool(self.task.evidence_in(row)) for row in rows]
            self.scored[agent].append(Scored(features, np.broadcast_to(np.float32(base), len(rows)), labels))
        return super().score(agent, rows, features, base)

    def choose(self, account: Account, shortlist: Sequence[Offer], state: Floats) -> Offer | None:
        agent, total = account.agent, max(len(self.task.case.question.evidence), 1)
        stops = self.stop_chance(account, state)
        overview = [
            *(agent == other for other in AGENTS),
            *(len(found) / total for found in self._found.values()),
            *(math.log(other.budget) for other in (self.architect, self.navigator, self.curator)),
        ]
        if self._random.random() < stops:
            self.decisions.append(Decision(agent, shortlist, state, overview, None, math.log(stops), 0, 0))
            return None
        weights = [math.exp((offer.preference - shortlist[0].preference) / TEMPERATURE) for offer in shortlist]
        (choice,) = self._random.choices(range(len(shortlist)), weights)
        chosen, log_chance = shortlist[choice], math.log((1 - stops) * weights[choice] / sum(weights))
        new = self.task.evidence_in(chosen.row) - self._found[agent]
        self._found[agent] |= new
        reward, cost = len(new) / total * (agent == "curator"), chosen.cost / max(account.budget, LEAST_BUDGET)
        self.decisions.append(Decision(agent, shortlist, state, overview, choice, log_chance, reward, cost))
        return chosen
