"""One owner's memory in RAM: a disposable projection of the store."""

from collections.abc import Iterable, Iterator

import networkx as nx

from cache_policies.eviction import Ledger
from cache_policies.ports import Changes
from graph_layer.model import Memory, Node, Telling, spoken
from graph_layer.word_index import WordIndex


class MemoryGraph:
    def __init__(self, ledger: Ledger) -> None:
        self.memories: dict[str, Memory] = {}
        self.standing: dict[str, Memory] = {}
        self.links: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        self.words = WordIndex()
        self.ledger = ledger
        self.position: int | None = None

    def apply(self, changes: Changes[Node], uses: Iterable[tuple[str, float]]) -> None:
        for memory_id in changes.gone(self.memories):
            self._forget(memory_id)
            hubs = [target for target in self.links.successors(memory_id) if target not in self.memories]
            self.links.remove_node(memory_id)
            self.links.remove_nodes_from([hub for hub in hubs if not self.links.degree(hub)])
        for node in changes.present.values():
            self._put(node)
        usage = {memory_id: node.usage for memory_id, node in changes.present.items()}
        self.ledger.apply(Changes(changes.position, changes.whole, usage, changes.removed), uses)
        self.position = changes.position

    def neighbours(self, node: str, limit: int) -> Iterator[tuple[str, str]]:
        """With the kind of each edge: the latest `limit` in each direction."""
        for side in (self.links.pred[node], self.links.succ[node]):
            for other in list(side)[-limit:]:
                yield from ((other, kind) for kind in side[other])

    def answered(self, reply: str) -> list[str]:
        return [other for other, kinds in self.links.succ[reply].items() if "answers" in kinds]

    def _put(self, node: Node) -> None:
        memory = node.memory
        if memory.id in self.memories:
            self._forget(memory.id)
        self.memories[memory.id] = memory
        if memory.telling is Telling.STANDING:
            self.standing[memory.id] = memory
        self.words.add(memory.id, spoken(memory.name, memory.text))
        self.links.add_node(memory.id)
        for edge in node.edges:
            self.links.add_edge(memory.id, edge.target, edge.kind)

    def _forget(self, memory_id: str) -> None:
        self.standing.pop(memory_id, None)
        memory = self.memories.pop(memory_id)
        self.words.remove(memory_id, spoken(memory.name, memory.text))
