"""Measures the state of one owner's graph: its structure, its times and its meaning."""

from collections import Counter
from dataclasses import dataclass

import networkx as nx

from graph_layer.days import day_of
from graph_layer.evolution.duplicates import sameness
from graph_layer.index.graph import MemoryGraph
from graph_layer.model import ENTITY


@dataclass(frozen=True)
class Structural:
    """Counts a graph's nodes and edges, and says how well they are connected."""

    memories: dict[str, int]
    edges: dict[str, int]
    entities: int
    components: int
    orphans: int
    """This counts the memories from which no other can be reached."""


@dataclass(frozen=True)
class Temporal:
    """Says which days a graph covers, and how much of it still holds."""

    first_day: str | None
    last_day: str | None
    current_facts: int
    superseded_facts: int
    stale: int
    """This counts the memories, other than facts, that no longer hold."""


@dataclass(frozen=True)
class Semantic:
    """Counts a graph's conflicts, duplicates and topics."""

    open_conflicts: int
    duplicates: int
    """This counts the duplicates that are not merged yet."""
    merged: int
    topics: int


@dataclass(frozen=True)
class Health:
    """Holds all three groups of measures of one graph."""

    structural: Structural
    temporal: Temporal
    semantic: Semantic


def health(graph: MemoryGraph) -> Health:
    memories, links = list(graph.memories.values()), graph.links
    sizes = [size for part in nx.weakly_connected_components(links) if (size := len(part & graph.memories.keys()))]
    facts = [memory for memory in memories if memory.claim]
    times = [memory.first_said for memory in memories]
    repeated = {source for memory in memories if memory.kind == "message" for source in memory.sources}
    merged = repeated & graph.memories.keys()
    apart = Counter(filter(None, (sameness(graph, memory) for memory in memories if memory.id not in merged)))
    return Health(
        Structural(
            memories=dict(Counter(memory.kind for memory in memories)),
            edges=dict(Counter(str(kind) for _, _, kind in links.edges(keys=True))),
            entities=sum(node.startswith(ENTITY) for node in links),
            components=len(sizes),
            orphans=sizes.count(1),
        ),
        Temporal(
            first_day=day_of(min(times)) if times else None,
            last_day=day_of(max(memory.created_at for memory in memories)) if times else None,
            current_facts=sum(fact.holds for fact in facts),
            superseded_facts=sum(fact.until is not None for fact in facts),
            stale=sum(not (memory.holds or memory.claim) for memory in memories),
        ),
        Semantic(
            open_conflicts=sum(fact.disputed for fact in facts),
            duplicates=apart.total() - len(apart),
            merged=len(merged),
            topics=sum(level == "topic" for level, _ in graph.summaries),
        ),
    )
