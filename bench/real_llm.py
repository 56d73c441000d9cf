"""With a real LLM behind the proxy: questions about a remembered conversation, then short prompts sent twice."""

import argparse
import random
from collections import Counter
from pathlib import Path
from statistics import median

from bench.harness import proxy, rows
from bench.recall_sets import prompts

PROMPTS, LONGEST_PROMPT = 50, 120


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds locomo/ and prompts/")
    parser.add_argument("--upstream", required=True, help="an OpenAI-compatible server on loopback")
    options = parser.parse_args()
    chance = random.Random(0)
    conversation = rows(options.data / "locomo", "conversations")[0]
    short = [text for text in prompts(options.data) if len(text) <= LONGEST_PROMPT]
    # A small model on a CPU writes slowly, so each answer ends with its first line.
    ask = {"user": conversation["id"], "temperature": 0, "max_tokens": 150, "stop": ["\n"]}

    with proxy(options.upstream) as client:
        print(f"Loaded {len(client.load(conversation))} turns.")
        for each in chance.sample([each for each in conversation["questions"] if each["answer"]], 6):
            reply = client.chat(each["question"], **ask)
            print(f"\nQ: {each['question']}\n   expected: {each['answer']}")
            print(f"   from {reply.headers['X-Memo-Memories']} memories: {reply.text[:200]!r}", flush=True)
        chosen = chance.sample(short, PROMPTS)
        first, second = ([client.chat(text, **ask) for text in chosen] for _ in range(2))

    hits, misses = [each for each in second if each.hit], [each for each in first if not each.hit]
    cut = sum(each.body["choices"][0]["finish_reason"] != "stop" for each in first)
    reasons = Counter(each.headers["Cache-Status"].rpartition("detail=")[2] for each in second)
    print(f"\nSecond pass: {len(hits)} of {PROMPTS} hit, {dict(reasons)}. First answers that were cut off: {cut}.")
    hit, miss = (median(each.seconds for each in replies) * 1000 for replies in (hits, misses))
    print(f"Median hit {hit:.1f} ms, median miss {miss:.0f} ms: {miss / hit:.0f} times faster.")


if __name__ == "__main__":
    main()
