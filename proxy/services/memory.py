"""Builds the parts that record, recall and keep up the memories."""

from contextlib import ExitStack
from dataclasses import dataclass

from cache_policies.eviction import PolicyFactory
from cache_policies.text.classifiers import Classifier
from graph_layer.editing.editor import Editor
from graph_layer.evolution.facts import Facts
from graph_layer.evolution.forgetting import Forgetting
from graph_layer.evolution.reinforcement import Reinforcement
from graph_layer.evolution.upkeep import Upkeep
from graph_layer.extraction.disclosure import DisclosureReader
from graph_layer.index.graphs import Graphs
from graph_layer.index.similarity import Similarities
from graph_layer.recall.reader import MemoryReader, Options
from graph_layer.recording.importer import Importer
from graph_layer.recording.labelling import Labelling
from graph_layer.recording.writer import MemoryWriter
from graph_layer.retraction.retractor import Retractor
from graph_layer.retrieval.excerpts import Excerpts
from graph_layer.retrieval.retriever import Retriever
from proxy.archive.bin import ArchiveBin
from proxy.backends.embedders import many_at_once
from proxy.backends.sql.excerpts import SqlExcerpts
from proxy.backends.sql.forgotten import SqlForgotten
from proxy.backends.text_models import load_entities, load_ranker, load_reranker
from proxy.errors import require_extra
from proxy.services.stores import VECTORS_SHARE, Stores, at_exit
from proxy.settings.controls import zone_named


@dataclass(frozen=True)
class MemoryParts:
    """Holds the parts of `graph_layer`, each joined to its stores."""

    classifier: Classifier
    graphs: Graphs
    retriever: Retriever
    reader: MemoryReader
    writer: MemoryWriter
    upkeep: Upkeep
    labelling: Labelling
    importer: Importer
    editor: Editor
    bin: ArchiveBin
    retractor: Retractor
    reinforcement: Reinforcement


def open_memory_parts(stack: ExitStack, stores: Stores, policy: PolicyFactory) -> MemoryParts:
    settings, clock, memories, catalogue = stores.settings, stores.clock, stores.memories, stores.catalogue
    chosen, room = settings.memory, int(settings.storage.ram_mb * 2**20 * (1 - VECTORS_SHARE))
    graphs = Graphs(memories, policy, chosen.max_memories, room, stores.loading.start, stores.traffic.paced)
    at_exit(stack, graphs.flush)

    classifier = Classifier(stores.embedder, settings.embedder.classifiers_dir)
    if not classifier.is_fitted:
        require_extra("This embedder.model has no classifiers yet. Fitting them", "fitting", "scipy")
    similarities = Similarities(stores.index, classifier)
    retriever = Retriever(similarities, load_ranker(settings), classifier, load_reranker(settings))
    options = Options(chosen.portrait, chosen.clarify, zone_named(chosen.timezone))
    reader = MemoryReader(memories, Excerpts(graphs, SqlExcerpts(memories), similarities), retriever, clock, options)

    facts = Facts(memories, load_entities(settings), DisclosureReader(classifier), clock)
    writer = MemoryWriter(memories, facts, clock, reflects=bool(chosen.llm))
    forgetting = Forgetting(chosen.time_scale, chosen.forget_below, chosen.forget_seed)
    upkeep = Upkeep(memories, graphs, similarities, facts, forgetting, clock)
    importer = Importer(memories, writer, facts, stores.embed_all, clock)
    archive_bin = ArchiveBin(SqlForgotten(stores.db), memories, catalogue, stores.vectors, importer, upkeep, clock)
    return MemoryParts(
        classifier=classifier,
        graphs=graphs,
        retriever=retriever,
        reader=reader,
        writer=writer,
        upkeep=upkeep,
        labelling=Labelling(memories, facts, many_at_once(stores.embedder, stores.embed_all), clock),
        importer=importer,
        editor=Editor(memories, catalogue, facts, stores.embed_all, clock),
        bin=archive_bin,
        retractor=Retractor(memories, catalogue, facts, graphs, reader, retriever, archive_bin, clock),
        reinforcement=Reinforcement(memories, clock),
    )
