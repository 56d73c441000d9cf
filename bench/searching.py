"""Loads the recall sets into a proxy in this process, and makes a search of each question."""

import pickle
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from bench.augmenting import augmented
from bench.harness import Client, instant_upstream
from bench.recall_sets import FOLDS, Corpus, Question, corpora
from cache_policies.ports import Vector
from graph_layer.model import Owner
from graph_layer.retrieval import NETWORKS
from graph_layer.retrieval.query import Query
from graph_layer.retrieval.ranking.network import SHIPPED, Network, Networks
from graph_layer.retrieval.search import Search
from proxy.app import create_app
from proxy.library import default_embedder
from proxy.server import in_background
from proxy.services import Services, open_services
from proxy.settings import Settings

# The document sets are small. MemoryBank is left out, as a check on both languages.
WEIGHTS = {"locomo": 1, "realtalk": 1, "beam": 2.5, "everyday": 1, "hotpotqa": 2, "2wiki": 2, "musique": 2}
SMALL_WEIGHT = 0.6


class RememberingEmbedder:
    """Wraps the default embedder with a table of vectors, which starts with those saved in a file."""

    def __init__(self, file: Path) -> None:
        self._embedder = default_embedder()
        self.name, self.dimension, self.sees = self._embedder.name, self._embedder.dimension, self._embedder.sees
        self.known: dict[str, Vector] = pickle.loads(file.read_bytes()) if file.exists() else {}

    def embed(self, text: str) -> Vector:
        if text not in self.known:
            self.known[text] = self._embedder.embed(text)
        return self.known[text]


@dataclass(frozen=True)
class Case:
    """Holds one question, with its search of its corpus."""

    corpus: Corpus
    question: Question
    search: Search

    @property
    def weight(self) -> float:
        return WEIGHTS.get(self.corpus.set_name, SMALL_WEIGHT)

    def evidence_in(self, row: int) -> frozenset[str]:
        """Return the part of the question's evidence that a memory holds or comes from."""
        memory = self.search.table.memories[row]
        ids = [memory.conversation] if memory.kind == "document" else [memory.id, *memory.sources]
        return self.question.evidence & {own for memory_id in ids for own in self.corpus.sources.get(memory_id, ())}


@dataclass(frozen=True)
class Loaded:
    """Holds a proxy's parts, and the corpora that are in its memory."""

    services: Services
    corpora: list[Corpus]

    def cases(self, networks: Sequence[Networks]) -> Iterator[Case]:
        """Yield each question, to be searched with the networks of its fold, which have not seen it."""
        retriever, tenant = self.services.retriever, self.services.identity.tenant({})
        for corpus in self.corpora:
            owner = Owner(tenant, corpus.owner).id
            with self.services.graphs.open(owner) as graph:
                for question in corpus.questions:
                    query = retriever.labelled(Query(question.text, retriever.embed(question.text), question.now))
                    yield Case(corpus, question, Search(query, owner, graph, retriever.index, networks[question.fold]))


@contextmanager
def loaded(data: Path, work: Path) -> Iterator[Loaded]:
    """Load the sets. The working folder keeps their memories and vectors between runs."""
    work.mkdir(exist_ok=True)
    embedder = RememberingEmbedder(vectors := work / "vectors.pickle")
    # The proxy does not start without a ranker that has today's features.
    save(blank := work / "blank.npz", {name: Network(*[np.zeros(0, np.float32)] * 4) for name in NETWORKS})
    with instant_upstream() as upstream:
        sections = {"upstream": {"base_url": upstream}, "storage": {"data_dir": work / "data"}}
        settings = Settings.model_validate(sections | {"memory": {"ranker": blank}})
        with open_services(settings, time.time, embedder) as services:
            listed = augmented(list(corpora(data, tuple(WEIGHTS))), data)
            with in_background(create_app(services)) as url:
                for corpus in listed:
                    corpus.load(Client(url.removeprefix("http://")))
            yield Loaded(services, listed)
    vectors.write_bytes(pickle.dumps(embedder.known))


def network_files(work: Path) -> list[Path]:
    """Return the file for the networks that are fitted without each fold, and last the one that is shipped."""
    return [*(work / f"without-{fold}.npz" for fold in range(FOLDS)), SHIPPED]


def save(file: Path, networks: Networks) -> None:
    arrays = {f"{name}.{part}": array for name, network in networks.items() for part, array in asdict(network).items()}
    arrays |= {f"{name}.inputs": NETWORKS[name] for name in networks}
    np.savez_compressed(file, **arrays)
