"""Plug-ins for a shop's help desk. From this folder: `memoproxy serve --config config.yaml`."""

import re
from typing import Any

from cache_policies import RankedPolicy, Usage


def without_signature(data: dict[str, Any], **_: Any) -> str:
    """A pre-processor: what a mail program adds is no part of the question."""
    return re.sub(r"\s+Sent from my \w+\.?$", "", data["messages"][-1]["content"])


def marked_as_cached(answers: list[dict[str, Any]]) -> dict[str, Any]:
    """A post-processor: it picks one of the answers that may be served, and may change it."""
    message = answers[0]["choices"][0]["message"]
    if isinstance(message["content"], str):
        message["content"] += "\n\n(From our saved answers.)"
    return answers[0]


class NeverAboutRefunds:
    """An evaluator, shaped like GPTCache's `SimilarityEvaluation`. It sees only pairs that the guards let by."""

    def evaluation(self, asked: dict[str, Any], stored: dict[str, Any], **_: Any) -> float:
        return 0.0 if "refund" in asked["question"].lower() else float(asked["embedding"] @ stored["embedding"])

    def range(self) -> tuple[float, float]:
        return 0.0, 1.0


class TwiceUsedStays(RankedPolicy):
    """An eviction policy: LRU, with a day's grace for what has been hit twice. The lowest rank goes first."""

    def rank(self, usage: Usage) -> float:
        return usage.used_at + (86_400 if usage.uses >= 2 else 0)
