"""Defines the values that the memory is made of.

The fields of `Memory` and of what it contains are stored by name.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import product, takewhile
from typing import Any, Literal, get_args

from cache_policies.eviction import Usage
from cache_policies.keys import digest
from cache_policies.ports import Vector
from graph_layer.passages import embedded_texts

MemoryKind = Literal["message", "fact", "summary", "document"]
EdgeKind = Literal["follows", "answers", "in", "mentions", "at", "inferred", "shortcut", "used"]
Level = Literal["topic", "day", "month", "overall"]
Cue = Literal["", "replaces", "adds"]
KINDS: tuple[MemoryKind, ...] = get_args(MemoryKind)
# The name of a project, an agent, a story or a run has at most this many characters.
LONGEST_LABEL = 512
ENTITY, TOPIC, CONVERSATION = "entity:", "topic:", "conversation:"
SPEAKERS = ("user", "assistant")
# This is the role of a message that an app has added to the user's, such as a file or a skill.
ENCLOSURE = "enclosure"
DERIVED = ("fact", "summary")
# This takes a deleted memory's place among the ids noted for a history that the provider holds.
DELETED = "deleted"
# This takes the place of a deleted fact's value in the message that gave it.
STRUCK_OUT = "[deleted]"
# These relations hold what a model makes of the user, and not what the user said.
IMPRESSIONS = ("personality", "mood")
CONSTRAINTS = ("allergy", "condition", "diet", "avoids")
# These are the relations of the portrait, in the order in which they get room.
PORTRAIT = (*CONSTRAINTS, "name", "note", "instruction", "prefers", *IMPRESSIONS)


@dataclass(frozen=True, slots=True)
class Tags:
    """Holds what a memory is labelled with. A fact has the tags of the message that first gave it."""

    project: str | None = None
    agent_id: str | None = None
    story: str | None = None
    run_id: str | None = None
    metadata_json: str = ""
    """It is text so that a memory can be hashed."""

    @property
    def metadata(self) -> dict[str, Any] | None:
        return json.loads(self.metadata_json) if self.metadata_json else None

    @property
    def distinguishing(self) -> tuple[str | None, ...]:
        """Return what makes two memories of the same words in one compartment, which is usually nothing."""
        return (self.run_id, self.metadata_json) if self.run_id or self.metadata_json else ()


@dataclass(frozen=True)
class Compartment:
    """Names the part of a user's or a space's memory that belongs to a project, an agent or a story."""

    project: str | None = None
    agent: str | None = None
    story: str | None = None

    def __post_init__(self) -> None:
        """Spell a project that is a path in one way, since agents differ in their slashes and in a drive's case."""
        path = self.project or ""
        if path[1:3] in (":\\", ":/") or path.startswith("\\\\"):
            path = (path[0].upper() + path[1:]).replace("\\", "/")
        elif not path.startswith(("/", "~")):
            return
        object.__setattr__(self, "project", path.rstrip("/") or "/")

    def __bool__(self) -> bool:
        return bool(self.project or self.agent or self.story)

    def stamp(self, tags: Tags) -> Tags:
        """Return the tags as a memory in this compartment has them."""
        return replace(tags, project=self.project, agent_id=self.agent or tags.agent_id, story=self.story)


UNTAGGED, GENERAL = Tags(), Compartment()


@dataclass(frozen=True)
class Owner:
    """Names whose memory it is within a tenant, which is either a user's or a shared space's.

    Each of their compartments is an owner of its own. So no fact, summary or link can join two of them.
    """

    tenant: str
    name: str
    kind: Literal["user", "space"] = "user"
    compartment: Compartment = GENERAL

    @cached_property
    def id(self) -> str:
        """Return the hash that names this owner in the store, and its partition of the vector index."""
        part = self.compartment
        return digest([self.tenant, self.kind, self.name, *((part.project, part.agent, part.story) if part else ())])

    @property
    def general(self) -> "Owner":
        """Return the same user's or space's compartment that has no project, agent or story."""
        return self.within(GENERAL)

    @property
    def visible(self) -> tuple["Owner", ...]:
        """Return this compartment, and then those that lack its project, its agent or both. None leaves its story."""
        part = self.compartment
        labels = dict.fromkeys(product((part.project, None), (part.agent, None)))
        return tuple(self.within(Compartment(project, agent, part.story)) for project, agent in labels)

    def within(self, compartment: Compartment) -> "Owner":
        return self if compartment == self.compartment else replace(self, compartment=compartment)


