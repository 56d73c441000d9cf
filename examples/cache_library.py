"""A small semantic cache of your own, with memoproxy's guards and one of its eviction policies."""

import time

from cache_policies import Decider, Embedder, EvictionPolicy, ForgettingCurve, Usage, Vector
from proxy.library import default_embedder

CAPACITY = 2
QUESTIONS = [
    "How do I convert 5 miles to kilometres?",
    "How can I convert five miles to kilometres?",
    "How do I convert 5 kilometres to miles?",
    "What is the capital of Australia?",
    "How do I convert 5 miles to kilometres, please?",
]


class Cache:
    def __init__(self, embedder: Embedder, policy: EvictionPolicy, capacity: int) -> None:
        self.embedder, self.policy, self.capacity = embedder, policy, capacity
        self.decider = Decider(embedder)
        self.entries: dict[str, tuple[Vector, str]] = {}
        self.usage: dict[str, Usage] = {}

    def get(self, question: str) -> str | None:
        vector = self.embedder.embed(question)
        for stored, (stored_vector, answer) in self.entries.items():
            if vector @ stored_vector < self.decider.threshold:
                continue
            if difference := self.decider.difference((question, vector), (stored, stored_vector)):
                print(f"  refused ({difference.reason}): {stored}")
                continue
            self.usage[stored] = self.usage[stored].used(time.time())
            self.policy.touch(stored, self.usage[stored])
            return answer
        return None

    def add(self, question: str, answer: str) -> None:
        if len(self.entries) >= self.capacity:
            victim = self.policy.victim()
            self.policy.remove(victim)
            del self.entries[victim], self.usage[victim]
            print(f"  evicted: {victim}")
        self.entries[question] = self.embedder.embed(question), answer
        self.usage[question] = Usage(created_at=time.time(), used_at=time.time())
        self.policy.admit(question, self.usage[question])


def main() -> None:
    cache = Cache(default_embedder(), ForgettingCurve(CAPACITY), CAPACITY)
    for number, question in enumerate(QUESTIONS, 1):
        print(question)
        if answer := cache.get(question):
            print(f"  hit: {answer}")
        else:
            # Here you would ask your model.
            cache.add(question, f"answer {number}")


if __name__ == "__main__":
    main()
