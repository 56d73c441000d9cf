"""Measures recall against the cost of a graph search, at several budgets. Run `bench.fit_ranker` first.

Each question is searched with the networks that were fitted without its fold.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.recall_sets import DOCUMENTS
from bench.searching import Case, loaded, network_files
from graph_layer.recall.quotations import excerpt
from graph_layer.recall.wording import estimate_tokens
from graph_layer.retrieval import NETWORKS
from graph_layer.retrieval.budgets import Budgets
from graph_layer.retrieval.found import Found
from graph_layer.retrieval.ranking.curator import curate
from graph_layer.retrieval.ranking.network import load
from graph_layer.retrieval.retriever import best_found, relevant_found

CHATS = ("locomo", "realtalk", "beam")
STRATEGIES, LIMITS, TOKENS = ("clause", "policy", "bfs"), (0, 3, 10, 40), 1_000
COLUMNS = ("recall", "edges", "steps", "ms", "quoted", "tokens")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of evaluation sets")
    parser.add_argument("work", type=Path, help="the working folder of bench.fit_ranker")
    options = parser.parse_args()
    with loaded(options.data, options.work) as sets:
        cases = list(sets.cases([load(file, NETWORKS) for file in network_files(options.work)]))
        for strategy in STRATEGIES:
            for limit in LIMITS:
                report(cases, strategy, Budgets(limit, limit, TOKENS))


def report(cases: Iterable[Case], strategy: str, budgets: Budgets) -> None:
    """Print the means for the multi-hop sets together, for MuSiQue alone, and for the chats."""
    groups, measured = {"multi-hop": DOCUMENTS, "musique": ("musique",), "chats": CHATS}, defaultdict(list)
    for case in cases:
        if case.question.evidence and case.corpus.set_name in (*DOCUMENTS, *CHATS):
            measured[case.corpus.set_name].append(measure(case, strategy, budgets))
    for group, names in groups.items():
        means = np.mean([row for name in names for row in measured[name]], axis=0)
        cells = (f"{name} {mean:.{3 if mean <= 1 else 1}f}" for name, mean in zip(COLUMNS, means, strict=True))
        print(f"{strategy:<7}{budgets.edges:>3} {group:<10}", *cells, sep="  ", flush=True)


def measure(case: Case, strategy: str, budgets: Budgets) -> tuple[float, ...]:
    """Return the share of the evidence in the top ten (five of documents), the costs, and the same for a prompt."""
    query = replace(case.search.query, budgets=budgets, depth=5 if case.corpus.passages else 10)
    search, started = replace(case.search, query=query), time.perf_counter()
    ranked = best_found(search, strategy, explain=False)
    milliseconds = 1_000 * (time.perf_counter() - started)
    relevant = relevant_found(replace(search, query=replace(query, depth=0, for_prompt=True)), strategy)
    quoted = curate(relevant, TOKENS, _tokens)
    costs = search.trail.edges, search.trail.steps, milliseconds
    return _share(case, ranked), *costs, _share(case, quoted), sum(map(_tokens, quoted))


def _tokens(found: Found) -> int:
    return estimate_tokens(excerpt(found))


def _share(case: Case, results: Sequence[Found]) -> float:
    # A summary gets no credit for its many sources.
    rows = (case.search.table.rows[found.memory.id] for found in results if found.memory.kind != "summary")
    return len(set[str]().union(*map(case.evidence_in, rows))) / len(case.question.evidence)


if __name__ == "__main__":
    main()
