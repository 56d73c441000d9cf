"""Describes a finished exchange, and reads from it the texts that are to be stored."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, takewhile

from cache_policies.ports import Vector
from cache_policies.recent import recent
from graph_layer.editing.gist import Reply, wide_gist
from graph_layer.index.word_index import terms
from graph_layer.model import ENCLOSURE, SPEAKERS, Block, Claim, Dialogue, Message
from graph_layer.recall.block_keys import block_keys_by_position
from graph_layer.recall.reader import MemoryState, Recall
from graph_layer.recording.texts import own_words, remembered_reply

# This many of a history's latest messages always count as possible sources of the answer.
LATEST_MESSAGES = 20
# Unanswered messages are stored in one transaction, for which other writers may wait.
MOST_UNANSWERED = 200


@dataclass(frozen=True)
class Exchange:
    """An exchange is a request, what the memory added to its prompt, and the model's answer."""

    dialogue: Dialogue
    memory_state: MemoryState
    recall: Recall
    vector: Vector | None
    """The vector of the user's new message, if one was made."""
    answers: tuple[Message, ...]
    """There is one for each choice. The first is stored, but the client may continue from any."""
    complete: bool
    """False if the answer was cut short."""
    regenerated: bool
    """True if the client asked for a fresh answer in place of the earlier ones."""
    remember: bool
    """False where memory is only read."""
    handle: str | None = None
    """The id by which a later request may continue from this answer, if the provider holds the history."""

    @cached_property
    def transcript(self) -> "Transcript":
        return Transcript(self)


class Transcript:
    """Holds an exchange's texts as they are stored, and judges which other texts its answer repeats."""

    def __init__(self, exchange: Exchange) -> None:
        dialogue, answer = exchange.dialogue, exchange.answers[0]
        spoken = [(message.role, own_words(message)) for message in dialogue.messages if message.role in SPEAKERS]

        self.conversation = conversation_of(dialogue, answer, exchange.memory_state.held)
        self.question = next((text for role, text in reversed(spoken) if role == "user"), "")
        self.reply = remembered_reply(answer, dialogue.messages)

        # A tool call's arguments can repeat a memory just as the reply's text can.
        self._output = Reply(" ".join([self.reply, *(arguments for _, arguments in answer.arguments)]))
        self._output_terms = set(terms(self._output.text))

        latest = {text for _, text in spoken[-LATEST_MESSAGES:]}
        older = {text for _, text in spoken[:-LATEST_MESSAGES] if self._shares_a_term(text)}
        self.history = {self.question, *latest, *older}
        """The request's texts that the answer may have drawn on. An old one counts only if they share a term."""

    def repeats(self, text: str, role: str = "user", claim: Claim | None = None) -> bool:
        """Say whether the answer repeats a text. If that is a fact's text, `claim` is the fact's claim."""
        value = claim.object if claim else ""
        return self._shares_a_term(text) and wide_gist(text, role, value).repeated_in(self._output)

    def rests_on_any(self, texts: Collection[str]) -> bool:
        """Say whether one of these texts is the question, or is repeated by the answer."""
        return any(text == self.question or self.repeats(text) for text in texts)

    def _shares_a_term(self, text: str) -> bool:
        return not self._output_terms.isdisjoint(_terms(text))


def conversation_of(dialogue: Dialogue, answer: Message, held: Block | None = None) -> str:
    """Return the conversation's id, which is the client's name for it or else a hash of its first exchange.

    A request that continues a history which the provider holds stays in the conversation of that `held` history.
    """
    if held and held.conversation and not dialogue.conversation:
        return held.conversation
    return dialogue.conversation or next(iter(block_keys_by_position(dialogue, [answer]).values()), dialogue.owner.id)


def unanswered_positions(dialogue: Dialogue) -> list[int]:
    """Return the positions of the last run of user messages, if at most the start of a reply follows it."""
    roles = [message.role for message in dialogue.messages]
    aside = ("system", "developer", ENCLOSURE)
    turns = (position for position in reversed(range(len(roles))) if roles[position] not in aside)
    latest = [position for position in islice(turns, 1) if roles[position] != "assistant"]
    run = takewhile(lambda position: roles[position] == "user", chain(latest, turns))
    return list(islice(run, MOST_UNANSWERED))[::-1]


@recent
def _terms(text: str) -> frozenset[str]:
    return frozenset(terms(text))
