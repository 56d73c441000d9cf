"""The semantic tier: GPTCache's pipeline, with our store, vector index and guards as its parts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cache_policies.entries import Ask, Entry, EntryStore
from cache_policies.gptcache_import import (
    Cache,
    CacheData,
    Config,
    SimilarityEvaluation,
    SSDataManager,
    adapt,
    first,
)
from cache_policies.guards import veto
from cache_policies.ports import Embedder, Vector, VectorIndex

CANDIDATES = 8
_STEPS = ("embedding_func", "search_func", "get_scalar_data", "evaluation_func")


@dataclass
class Search:
    """One lookup. GPTCache hands it to each of its steps as `extra_param`."""

    ask: Ask
    vector: Vector
    threshold: float
    servable: Callable[[Entry], bool]
    """Asked only about entries that have passed the guards."""
    candidates: dict[str, tuple[Entry, float]] = field(default_factory=dict)
    vetoes: list[tuple[str, float]] = field(default_factory=list)
    """Each refusing guard with the candidate's cosine, nearest first."""


class ScopedData(SSDataManager):  # type: ignore[misc]
    """Reads only. An entry is written in its exchange's transaction, and the ledger evicts."""

    def __init__(self, store: EntryStore, index: VectorIndex) -> None:
        self.s, self.v = store, index

    def search(self, embedding_data: Vector, extra_param: Search, **_: Any) -> list[tuple[float, str]]:
        nearest = self.v.search(extra_param.ask.scope, embedding_data, CANDIDATES)
        return [(cosine, item) for item, cosine in nearest.items() if cosine >= extra_param.threshold]

    def get_scalar_data(self, res_data: tuple[float, str], extra_param: Search, **_: Any) -> CacheData | None:
        cosine, entry_id = res_data
        entry, ask = self.s.by_id(entry_id), extra_param.ask
        # The row has the last word on its scope, whatever the index says. The exact tier has seen `ask.key`.
        if entry is None or entry.scope != ask.scope or not entry.rewordable or entry.key == ask.key:
            return None
        extra_param.candidates[entry.id] = (entry, min(cosine, 1.0))
        return CacheData(entry.question, entry.id, entry.vector)

    def hit_cache_callback(self, res_data: tuple[float, str], **_: Any) -> None:
        """GPTCache calls this for every acceptable candidate, but only the one served counts as used."""

    def close(self) -> None:
        """The store and the index belong to the caller."""


class GuardedSimilarity(SimilarityEvaluation):  # type: ignore[misc]
    def __init__(self, embedder: Embedder) -> None:
        self._sees = embedder.sees

    def evaluation(self, src_dict: dict[str, Any], cache_dict: dict[str, Any], extra_param: Search) -> float:
        entry, cosine = extra_param.candidates[cache_dict["answer"]]
        questions = (src_dict["question"], entry.question)
        if reason := veto(*questions) if all(map(self._sees, questions)) else "unseen-text":
            extra_param.vetoes.append((reason, cosine))
            return -1.0
        return cosine if extra_param.servable(entry) else -1.0

    def range(self) -> tuple[float, float]:
        return 0.0, 1.0


class SemanticTier:
    def __init__(self, store: EntryStore, index: VectorIndex, embedder: Embedder) -> None:
        self._cache = Cache()
        self._cache.init(
            pre_func=lambda request, **_: request["question"],
            embedding_func=lambda _, extra_param: extra_param.vector,
            data_manager=ScopedData(store, index),
            similarity_evaluation=GuardedSimilarity(embedder),
            post_func=first,
            # The threshold varies by request, so `search` applies it. Reports would keep deleted text.
            config=Config(similarity_threshold=0, disable_report=True, enable_token_counter=False),
        )

    def find(self, search: Search) -> tuple[Entry, float] | None:
        """The nearest entry that may be served, and its cosine."""
        found: tuple[Entry, float] | None = adapt(
            llm_handler=None,
            cache_data_convert=search.candidates.get,
            update_cache_callback=None,
            question=search.ask.question,
            cache_obj=self._cache,
            cache_context=dict.fromkeys(_STEPS, search),
            search_only=True,
        )
        return found
