"""Stores what is handed over outside a chat, with its vectors, so that it is searchable at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from cache_policies.ports import Vector
from graph_layer.extraction.statements import telling
from graph_layer.model import Memory, Message, Owner, Telling, passage_texts
from graph_layer.store import MemoryStore
from graph_layer.word_index import terms
from graph_layer.writer import MemoryWriter

T = TypeVar("T")
EmbedAll = Callable[[Iterable[str]], list[Vector]]

# Each batch is a short transaction, so that live requests get their turn.
BATCH = 32


def batches(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


class Importer:
    def __init__(self, store: MemoryStore, writer: MemoryWriter, embed_all: EmbedAll) -> None:
        self._store = store
        self._writer = writer
        self._embed_all = embed_all

    def add_messages(self, owner: Owner, conversation: str, messages: Iterable[Message]) -> list[str]:
        """Their text is already `remembered`. One that is known keeps its id."""
        ids = []
        for batch in batches(messages):
            embedded = zip(batch, self._vectors(owner.id, batch), strict=True)
            with self._store.transaction(owner):
                self._store.undelete(owner.id, [message.text for message in batch])
                ids += [self._add_message(owner, conversation, *each) for each in embedded]
        return ids

    def _vectors(self, owner: str, messages: Sequence[Message]) -> list[list[Vector]]:
        """For each passage of each. Not within a transaction, which would keep every other writer waiting."""
        known = self._store.vectors(owner, {each.text for each in messages})
        texts = [passage_texts(each.name, each.text) for each in messages]
        new = {text for each in texts for text in each} - known.keys()
        known.update(zip(new, self._embed_all(new), strict=True))
        return [[known[text] for text in each] for each in texts]

    def _add_message(self, owner: Owner, conversation: str, message: Message, vectors: Sequence[Vector]) -> str:
        # In a transcript of named speakers, nothing says which of them is the user.
        own = message.role == "user" and message.name is None
        tells = min(telling(message.text), Telling.STANDING if own else Telling.PERSONAL)
        question = None
        if message.role == "assistant":
            tells, question = min(tells, Telling.SOMETHING), self._question_before(owner.id, conversation)
        repeats = question and not set(terms(question.text)).isdisjoint(terms(message.text))
        sources = [question.id] if question and repeats else []
        answers = question.id if question else None
        return self._writer.put(owner.id, message, conversation, tells, vectors, answers, sources)

    def _question_before(self, owner: str, conversation: str) -> Memory | None:
        latest = self._store.latest(owner, conversation)
        found = self._store.get(owner, [latest] if latest else []).values()
        return next((memory for memory in found if memory.role == "user"), None)
