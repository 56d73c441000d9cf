"""Measures the mean share of a question's evidence that vectors, BM25 and Mem0 without its LLM find."""

import argparse
import json
import math
import pickle
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np

from bench.recall_sets import DOCUMENTS, Corpus, corpora
from bench.searching import RememberingEmbedder
from cache_policies.ports import Vector
from graph_layer.index.word_index import terms

SETS = ("locomo", "realtalk", "beam", "memorybank_en", "memorybank_zh", *DOCUMENTS)
BUDGETED = ("locomo", "beam")
BUDGET = 4_000
# Each peer is asked for this many results. Mem0 scores keywords only among four times as many nearest vectors.
DEPTH = 100
K1, B = 1.2, 0.75

Rankings = list[list[int]]
"""For each question, this lists positions among the texts, best first."""


@dataclass(frozen=True)
class Task:
    """Holds a corpus as plain texts, with its questions and the positions of their evidence."""

    set_name: str
    texts: list[str]
    questions: list[str]
    evidence: list[set[int]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of evaluation sets")
    parser.add_argument("work", type=Path, help="a folder that keeps the vectors between runs")
    parser.add_argument("--mem0", metavar="PYTHON", help="a Python that has bench/mem0_peer/requirements.txt")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    tasks = [task_of(corpus) for corpus in corpora(options.data, SETS)]
    embedder = RememberingEmbedder(file := options.work / "vectors.pickle")
    vectors = {text: embedder.embed(text) for task in tasks for text in task.texts + task.questions}
    file.write_bytes(pickle.dumps(embedder.known))
    peers = {"vectors": [by_cosine(task, vectors) for task in tasks], "BM25": [by_bm25(task) for task in tasks]}
    if options.mem0:
        peers["Mem0, without its LLM"] = by_mem0(options.mem0, tasks, vectors)
    table = {peer: recall(tasks, rankings) for peer, rankings in peers.items()}
    print("| |", " | ".join(table["vectors"]), "|")
    print("| --- " * (1 + len(table["vectors"])) + "|")
    for peer, row in table.items():
        print(f"| {peer} |", " | ".join(f"{share:.3f}" for share in row.values()), "|")


def task_of(corpus: Corpus) -> Task:
    texts = {passage["id"]: f"{passage['title']}: {passage['text']}" for passage in corpus.passages}
    for turn in (turn for session in corpus.sessions for turn in session["turns"]):
        prefix = "" if turn["speaker"] in ("user", "assistant") else f"{turn['speaker']}: "
        texts[turn["id"]] = prefix + turn["text"]
    positions = {own: at for at, own in enumerate(texts)}
    asked = [question for question in corpus.questions if question.evidence]
    evidence = [{positions[own] for own in question.evidence} for question in asked]
    # Mem0 strips a question before it looks for its vector.
    return Task(corpus.set_name, list(texts.values()), [question.text.strip() for question in asked], evidence)


def by_cosine(task: Task, vectors: dict[str, Vector]) -> Rankings:
    matrix = np.array([vectors[text] for text in task.texts])
    return [np.argsort(-(matrix @ vectors[question]), kind="stable")[:DEPTH].tolist() for question in task.questions]


def by_bm25(task: Task) -> Rankings:
    """Rank by Okapi BM25 (Robertson and Zaragoza, 2009), with a rarity that is never negative."""
    counted = [Counter(terms(text)) for text in task.texts]
    average = mean(counts.total() for counts in counted)
    postings: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for at, counts in enumerate(counted):
        damping = K1 * (1 - B + B * counts.total() / average)
        for term, times in counts.items():
            postings[term][at] = times * (K1 + 1) / (times + damping)
    rankings = []
    for question in task.questions:
        scores: defaultdict[int, float] = defaultdict(float)
        for term in terms(question):
            rarity = math.log((len(counted) + 1) / (len(postings[term]) + 0.5))
            for at, frequency in postings[term].items():
                scores[at] += rarity * frequency
        rankings.append(sorted(scores, key=scores.__getitem__, reverse=True)[:DEPTH])
    return rankings


def by_mem0(python: str, tasks: list[Task], vectors: dict[str, Vector]) -> list[Rankings]:
    given = pickle.dumps((DEPTH, vectors, [(task.texts, task.questions) for task in tasks]))
    with TemporaryDirectory() as folder:
        file = Path(folder) / "found.json"
        subprocess.run([python, Path(__file__).parent / "mem0_peer" / "run.py", file], input=given, check=True)
        return list(json.loads(file.read_text()))


def recall(tasks: list[Task], found: list[Rankings]) -> dict[str, float]:
    shares = defaultdict(list)
    for task, rankings in zip(tasks, found, strict=True):
        first = 5 if task.set_name in DOCUMENTS else 10
        for evidence, ranking in zip(task.evidence, rankings, strict=True):
            cuts = {f"R@{first}": ranking[:first]}
            if task.set_name in BUDGETED:
                cuts["budget"] = list(_within_budget(ranking, task.texts))
            for measure, kept in cuts.items():
                shares[f"{task.set_name} {measure}"].append(len(evidence.intersection(kept)) / len(evidence))
    return {column: mean(listed) for column, listed in shares.items()}


def _within_budget(ranking: list[int], texts: list[str]) -> Iterator[int]:
    room = BUDGET
    for at in ranking:
        if len(texts[at]) <= room:
            room -= len(texts[at])
            yield at


if __name__ == "__main__":
    main()
