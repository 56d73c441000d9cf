"""The values that the memory is made of."""

import json
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal, get_args

from cache_policies.eviction import Usage
from cache_policies.keys import digest
from graph_layer.passages import passage_id, spans

MemoryKind = Literal["message", "fact", "summary", "document"]
EdgeKind = Literal["follows", "answers", "in", "mentions"]
KINDS: tuple[MemoryKind, ...] = get_args(MemoryKind)
ENTITY = "entity:"


@dataclass(frozen=True)
class Owner:
    tenant: str
    name: str
    kind: Literal["user", "space"] = "user"

    @cached_property
    def id(self) -> str:
        """Also the shelf of the owner's vectors."""
        return digest([self.tenant, self.kind, self.name])


@dataclass(frozen=True)
class Message:
    role: str
    text: str
    name: str | None = None
    created_at: float | None = None
    calls: tuple[str, ...] = ()
    """The ids of its tool calls."""


def spoken(name: str | None, text: str) -> str:
    """What is embedded and indexed: questions name the speaker, who only says "I"."""
    return f"{name}: {text}" if name else text


def passage_texts(name: str | None, text: str) -> list[str]:
    """What each of a memory's vectors is made from."""
    return [spoken(name, text[start:end]) for start, end in spans(text)]


def passage_ids(memory_id: str, text: str) -> list[str]:
    """What each of a memory's vectors is stored under."""
    return [passage_id(memory_id, number) for number in range(len(spans(text)))]


@dataclass(frozen=True)
class Dialogue:
    """A request, as the memory sees it."""

    owner: Owner
    conversation: str | None
    messages: tuple[Message, ...]
    asked: int | None
    """Which message is the user's new one. `None` in a continuation, such as a tool loop."""
    spaces: tuple[Owner, ...] = ()
    """Read too, and never written."""

    @property
    def owners(self) -> tuple[Owner, ...]:
        return (self.owner, *self.spaces)


class Telling(IntEnum):
    """How much a message tells."""

    NOTHING = 0
    SOMETHING = 1
    PERSONAL = 2
    """The speaker tells of themselves."""
    STANDING = 3
    """It bears on every answer, and so belongs to the portrait."""


@dataclass(frozen=True, slots=True)
class Memory:
    id: str
    kind: MemoryKind
    role: str
    name: str | None
    text: str
    conversation: str
    created_at: float
    telling: Telling
    stated: int
    """The version at which it was last told, or 0 if it tells nothing."""
    current: bool = True
    order: int = 0
    """Rises with each memory stored. The store assigns it."""


@dataclass(frozen=True, slots=True)
class Edge:
    """From a memory to an earlier one, to `conversation:<id>` or to `entity:<name>`."""

    kind: EdgeKind
    target: str


@dataclass(frozen=True)
class Node:
    memory: Memory
    edges: tuple[Edge, ...]
    usage: Usage


@dataclass(frozen=True)
class Block:
    text: str
    memories: tuple[str, ...]


@dataclass(frozen=True)
class Basis:
    versions: dict[str, int] = field(default_factory=dict)
    """By owner id. Empty if the answer was made without reading any memory."""
    memories: tuple[str, ...] = ()
    question: tuple[str, ...] = ()
    """The memories that hold the exchange's own question, in each wording."""
    reply: str | None = None
    strict: bool = False
    """Any later statement retires the answer, whatever it is about."""

    @property
    def own(self) -> tuple[str, ...]:
        return (*self.question, self.reply) if self.reply else self.question

    def dump(self) -> str:
        return json.dumps([self.versions, self.memories, self.question, self.reply, self.strict])

    @classmethod
    def load(cls, text: str | None) -> "Basis":
        if text is None:
            return cls()
        versions, memories, question, *rest = json.loads(text)
        return cls(versions, tuple(memories), tuple(question), *rest)
