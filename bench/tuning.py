"""Measures how much of a user's memory an adapter holds, and what that costs on general text. It needs the extra tune.

The notes are told through a real proxy, and `memoproxy tune` makes the adapter from that proxy's memory.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from bench.harness import Client, instant_upstream, proxy, rows
from bench.recall_sets import OWN, prompts
from graph_layer.batches import batches
from proxy.tuning.training.model import ChatModel, Messages, Tokens

USER = "default"
LONGEST_REPLY, PROMPTS_AT_ONCE = 48, 20
PASSAGES, PASSAGE_TOKENS = 40, 128
# So many short general prompts are asked, to see whether the adapter recites a note where none is wanted.
GENERAL_PROMPTS, LONGEST_GENERAL_PROMPT, RECITAL = 60, 60, "Topic:"


def prompt_with_block(client: Client, question: str) -> Any:
    """Return the messages that the proxy sends upstream for a question. The upstream echoes them."""
    return json.loads(client.chat(question, memory={"mode": "read-only"}).text)


def tune(client: Client, model: str, output: Path, more: Sequence[str]) -> Any:
    flags = ["--model", model, "--user", USER, "--output", str(output), "--url", f"http://{client.address}"]
    command = [sys.executable, "-m", "proxy", "tune", *flags, "--json", *more]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def print_share_right(
    label: str, model: ChatModel, asked: Sequence[Messages], accepted: Sequence[list[str]], show: bool
) -> None:
    """Print the share of replies that contain an accepted answer, in all and for each of a note's two wordings."""
    replies = [reply for some in batches(asked, PROMPTS_AT_ONCE) for reply in model.replies(some, LONGEST_REPLY)]
    right = [
        any(answer.casefold() in reply.casefold() for answer in answers)
        for reply, answers in zip(replies, accepted, strict=True)
    ]
    for prompt, reply, is_right in zip(asked, replies, right, strict=True) if show else ():
        print(f"  {'right' if is_right else 'wrong'}  {prompt[-1]['content'].splitlines()[-1]}  {reply!r}")
    wordings = f"first wording {sum(right[::2])}, second {sum(right[1::2])}"
    print(f"{label}: {sum(right)} of {len(right)} right, {mean(right):.0%} ({wordings})", flush=True)


def print_recitals(model: ChatModel, general: Sequence[str], show: bool) -> None:
    openings = model.replies([[{"role": "user", "content": text}] for text in general], most_tokens=5)
    reciting = [text for text, opening in zip(general, openings, strict=True) if opening.startswith(RECITAL)]
    print(
        f"Adapter: recites a note for {len(reciting)} of {len(general)} general prompts", *reciting * show, sep="\n  "
    )


def general_loss(model: ChatModel, passages: Sequence[str]) -> float:
    encoded = [model.tokenizer.encode(text)[:PASSAGE_TOKENS] for text in passages]
    return model.loss([Tokens(ids, [True] * len(ids)) for ids in encoded])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other option goes to memoproxy tune.")
    parser.add_argument("data", type=Path, help="the folder of evaluation sets, with hotpotqa and prompts")
    parser.add_argument("--notes", choices=("development", "reworded", "held_out"), default="held_out")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--output", type=Path, help="keep the adapter in this folder")
    parser.add_argument("--adapter-only", action="store_true", help="skip the other three ways of answering")
    parser.add_argument("--show", action="store_true", help="print each reply")
    options, more = parser.parse_known_args()
    notes = rows(OWN, f"tuning_{options.notes}")
    passages = [row["text"] for row in rows(options.data / "hotpotqa", "corpus")[:PASSAGES]]
    general = [text for text in prompts(options.data) if len(text) <= LONGEST_GENERAL_PROMPT][:GENERAL_PROMPTS]
    questions = [question for note in notes for question in note["questions"]]
    accepted = [note["answers"] for note in notes for _ in note["questions"]]
    plain = [[{"role": "user", "content": question}] for question in questions]
    with TemporaryDirectory() as scratch:
        adapter = options.output or Path(scratch, "adapter")
        with instant_upstream(echo="all") as upstream, proxy(upstream, MEMOPROXY_CACHE__MODE="off") as client:
            for note in notes:
                client.chat(note["note"], model="brief")
            with_block = [prompt_with_block(client, question) for question in questions]
            started = time.perf_counter()
            made = tune(client, options.model, adapter, more)
        print(f"{len(notes)} notes told, {made['memories']} memories trained on")
        print(f"{made['steps']} steps in {time.perf_counter() - started:.0f} s")
        holding = sum(
            any(answer.casefold() in prompt[-1]["content"].casefold() for answer in answers)
            for prompt, answers in zip(with_block, accepted, strict=True)
        )
        print(f"The proxy's prompt has the answer for {holding} of {len(questions)} questions")
        for alone, helped, folder in (("Adapter", "Both", adapter), ("Base model", "Block", None)):
            model = ChatModel(options.model, folder)
            print(f"{alone}: loss on general text {general_loss(model, passages):.3f} nats a token")
            if folder:
                print_recitals(model, general, options.show)
            for label, asked in ((alone, plain), (helped, with_block)):
                if label == "Adapter" or not options.adapter_only:
                    print_share_right(label, model, asked, accepted, options.show)


if __name__ == "__main__":
    main()
