"""Links memories that share no name and no conversation. Each such link is of the kind `inferred`."""

from itertools import islice

from graph_layer.evolution.reinforcement import learned
from graph_layer.evolution.revision import Changed, Revision
from graph_layer.model import Edge

ALIKE, MOST_ALIKE = 0.7, 2
MOST_OF_SUBJECT = 5


def by_subject(changed: Changed, revision: Revision) -> None:
    """ "My sister is called Mira" and "My sister works at Altum" are about one person."""
    graph = changed.graph
    for memory in changed.statements:
        about = (each for fact in graph.facts_of(memory.id) for each in graph.about_same(fact, MOST_OF_SUBJECT))
        others = {source for each in about for source in each.sources[-1:] if source in graph.memories} - {memory.id}
        revision.links += [(memory.id, Edge("inferred", each, 0.7)) for each in sorted(others)]


def by_likeness(changed: Changed, revision: Revision) -> None:
    """A guess, which is pruned unless it is used."""
    memories, linked = changed.graph.memories, {(source, edge.target) for source, edge in revision.links}
    for memory in changed.statements:
        near = changed.near.get(memory.id, {})
        apart = (each for each in near if near[each] >= ALIKE and memories[each].conversation != memory.conversation)
        for other in islice(apart, MOST_ALIKE):
            known = changed.graph.links.has_edge(other, memory.id) or changed.graph.links.has_edge(memory.id, other)
            if not known and linked.isdisjoint({(memory.id, other), (other, memory.id)}):
                linked.add((memory.id, other))
                revision.links.append((memory.id, learned("inferred", other, near[other] / 2, changed.now, used=False)))
