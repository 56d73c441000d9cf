"""The graph memory in your own program, with no proxy and no LLM: a user tells a few things, and one changes."""

from datetime import UTC, datetime
from tempfile import TemporaryDirectory

from graph_layer import Message
from proxy.library import open_memory

MARCH, JUNE = (datetime(2025, month, 1, tzinfo=UTC).timestamp() for month in (3, 6))
SAID = [
    Message("user", "I live in Tartu.", created_at=MARCH),
    Message("user", "My cat is called Miso.", created_at=MARCH),
    Message("user", "I'm allergic to sesame.", created_at=MARCH),
]


def main() -> None:
    with TemporaryDirectory() as folder, open_memory(folder) as memory:
        memory.remember("lin", SAID)
        (best,) = memory.search("lin", "What is my cat's name?", top_k=1)
        print(f"Best match: {best.memory.text}")

        memory.remember("lin", [Message("user", "I moved to Porto.", created_at=JUNE)])
        for fact in memory.facts("lin"):
            print(f"{'Holds' if fact.current else 'Superseded'}: {fact.text}")

        question = "Where do I live?"
        print(f"\nThe prompt for your model:\n{memory.recall('lin', question)}{question}")


if __name__ == "__main__":
    main()
