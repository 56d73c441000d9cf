"""Fits the ranker and trains CLAUSE's policies, and writes `graph_layer/retrieval/ranking/ranker.npz`.

It also leaves, in the working folder, one file for each fold that was fitted without that fold.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench import fit_clause
from bench.recall_sets import FOLDS
from bench.searching import Loaded, loaded, network_files, save
from bench.training import Example, fit
from graph_layer.index.rows import Floats, Rows
from graph_layer.retrieval import RANKER_NETWORKS
from graph_layer.retrieval.ranking import ranker
from graph_layer.retrieval.ranking.matching import candidates
from graph_layer.retrieval.ranking.network import Network, load
from graph_layer.retrieval.search import Search

Collect = Callable[[Search], tuple[Rows, Floats] | None]
"""Gives a search's candidates and their features, if it has any."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of evaluation sets")
    parser.add_argument("work", type=Path, help="a folder that keeps the memories and their vectors between runs")
    parser.add_argument("--policies-only", action="store_true", help="keep the ranker that an earlier run has fitted")
    options = parser.parse_args()
    files = network_files(options.work)
    with loaded(options.data, options.work) as sets:
        if options.policies_only:
            networks = [dict(load(file, RANKER_NETWORKS)) for file in files]
        else:
            networks = [{} for _ in files]
            learn(sets, networks, "direct", direct_list)
            learn(sets, networks, "linked", linked_list)
        tasks = list(fit_clause.tasks_of(sets.cases(networks)))
        for fold, (file, fitted) in enumerate(zip(files, networks, strict=True)):
            print(f"Training the policies {f'without fold {fold}' if fold < FOLDS else 'on all folds'}.", flush=True)
            save(file, fitted | fit_clause.train([task for task in tasks if task.case.question.fold != fold]))


def learn(sets: Loaded, networks: list[dict[str, Network]], name: str, collect: Collect) -> None:
    """Fit one network without each fold, and then on them all."""
    examples = []
    for case in sets.cases(networks):
        if collected := collect(case.search):
            labels = np.array([bool(case.evidence_in(row)) for row in collected[0].tolist()])
            examples.append(Example(collected[1], labels, case.weight, case.question.fold))
    for fold, fitted in enumerate(networks):
        fitted[name] = fit([example for example in examples if example.fold != fold])
    print(f"Fitted {name} on {len(examples)} lists.", flush=True)


def direct_list(search: Search) -> tuple[Rows, Floats] | None:
    return (rows, ranker.own_features(search, rows)) if len(rows := candidates(search)) else None


def linked_list(search: Search) -> tuple[Rows, Floats] | None:
    return ranker.linked_features(search, scores) if (scores := ranker.direct(search, {})) else None


if __name__ == "__main__":
    main()
