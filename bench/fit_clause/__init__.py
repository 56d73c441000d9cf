"""Trains CLAUSE's three policies together, by the paper's LC-MAPPO: PPO with one critic and Lagrange multipliers.

The critic has a head for the reward and one for each cost. A decision's advantage is that of the reward, less each
cost's times its multiplier. A multiplier rises while the mean of its cost is over the budget, and otherwise falls.

One thing is added to the paper. The networks that score moves also learn from the labels of all that they have scored.
That keeps a score a chance, on which the bar for a prompt depends, and makes up for having few questions.
"""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from bench.fit_clause.rollouts import AGENTS, TEMPERATURE, Decision, Rollout, Task
from bench.fit_clause.rollouts import tasks_of as tasks_of
from bench.training import Example, Learner, ranking_errors
from graph_layer.retrieval.budgets import Agent
from graph_layer.retrieval.ranking.network import Network, chance
from graph_layer.retrieval.strategies.clause.episode import NETWORKS

ROUNDS, EPISODES, EPOCHS = 400, 32, 2
HIDDEN, RATE, STOP_RATE, DECAY = 32, 0.006, 0.004, 0.5
CLIP, TRACE_DECAY = 0.2, 0.8
# On average each policy may spend this share of an episode's hard limit.
BUDGETS: dict[Agent, float] = {"architect": 0.25, "navigator": 0.15, "curator": 0.8}
MULTIPLIER_RATE = 0.002
# A bonus for entropy keeps a policy from becoming so sure of a stop that it never tries going on.
ENTROPY = 0.0005
# The policy gradient has this weight in a scoring network, beside the loss on its labels.
POLICY_WEIGHT = 1.0
# Most questions that need no memory are left out, or their savings would pay for the others.
UNRELATED_WEIGHT = 0.15


def train(tasks: Sequence[Task], rounds: int = ROUNDS) -> dict[str, Network]:
    """Return the policies' six networks."""
    random = Random(0)
    weights = [task.case.weight * (1 if task.case.question.evidence else UNRELATED_WEIGHT) for task in tasks]

    def play(networks: dict[str, Network], count: int) -> list[Rollout]:
        return [Rollout(task, networks, random) for task in random.choices(tasks, weights, k=count)]

    trainer = Trainer(play(_untrained(), 8 * EPISODES))
    for number in range(rounds):
        trainer.learn(play(trainer.networks, EPISODES), pace=1 - number / rounds)
    rollouts = play(trainer.networks, 16 * EPISODES)
    for agent, multiplier in trainer.multipliers.items():
        print(
            f"  {agent}: spends {_mean_cost(agent, rollouts):.2f} of {BUDGETS[agent]}, at a price of {multiplier:.3f}"
        )
    return trainer.networks


def _mean_cost(agent: Agent, rollouts: Sequence[Rollout]) -> float:
    played = sum(agent != "architect" or rollout.has_architect for rollout in rollouts)
    return sum(decision.cost for decision in _decisions(rollouts) if decision.agent == agent) / max(played, 1)


def _untrained() -> dict[str, Network]:
    """Return networks that correct no score and seldom stop."""

    def constant(width: int, output: float) -> Network:
        zero = np.zeros(1, np.float32)
        return Network(np.zeros((width, 1), np.float32), zero, zero, zero + output)

    return {name: constant(len(inputs), -3 if name.endswith("_stop") else 0) for name, inputs in NETWORKS.items()}


