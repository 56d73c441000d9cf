"""Replays streams of customers' questions through `/p/faq/v1`, one visitor each, and counts the hits that are wrong.

Beside the proxy run stock GPTCache, and a plain cosine with the threshold that gives the proxy's hit rate.
"""

import argparse
import json
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from random import Random

import numpy as np
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from bench.harness import Client, proxy, rows
from bench.pair_sets import Questions, desks, warmed_and_asked
from bench.speed.stock import stock_cache
from cache_policies.ports import Vector
from proxy.library import default_embedder
from proxy.server import in_background

STREAM = 2_000
# The judge gets so many seconds after each question, as it would between real visitors.
PAUSE = 0.005

Embed = Callable[[str], Vector]
Outcomes = list[bool | None]
"""For each question, whether its hit was right, or `None` if it missed."""


@dataclass(frozen=True)
class Stream:
    """Holds one help desk's questions in their order. If any were warmed, no miss is stored."""

    asked: Questions
    warmed: Sequence[tuple[str, str]] = ()


def streams(data: Path, held_out: bool) -> dict[str, list[Stream]]:
    """Return each trial's streams. Half of banking77 is held out."""
    listed = [(row["text"], row["intent"]) for row in rows(data / "banking77", "queries")]
    banking = [question for question in listed if (zlib.crc32(question[0].encode()) % 2 == 0) == held_out]
    Random(0).shuffle(banking)
    warmed, asked = warmed_and_asked(banking)
    small = [Random(0).sample(questions, len(questions)) for questions in desks(held_out).values()]
    return {
        "banking77, from empty": [Stream(banking[:STREAM]), Stream(banking[STREAM : 2 * STREAM])],
        "banking77, warmed": [Stream(Random(0).sample(asked, STREAM), warmed)],
        "small desks, from empty": [Stream(questions) for questions in small],
        "small desks, warmed": [Stream(*warmed_and_asked(questions)[::-1]) for questions in small],
    }


@contextmanager
def labelling_upstream(intents: dict[str, str]) -> Iterator[str]:
    """Run an upstream that answers with the question's intent and a number. Its model `judge` compares two intents."""
    numbers = count()

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = await Request(scope, receive).json()
        text = request["messages"][-1]["content"]
        if request["model"] == "judge":
            one, other = (json.loads(line[3:]) for line in text.splitlines() if line.startswith(("A: ", "B: ")))
            text = "yes" if intents.get(one.strip(), one) == intents.get(other.strip(), other) else "no"
        else:
            text = f"{intents[text.strip()]} {next(numbers)}"
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        await JSONResponse({"choices": [choice]})(scope, receive, send)

    with in_background(answer) as url:
        yield f"{url}/v1"


def through_proxy(client: Client, stream: Stream, name: str, pause: float = 0) -> Outcomes:
    request = {"model": "bench", "cache": {"namespace": name}}
    if entries := [{"question": text, "answer": f"{intent} warmed"} for text, intent in stream.warmed]:
        client.send("POST", "/api/cache/entries", {"request": request, "entries": entries})
        request["cache"] = {"namespace": name, "no-store": True}
    outcomes: Outcomes = []
    for visitor, (text, intent) in enumerate(stream.asked):
        body = request | {"user": f"visitor {visitor}", "messages": [{"role": "user", "content": text}]}
        reply = client.send("POST", "/p/faq/v1/chat/completions", body)
        outcomes.append(reply.text.rpartition(" ")[0] == intent if reply.hit else None)
        time.sleep(pause)
    return outcomes


def through_gptcache(stream: Stream, embed: Embed) -> Outcomes:
    from gptcache.adapter.api import get, put

    outcomes: Outcomes = []
    with stock_cache(embed, len(embed("dimension"))) as stock:
        for text, intent in stream.warmed:
            put(text, intent, cache_obj=stock)
        for text, intent in stream.asked:
            answer = get(text, cache_obj=stock)
            outcomes.append(answer and answer == intent)
            if answer is None and not stream.warmed:
                put(text, intent, cache_obj=stock)
    return outcomes


def by_cosine(stream: Stream, embed: Embed, threshold: float) -> Outcomes:
    every = [*stream.warmed, *stream.asked]
    vectors = np.array([embed(text) for text, _ in every])
    held, cosines = np.arange(len(every)) < len(stream.warmed), vectors @ vectors.T
    outcomes: Outcomes = []
    for at in range(len(stream.warmed), len(every)):
        nearest = int((cosines[at] * held).argmax())
        hits = held[nearest] and cosines[at, nearest] >= threshold
        outcomes.append(every[nearest][1] == every[at][1] if hits else None)
        held[at] = not (hits or stream.warmed)
    return outcomes


def by_cosine_at(hits: int, trial: list[Stream], embed: Embed) -> Outcomes:
    """Find by bisection the threshold that gives about so many hits."""
    low, high = 0.5, 1.0
    for _ in range(12):
        threshold = (low + high) / 2
        outcomes = [outcome for stream in trial for outcome in by_cosine(stream, embed, threshold)]
        low, high = (threshold, high) if len(outcomes) - outcomes.count(None) > hits else (low, threshold)
    return outcomes


def rates(outcomes: Outcomes) -> str:
    hits = len(outcomes) - outcomes.count(None)
    return f"{hits / len(outcomes):.3f} / {outcomes.count(False) / max(hits, 1):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of evaluation sets")
    parser.add_argument("--set", choices=("development", "held_out"), default="held_out")
    parser.add_argument("--max-error", nargs="*", default=(), help="replay banking77 with each, and no peers instead")
    options = parser.parse_args()
    trials = streams(options.data, options.set == "held_out")
    intents: dict[str, str] = {}
    embed, patient = cache(default_embedder().embed), {"MEMOPROXY_SERVER__DEADLINE": "60"}

    def replayed(client: Client, name: str, pause: float = 0) -> Outcomes:
        outcomes: Outcomes = []
        for number, stream in enumerate(trials[name]):
            intents.update((text.strip(), intent) for text, intent in (*stream.warmed, *stream.asked))
            outcomes += through_proxy(client, stream, f"{name} {number}", pause)
        return outcomes

    print("Each cell is the hit rate / the wrong share among the hits.")
    with labelling_upstream(intents) as upstream:
        for bound in options.max_error:
            judged = {"MEMOPROXY_CACHE__JUDGE": "judge", "MEMOPROXY_CACHE__MAX_ERROR": bound}
            with proxy(upstream, None, **patient, **judged) as client:
                for name in list(trials)[:2]:
                    print(f"max_error {bound:<6}{name:<26}{rates(replayed(client, name, PAUSE))}", flush=True)
        if options.max_error:
            return
        with proxy(upstream, None, **patient) as client:
            print(f"{'':<26}{'asked':>6}   {'memoproxy':<17}{'plain cosine':<17}stock GPTCache")
            for name, trial in trials.items():
                ours = replayed(client, name)
                client.hang_up()
                plain = by_cosine_at(len(ours) - ours.count(None), trial, embed)
                stock = [outcome for stream in trial for outcome in through_gptcache(stream, embed)]
                print(f"{name:<26}{len(ours):>6}   {rates(ours):<17}{rates(plain):<17}{rates(stock)}", flush=True)


if __name__ == "__main__":
    main()
