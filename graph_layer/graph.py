"""One owner's memory in RAM: a disposable projection of the store."""

from collections import Counter
from collections.abc import Iterable
from itertools import count

import networkx as nx

from cache_policies.eviction import Ledger
from cache_policies.ports import Changes
from graph_layer.model import ENTITY, Memory, Node, Telling, spoken
from graph_layer.names import Names
from graph_layer.table import NOTHING, Table
from graph_layer.word_index import WordIndex, terms

IN_TURN = ("follows", "answers")


class MemoryGraph:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.position: int | None = None
        self._empty()

    def apply(self, changes: Changes[Node], uses: Iterable[tuple[str, float]]) -> None:
        gone = changes.gone(self.memories)
        if gone and len(gone) == len(self.memories):
            self._empty()
        else:
            for memory_id in gone:
                self._remove(memory_id)
        for node in changes.present.values():
            self._put(node)
        for node in changes.present.values():
            self._chain(node)
        usage = {memory_id: node.usage for memory_id, node in changes.present.items()}
        self.ledger.apply(Changes(changes.position, changes.whole, usage, changes.removed), uses)
        self.position = changes.position

    def entities(self, memory_id: str) -> list[str]:
        return [node.removeprefix(ENTITY) for node in self.links.successors(memory_id) if node.startswith(ENTITY)]

    def asked_before(self, text: str) -> list[str]:
        """The memories that are this very text, and the replies to them."""
        same = self._by_text.get(text, [])
        return same + [other for each in same for other, kinds in self.links.pred[each].items() if "answers" in kinds]

    def _empty(self) -> None:
        self.memories: dict[str, Memory] = {}
        self.standing: dict[str, Memory] = {}
        self.links: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        self.words = WordIndex()
        self.names = Names()
        self.table = Table()
        self.speakers: dict[str | None, int] = {None: NOTHING}
        self._by_text: dict[str, list[str]] = {}
        self._numbers = count(1)

    def _put(self, node: Node) -> None:
        memory, known = node.memory, node.memory.id in self.memories
        self.memories[memory.id] = memory
        if memory.telling is Telling.STANDING:
            self.standing[memory.id] = memory
        self.links.add_node(memory.id)
        for edge in node.edges:
            self.links.add_edge(memory.id, edge.target, edge.kind)
        if known:
            self.table.update(self.table.rows[memory.id], memory)
            return
        counts, names = self._terms(memory), len(self.entities(memory.id))
        row = self.table.add(memory, counts.total() - names, self.words.unknown(counts), names)
        self.words.add(row, counts)
        self.names.count(row, memory, 1)
        self._by_text.setdefault(memory.text, []).append(memory.id)
        conversation = self.links.nodes.get(f"conversation:{memory.conversation}", {})
        self.table.conversation[row] = conversation.get("number") or conversation.setdefault(
            "number", next(self._numbers)
        )
        if memory.kind != "document":
            self.table.speaker[row] = self.speakers.setdefault(memory.name, len(self.speakers))

    def _chain(self, node: Node) -> None:
        table, row = self.table, self.table.rows[node.memory.id]
        for edge in node.edges:
            if edge.kind in IN_TURN and (earlier := table.rows.get(edge.target)) and not table.before[row]:
                table.before[row], table.after[earlier] = earlier, row

    def _remove(self, memory_id: str) -> None:
        memory, table = self.memories.pop(memory_id), self.table
        row = table.rows[memory_id]
        self.words.remove(row, self._terms(memory))
        self.names.count(row, memory, -1)
        self.standing.pop(memory_id, None)
        self._by_text[memory.text].remove(memory_id)
        if not self._by_text[memory.text]:
            del self._by_text[memory.text]
        neighbours = list(nx.all_neighbors(self.links, memory_id))
        for other in filter(None, map(table.rows.get, neighbours)):
            for column in (table.before, table.after):
                column[other] = NOTHING if column[other] == row else column[other]
        table.remove(row)
        self.links.remove_node(memory_id)
        self.links.remove_nodes_from([hub for hub in neighbours if ":" in hub and not self.links.pred[hub]])

    def _terms(self, memory: Memory) -> Counter[str]:
        """An entity is a term too, so that its synonyms meet. A speaker's name is matched apart."""
        text = spoken(memory.name, memory.text) if memory.kind == "document" else memory.text
        return Counter([*terms(text), *(ENTITY + name for name in self.entities(memory.id))])
