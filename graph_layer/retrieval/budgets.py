"""Says how much a graph search may do, and records what it has done."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Agent = Literal["architect", "navigator", "curator"]
Move = Literal["add", "continue", "backtrack", "pick"]
Reason = Literal["price", "budget", "exhausted"]
"""An agent stops if its best move is not worth its cost, if its budget is spent, or if it has no move left."""


@dataclass(frozen=True)
class Budgets:
    """Holds a request's hard limits for each graph that is searched. `None` leaves one to the strategy."""

    edges: int | None = None
    steps: int | None = None
    tokens: int | None = None


NO_BUDGETS = Budgets()


class Action(NamedTuple):
    """Describes one move by the rows of its memories. A pick has no source and no link."""

    agent: Agent
    move: Move
    row: int
    chance: float
    """The policy gave the memory this chance of being needed."""
    source: int | None = None
    link: str | None = None


@dataclass
class Trail:
    """Records a search's costs. The trained policies also record each move, and why they stopped."""

    edges: int = 0
    steps: int = 0
    tokens: int = 0
    actions: list[Action] = field(default_factory=list)
    stops: dict[Agent, Reason] = field(default_factory=dict)
