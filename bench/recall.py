"""Each strategy's share of LoCoMo's evidence among its first ten results, through `/api/search`."""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean

from bench.harness import instant_upstream, proxy, rows
from graph_layer.retrieval import STRATEGIES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds locomo/")
    found = defaultdict(list)
    with instant_upstream() as upstream, proxy(upstream) as client:
        for conversation in rows(parser.parse_args().data / "locomo", "conversations"):
            ids = client.load(conversation)
            for question in conversation["questions"]:
                if question["evidence"] and question["category"] != "adversarial":
                    for strategy in STRATEGIES:
                        body = {"user_id": conversation["id"], "query": question["question"], "strategy": strategy}
                        results = {each["id"] for each in client.send("POST", "/api/search", body).body["results"]}
                        found[strategy].append(mean(ids[turn] in results for turn in question["evidence"]))
    for strategy, shares in found.items():
        print(f"{strategy:<8} R@10 {mean(shares):.3f} over {len(shares)} questions")


if __name__ == "__main__":
    main()
