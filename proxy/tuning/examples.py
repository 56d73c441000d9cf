"""Defines the conversations that a model is trained on."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Turn:
    """Holds one message of an example."""

    role: str
    content: str
    is_learned: bool = False
    """The model is trained to say this message. It only reads the others."""


@dataclass(frozen=True)
class Example:
    """Holds one conversation to train on."""

    turns: tuple[Turn, ...]
    origin: str
    """This names the example in an error, as in "chats.jsonl, line 3"."""


def as_messages(turns: Iterable[Turn]) -> list[dict[str, str]]:
    return [{"role": turn.role, "content": turn.content} for turn in turns]
