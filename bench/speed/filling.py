"""Data folders with one user's memories and one scope's entries."""

import re
import shutil
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path

import numpy as np

from bench.fit_ranker import RememberingEmbedder
from bench.harness import Client, rows
from bench.recall_sets import corpora
from cache_policies.ports import Vector, unit
from graph_layer.importer import batches
from graph_layer.store import UPKEEP
from proxy.app import create_app
from proxy.backends.sql.schema import jobs
from proxy.server import in_background
from proxy.services import open_services
from proxy.settings import Settings

SIZES, USER, MODEL, KEY = (10_000, 100_000), "ann", "bench", "sk-bench"
# Room for what the timed requests add.
SETTINGS = {"cache": {"max_entries": 200_000, "ttl": 1e9}, "memory": {"max_memories": 200_000}}


class Repeating(RememberingEmbedder):
    """The texts recur, marked " ~1", " ~2" and so on. Noise keeps a text's copies apart."""

    random = np.random.default_rng(0)

    def embed(self, text: str) -> Vector:
        vector = super().embed(plain := re.sub(r" ~\d+$", "", text))
        return vector if plain == text else unit(vector + 0.3 * unit(self.random.normal(size=self.dimension)))


def cached_questions(data: Path) -> list[str]:
    return list(dict.fromkeys(each["a"] for each in rows(data / "qqp", "pairs")))[: SIZES[0]]


def fill(data: Path, work: Path, upstream: str) -> None:
    """The larger folder is the smaller and nine copies. The copies have their facts, but no summaries."""
    embedder, (small, large) = Repeating(work / "vectors.pickle"), (work / str(size) for size in SIZES)
    sessions, questions = _sessions(data), cached_questions(data)
    for size, folder in zip(SIZES, (small, large), strict=True):
        if (folder / "filled").exists():
            continue
        shutil.rmtree(folder, ignore_errors=True)
        if folder is large:
            shutil.copytree(small, large, ignore=shutil.ignore_patterns("filled"))
        settings = SETTINGS | {"upstream": {"base_url": upstream}, "storage": {"data_dir": folder}}
        with (
            open_services(Settings.model_validate(settings), time.time, embedder) as services,
            in_background(create_app(services)) as url,
        ):
            client = Client(url.removeprefix("http://"), key=KEY)
            while client.send("GET", f"/api/memories?user_id={USER}&limit=1").body["total"] < size:
                for _ in range(10):
                    client.send("POST", "/api/memories", next(sessions))
                if folder is small:
                    client.send("POST", "/api/consolidate", {"user_id": USER})
                services.memories.db.run(jobs.delete().filter_by(kind=UPKEEP))
            marks = [""] if folder is small else [f" ~{copy}" for copy in range(1, size // SIZES[0])]
            for batch in batches((each + mark for mark in marks for each in questions), 500):
                entries = [{"question": each, "answer": f"An answer to: {each}"} for each in batch]
                client.send("POST", "/api/cache/entries", {"request": {"model": MODEL}, "entries": entries})
        (folder / "filled").touch()


def _sessions(data: Path) -> Iterator[dict[str, object]]:
    sessions = [session for chat in corpora(data, ("locomo", "realtalk")) for session in chat.sessions]
    for number, session in enumerate(cycle(sessions)):
        mark = f" ~{copy}" if (copy := number // len(sessions)) else ""
        date = (datetime.fromisoformat(session["date"]) - timedelta(days=365 * copy)).isoformat()
        messages = [
            {"role": "user", "name": turn["speaker"], "content": turn["text"] + mark, "created_at": date}
            for turn in session["turns"]
        ]
        yield {"user_id": USER, "conversation_id": str(number), "messages": messages}