@dataclass(slots=True, unsafe_hash=True)
class Message:
    """Holds one message of a conversation, in the same form for every wire API.

    Never change one. The class is not frozen only because a history has hundreds, and that would triple their cost.
    """

    role: str
    text: str
    name: str | None = None
    created_at: float | None = None
    calls: tuple[str, ...] = ()
    """The ids of its tool calls."""
    arguments: tuple[tuple[str, str], ...] = ()
    """For each of those calls, the tool's name and its arguments, as JSON if it takes that."""
    attachments: tuple[tuple[str, str], ...] = ()
    """The kind and the name, if any, of each image, sound or file."""
    tags: Tags = UNTAGGED


def after_question(question: str, answer: str) -> str:
    """Join a short answer to the question that it answers, as the text that its vector is made from."""
    return f"{question}\n{answer}"


def made_from(memory: "Memory", vectors: Mapping[str, Vector]) -> list[Vector]:
    """Pick a memory's vectors out of those given by text, from its first passage for as far as they are known."""
    texts = embedded_texts(memory.role, memory.name, memory.text)
    return [vectors[text] for text in takewhile(vectors.__contains__, texts)]


@dataclass(frozen=True)
class Dialogue:
    """Describes a request as the memory sees it."""

    owner: Owner
    conversation: str | None
    messages: tuple[Message, ...]
    question_position: int | None
    """The position of the user's new message. It is `None` in a continuation, such as a tool loop."""
    spaces: tuple[Owner, ...] = ()
    """These spaces are read too, but never written."""
    follows: str | None = None
    """The id of a history that the provider holds, and that `messages` go on from."""
    shadow: bool = False
    """Its blocks are not really sent, so they are kept apart from those that are."""
    story: str | None = None
    """This names a role play. `owner` is then that story's compartment."""

    def __post_init__(self) -> None:
        if self.story:
            object.__setattr__(self, "owner", self.owner.within(replace(self.owner.compartment, story=self.story)))

    @cached_property
    def compartments(self) -> tuple[Owner, ...]:
        """Return the user's compartments that are read. Only the first, which is `owner`, is written."""
        return self.owner.visible

    @property
    def owners(self) -> tuple[Owner, ...]:
        return (*self.compartments, *self.spaces)

    @property
    def speaker(self) -> str | None:
        """Return the name on the user's latest message, which in a group chat says who asks."""
        return next((message.name for message in reversed(self.messages) if message.role == "user"), None)


class Disclosure(IntEnum):
    """Grades how much a message tells, as opposed to only asking."""

    NOTHING = 0
    SOMETHING = 1
    NOTE = 2
    """The speaker tells something about their own life, work or people."""
    STANDING = 3
    """It is a note that matters much and long: a fact of the portrait, or a message that gave one."""


@dataclass(frozen=True, slots=True)
class Claim:
    """Holds one thing that a message asserts, as a subject, a relation and an object."""

    subject: str
    """It is empty for the speaker, or else a word such as "sister"."""
    relation: str
    object: str
    """It is in the message's own words, and is empty only if the claim has ended."""
    ended: bool = False
    cue: Cue = ""
    """Whether the wording says that it takes an earlier value's place, or joins it."""
    place: str = ""
    """Only an event has a place."""

    @property
    def standing(self) -> bool:
        """Say whether this claim belongs in the portrait."""
        return self.relation in PORTRAIT and not self.subject


@dataclass(frozen=True, slots=True)
class Quote:
    """Holds a sentence that a summary quotes, with the id of the message that it came from."""

    source: str
    said_at: float
    order: int
    text: str
    worth: float


@dataclass(frozen=True, slots=True)
class Outline:
    """Holds the quotations and the prose from which a summary's text is written."""

    level: Level
    key: str
    """Its topic, day or month."""
    quotes: tuple[Quote, ...] = ()
    parts: tuple[str, ...] = ()
    """The lower summaries that it draws on."""
    prose: str = ""
    """A model or the user wrote this. It stands for the quotations up to the order `covers`."""
    covers: int = 0
    by_user: bool = False


@dataclass(frozen=True, slots=True)
class Correction:
    """Marks a memory that an edit of another memory has outdated."""

    by: str
    """The id of the memory that was edited. The mark stays if that is deleted."""
    meaning: str
    """A keyed hash of what that memory said before, so that an edit back to it can lift the mark."""
    phrases: tuple[str, ...] = ()
    """The outdated values that the marked memory contains. If there are none, all of it is outdated."""


