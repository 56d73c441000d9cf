"""What every retrieval stage takes and gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cache_policies.ports import Vector, VectorIndex
from graph_layer.graph import MemoryGraph
from graph_layer.model import Memory


@dataclass(frozen=True)
class Query:
    owner: str
    text: str
    vector: Vector
    index: VectorIndex
    admits: Callable[[Memory], bool]
    signals: dict[str, dict[str, float]] = field(default_factory=dict)
    """What the stages have measured so far, by name and then by memory."""

    def admitted(self, graph: MemoryGraph, ids: Iterable[str]) -> list[str]:
        return [item for item in ids if item in graph.memories and self.admits(graph.memories[item])]


Scores = dict[str, float]
"""By memory id, on the scale of a cosine, so that one floor says what is relevant."""

Stage = Callable[[Query, MemoryGraph, Scores], Scores]
