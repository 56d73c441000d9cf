"""Fits the ranker's small networks, with Adam on NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graph_layer.retrieval.ranking.network import Network, chance

MEMBERS, HIDDEN, EPOCHS, BATCH, RATE, DECAY = 3, 64, 6, 24, 0.006, 0.5
# This weighs the loss that makes a score a chance, beside the loss on each list's order.
CALIBRATION = 0.5


@dataclass
class Example:
    """Holds the features and labels of one question's candidates."""

    features: Any
    labels: Any
    weight: float
    fold: int


class Learner:
    """Holds a network while it learns. It sees its inputs scaled as those of `sample` would be."""

    def __init__(self, sample: Any, hidden: int, offset: float, random: np.random.Generator) -> None:
        self._mean, self._scale = sample.mean(axis=0), np.maximum(sample.std(axis=0), 0.1)
        width = sample.shape[1]
        start = random.normal(0, 0.3 / width**0.5, (width, hidden)), np.full(hidden, 0.1), random.normal(0, 0.1, hidden)
        self._parts = [np.array(values, np.float32) for values in (*start, [offset])]
        self._means, self._squares = ([np.zeros_like(part) for part in self._parts] for _ in range(2))
        self._steps = 0

    @property
    def network(self) -> Network:
        """Return the network as it is now, for inputs that are not scaled."""
        hidden, bias, output, offset = self._parts
        weights = hidden / self._scale[:, None]
        return Network(*(part.astype(np.float32) for part in (weights, bias - self._mean @ weights, output, offset)))

    def __call__(self, inputs: Any) -> Any:
        """Return the outputs, and keep what `learn` needs."""
        hidden, bias, output, offset = self._parts
        self._inputs = (inputs - self._mean) / self._scale
        self._active = np.maximum(self._inputs @ hidden + bias, 0)
        return self._active @ output + offset

    def learn(self, errors: Any, rate: float, decay: float) -> None:
        """Take one step of Adam, given the loss's derivative by each output of the last call."""
        errors, self._steps = errors.astype(np.float32), self._steps + 1
        back = errors[:, None] * self._parts[2] * (self._active > 0)
        gradients = self._inputs.T @ back, back.sum(axis=0), errors @ self._active, errors.sum(keepdims=True)
        for part, gradient, mean, square in zip(self._parts, gradients, self._means, self._squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            part -= rate * (mean / (1 - 0.9**self._steps) / (np.sqrt(square / (1 - 0.99**self._steps)) + 1e-8))
        self._parts[0] *= 1 - rate * decay


def fit(examples: Sequence[Example]) -> Network:
    """Fit a few networks and return their mean, which is one wider network."""
    sample = np.vstack([example.features for example in examples])
    members = [_member(examples, sample, np.random.default_rng(seed)) for seed in range(MEMBERS)]
    return Network(
        np.hstack([member.hidden for member in members]),
        np.concatenate([member.bias for member in members]),
        np.concatenate([member.output for member in members]) / MEMBERS,
        np.mean([member.offset for member in members], axis=0),
    )


def _member(examples: Sequence[Example], sample: Any, random: np.random.Generator) -> Network:
    learner = Learner(sample, HIDDEN, -4, random)
    batches = [
        [examples[at] for at in indices]
        for _ in range(EPOCHS)
        for indices in np.array_split(random.permutation(len(examples)), len(examples) // BATCH)
    ]
    for step, batch in enumerate(batches, 1):
        logits = learner(np.vstack([example.features for example in batch]))
        learner.learn(ranking_errors(logits, batch), RATE * (1 - step / len(batches)), DECAY)
    return learner.network


def ranking_errors(logits: Any, batch: Sequence[Example]) -> Any:
    """Return the loss's derivatives. A needed memory competes with the unneeded ones of its list, and no others."""
    labels = np.concatenate([example.labels for example in batch])
    lists = np.repeat(np.arange(len(batch)), [len(example.labels) for example in batch])
    odds, needed = np.exp(np.clip(logits, -30, 30, dtype=float)), np.maximum(np.bincount(lists, labels), 1)[lists]
    rivals = np.bincount(lists, odds * ~labels)[lists]
    pressure = np.bincount(lists, labels / (odds + rivals))[lists]
    ordering = np.where(labels, -rivals / (odds + rivals), odds * pressure) / needed
    calibration = CALIBRATION * (chance(logits) - labels) / needed**0.5
    return (ordering + calibration) * np.array([example.weight for example in batch])[lists]