@dataclass(frozen=True, slots=True)
class Memory:
    """Holds one thing that can be recalled: a message, a fact, a summary or a passage of a document."""

    id: str
    kind: MemoryKind
    role: str
    name: str | None
    text: str
    conversation: str
    created_at: float
    telling: Disclosure
    """How much it tells."""
    stated: int
    """The version at which it was last told, or 0 if it tells nothing."""
    current: bool = True
    """False for a fact that has ended or been superseded, the message that gave it, and a stale reply."""
    order: int = 0
    """The store assigns this number, which rises with each memory stored."""
    sources: tuple[str, ...] = ()
    """The messages that gave a fact or a summary, or that a message repeats. Some may have been evicted."""
    first_at: float | None = None
    """When it was first said, if it was said again. Saying it again moves `created_at`."""
    until: float | None = None
    """When it was superseded."""
    replaced_by: str | None = None
    """The fact that superseded it, or that superseded one of its facts."""
    lapsed: tuple[str, ...] = ()
    """The values in a message that no longer hold."""
    disputed: bool = False
    """A later fact may contradict this one."""
    pinned: bool = False
    weight: float = 1.0
    """Its score is multiplied by this, which ratings raise and lower."""
    claim: Claim | None = None
    outline: Outline | None = None
    corrections: tuple[Correction, ...] = ()
    """These are apart from `current`, which is worked out from the timelines again and again."""
    matched: tuple[str, ...] | None = None
    """For a reply, the memories that were recalled for its question. `None` if that was not recorded."""
    amends: bool = False
    """It corrects something that was said just before it, so each is quoted with the other."""
    answering: str = ""
    """For a short answer such as "mustard", this is the model's question, without which it says nothing."""
    tags: Tags = UNTAGGED
    history: str | None = None
    """For a user's message, a hash of the turns that it first followed. An edit of it comes after the same turns."""

    @property
    def fact(self) -> Claim:
        assert self.claim
        return self.claim

    @property
    def summary(self) -> Outline:
        assert self.outline
        return self.outline

    @property
    def first_said(self) -> float:
        return self.created_at if self.first_at is None else self.first_at

    @property
    def when(self) -> tuple[float, int, int]:
        """Return a key that sorts memories in the order in which they were said."""
        return self.created_at, self.stated, self.order

    @property
    def is_from_user(self) -> bool:
        return self.kind == "message" and self.role == "user"

    @property
    def is_statement(self) -> bool:
        return self.is_from_user and self.stated > 0

    @property
    def is_note(self) -> bool:
        """Say whether it tells of the user's life. A model's impression does not count, since nobody stated it."""
        return self.role == "user" and self.telling >= Disclosure.NOTE and self.stated > 0

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant"

    @property
    def holds(self) -> bool:
        """Say whether it is neither superseded nor corrected."""
        return self.current and not self.corrections

    def speaks_for(self, fact: "Memory") -> bool:
        """Say whether quoting this source tells all of the fact. An edit or a model may have made the fact say more."""
        return not self.corrections and fact.stated <= self.stated

    def said_by(self, moment: float | None) -> bool:
        """Say whether it had been said at a moment. `None` is now."""
        return moment is None or self.first_said <= moment

    def current_at(self, moment: float | None) -> bool:
        """Say whether it had not yet been superseded at a moment, or for `None` whether it holds now."""
        if self.corrections:
            return False
        if moment is None or self.until is None:
            return self.current
        return moment < self.until and not (self.claim and self.claim.ended)

    def blank(self, memory_id: str, kind: MemoryKind, text: str) -> "Memory":
        """Make another memory with the same speaker, conversation, moment and tags."""
        said = (self.conversation, self.created_at, self.telling, self.stated)
        return Memory(memory_id, kind, self.role, self.name, text, *said, tags=self.tags)


@dataclass(frozen=True, slots=True)
class Edge:
    """Leads from a memory to another memory, or to a hub: `conversation:<id>`, `topic:<id>` or `entity:<name>`."""

    kind: EdgeKind
    target: str
    weight: float = 1.0
    used_at: float = 0
    fades_at: float | None = None
    """When it is to be pruned, unless it is used again."""


@dataclass(frozen=True)
class Node:
    """Holds a memory as the graph has it, with its outgoing edges and its record of use."""

    memory: Memory
    edges: tuple[Edge, ...]
    usage: Usage


@dataclass(frozen=True)
class Block:
    """Holds the text that carries recalled memories into a prompt, and the ids of those memories."""

    text: str
    memories: tuple[str, ...]
    """The best matches come first, then the portrait, and then the notes that fill the budget."""
    conversation: str | None = None
    """This is set only if the block stands for a whole history that the provider holds."""
