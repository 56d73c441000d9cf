"""The time that recall takes after the embedding, beside a plain scan of the vectors; and that of upkeep, by size."""

import argparse
import re
import time
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import numpy as np

from bench.fit_ranker import RememberingEmbedder
from bench.harness import Client, instant_upstream, proxy
from bench.recall import READ_ONLY
from bench.recall_sets import Corpus, corpora
from cache_policies.ports import Vector, unit
from proxy.app import create_app
from proxy.server import in_background
from proxy.services import open_services
from proxy.settings import Settings

SIZES, ASKED, SESSIONS = (10_000, 100_000), 300, 20


class Repeating(RememberingEmbedder):
    """The chats have 7,000 turns, so they recur, with other dates. Noise keeps a turn's copies apart."""

    random = np.random.default_rng(0)

    def embed(self, text: str) -> Vector:
        vector = super().embed(re.sub(r" ~\d+$", "", text))
        return unit(vector + 0.3 * unit(self.random.normal(size=self.dimension)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of evaluation sets")
    parser.add_argument("work", type=Path, help="the working folder of bench.fit_ranker")
    options = parser.parse_args()
    chats, folder = list(corpora(options.data, ("locomo", "realtalk"))), options.work.resolve() / "large"
    questions = [each.text for chat in chats for each in chat.questions[: ASKED // len(chats)]]
    with instant_upstream() as upstream:
        if not folder.exists():
            settings = Settings.model_validate({"upstream": {"base_url": upstream}, "storage": {"data_dir": folder}})
            embedder = Repeating(options.work / "vectors.pickle")
            with open_services(settings, time.time, embedder) as services, in_background(create_app(services)) as url:
                for size in SIZES:
                    _fill(Client(url.removeprefix("http://")), chats, size)
        with proxy(upstream, folder, MEMOPROXY_SERVER__DEADLINE="600") as client:
            # Loading the graphs also gives the vector index time to open.
            for size in SIZES:
                print(f"{size:>7} memories load in {client.chat('Hello', user=str(size), **READ_ONLY).seconds:.0f} s")
            for size in SIZES:
                timings = [
                    client.chat(each, user=str(size), **READ_ONLY).headers["Server-Timing"] for each in questions
                ]
                recall, embed = ([_duration(each, stage) for each in timings] for stage in ("recall", "embed"))
                print(
                    f"{size:>7} memories: {median(recall):.1f} ms at the median and {quantiles(recall, n=10)[-1]:.1f} "
                    f"at the 90th percentile; {median(recall) / median(embed):.2f} of one embedding, and "
                    f"{median(recall) / _scan(size):.1f} of a NumPy scan"
                )
            sessions = [session for chat in corpora(options.data, ("memorybank_en",)) for session in chat.sessions]
            small, large = (median(_upkeep(client, size, each) for each in sessions[:SESSIONS]) for size in SIZES)
            print(f"Upkeep after a short conversation: {small * 1000:.0f} ms, and {large / small:.1f} times that")


def _fill(client: Client, chats: list[Corpus], size: int) -> None:
    owner, sessions = str(size), [session for chat in chats for session in chat.sessions]
    for number, session in enumerate(cycle(sessions)):
        mark = f" ~{copy}" if (copy := number // len(sessions)) else ""
        date = (datetime.fromisoformat(session["date"]) - timedelta(days=365 * copy)).isoformat()
        messages = [
            {"role": "user", "name": turn["speaker"], "content": turn["text"] + mark, "created_at": date}
            for turn in session["turns"]
        ]
        client.send("POST", "/api/memories", {"user_id": owner, "conversation_id": str(number), "messages": messages})
        if number % 10 == 0:
            client.send("POST", "/api/consolidate", {"user_id": owner})
            # Facts and summaries count.
            if client.send("GET", f"/api/memories?user_id={owner}&limit=1").body["total"] >= size:
                return


def _upkeep(client: Client, size: int, session: Any) -> float:
    """Dated now, so that it is new on a second run too."""
    client.load({"id": str(size), "sessions": [session | {"date": datetime.now().isoformat()}]})
    return client.send("POST", "/api/consolidate", {"user_id": str(size)}).seconds


def _duration(header: str, stage: str) -> float:
    return float(re.findall(rf"{stage};dur=([\d.]+)", header)[0])


def _scan(size: int) -> float:
    vectors, times = np.random.default_rng(0).random((size, 384), np.float32), []
    for vector in vectors[:50]:
        started = time.perf_counter()
        np.argpartition(vectors @ vector, 10)
        times.append(time.perf_counter() - started)
    return median(times) * 1000


if __name__ == "__main__":
    main()