class Trainer:
    """Holds the policies, the critic and the multipliers while they learn."""

    def __init__(self, sample: Sequence[Rollout]) -> None:
        """`sample` shows the scale of each network's inputs."""
        random, decisions = np.random.default_rng(0), _decisions(sample)
        self._policies: dict[str, Learner] = {}
        for agent in AGENTS:
            features = np.vstack([scored.features for rollout in sample for scored in rollout.scored[agent]])
            states = np.array([decision.state for decision in decisions if decision.agent == agent])
            self._policies[agent] = Learner(features, HIDDEN, 0, random)
            self._policies[f"{agent}_stop"] = Learner(states, HIDDEN, -3, random)
        self._critic = [Learner(_critic_inputs(decisions), HIDDEN, 0.3, random) for _ in ("reward", *AGENTS)]
        self.multipliers = dict.fromkeys(AGENTS, 0.02)

    @property
    def networks(self) -> dict[str, Network]:
        return {name: learner.network for name, learner in self._policies.items()}

    def learn(self, rollouts: Sequence[Rollout], pace: float) -> None:
        """Learn from one batch of episodes. `pace` falls from 1 to 0, and scales the learning rates."""
        decisions = _decisions(rollouts)
        advantages = self._advantages(rollouts, decisions)
        for agent in AGENTS:
            own = np.flatnonzero([decision.agent == agent for decision in decisions])
            for _ in range(EPOCHS if len(own) else 0):
                self._improve(agent, rollouts, [decisions[at] for at in own], advantages[own], pace)
            excess = _mean_cost(agent, rollouts) - BUDGETS[agent]
            self.multipliers[agent] = max(self.multipliers[agent] + MULTIPLIER_RATE * excess, 0)

    def _advantages(self, rollouts: Sequence[Rollout], decisions: Sequence[Decision]) -> Any:
        """Return each decision's generalised advantage net of its costs, and teach the critic."""
        inputs = _critic_inputs(decisions)
        values = np.array([head(inputs) for head in self._critic]).T
        outcomes = np.array(
            [[made.reward, *(made.cost * (made.agent == agent) for agent in AGENTS)] for made in decisions]
        )
        ends = set(np.cumsum([len(rollout.decisions) for rollout in rollouts]) - 1)
        advantages = outcomes - values
        for at in reversed(range(len(decisions))):
            if at not in ends:
                advantages[at] += values[at + 1] + TRACE_DECAY * advantages[at + 1]
        for head, returns in zip(self._critic, (advantages + values).T, strict=True):
            for _ in range(EPOCHS):
                head.learn(head(inputs) - returns, RATE, 0)
        return advantages @ [1, *(-multiplier for multiplier in self.multipliers.values())]

    def _improve(
        self, agent: Agent, rollouts: Sequence[Rollout], decisions: Sequence[Decision], advantages: Any, pace: float
    ) -> None:
        """Take one step on the clipped objective, for both of a policy's networks."""
        scorer, stopper = self._policies[agent], self._policies[f"{agent}_stop"]
        offers = [offer for decision in decisions for offer in decision.shortlist]
        owners = np.repeat(np.arange(len(decisions)), [len(decision.shortlist) for decision in decisions])
        is_chosen = np.array([at == made.choice for made in decisions for at in range(len(made.shortlist))])
        has_stopped = np.array([decision.choice is None for decision in decisions])
        examples, bases = _labelled(agent, rollouts)
        offered = np.array([offer.features for offer in offers])
        outputs = scorer(np.vstack([offered, *(example.features for example in examples)]))

        # A preference moves with the network's output, from what that was when the episode was played.
        played_with = rollouts[0].networks[agent](offered)
        preferences = np.array([offer.preference for offer in offers]) + outputs[: len(offers)] - played_with
        odds = np.exp(preferences / TEMPERATURE)
        shares = odds / np.bincount(owners, odds)[owners]
        stops = chance(stop_odds := stopper(np.array([decision.state for decision in decisions])))
        chances = np.where(has_stopped, stops, (1 - stops) * np.bincount(owners, shares * is_chosen))
        ratios = chances / np.exp([decision.log_chance for decision in decisions])
        is_clipped = np.where(advantages > 0, ratios > 1 + CLIP, ratios < 1 - CLIP)
        pulls = np.where(is_clipped, 0, advantages * ratios)

        sureness = ENTROPY * stop_odds * stops * (1 - stops)
        stopper.learn(sureness - pulls * (has_stopped - stops), STOP_RATE * pace, 0)
        choosing = -POLICY_WEIGHT * (pulls * ~has_stopped)[owners] * (is_chosen - shares) / TEMPERATURE
        scorer.learn(
            np.concatenate([choosing, ranking_errors(outputs[len(offers) :] + bases, examples)]), RATE * pace, DECAY
        )


def _decisions(rollouts: Sequence[Rollout]) -> list[Decision]:
    return [decision for rollout in rollouts for decision in rollout.decisions]


def _critic_inputs(decisions: Sequence[Decision]) -> Any:
    return np.array([[*decision.state, *decision.overview] for decision in decisions], np.float32)


def _labelled(agent: Agent, rollouts: Sequence[Rollout]) -> tuple[list[Example], Any]:
    """Return the lists of moves that a policy has scored, and the scores that its network corrects."""
    examples, bases = [], []
    for rollout in rollouts:
        scored = rollout.scored[agent]
        # The curator scores all that is left before each pick. The others score each move once.
        lists = [[part] for part in scored] if agent == "curator" else [scored] * bool(scored)
        for parts in lists:
            features, labels = np.vstack([part.features for part in parts]), [part.labels for part in parts]
            examples.append(Example(features, np.concatenate(labels), len(lists) ** -0.5, 0))
            bases += [part.base for part in parts]
    return examples, np.concatenate(bases)
