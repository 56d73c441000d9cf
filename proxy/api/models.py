"""Defines the request and reply bodies of the memory routes."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from cache_policies.text.language import storable
from graph_layer.editing.eraser import Effects, Fate
from graph_layer.model import Disclosure, Level, Memory, MemoryKind
from graph_layer.recording.metadata import stored_metadata
from graph_layer.recording.texts import remembered
from graph_layer.retrieval.found import Found, Hop
from proxy.api.access import Deleted, moment
from proxy.settings.controls import GraphBudget, Name, Spaces, Strategy


def _with_zone(time: datetime) -> datetime:
    if not 1 < time.year < 9999:
        raise ValueError("is out of range")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _text(content: object) -> object:
    """Return a message's content as text. In a chat it may also be a list of parts, or null."""
    if isinstance(content, list):
        parts = (part.get("text") for part in content if isinstance(part, dict))
        content = "\n".join(part for part in parts if isinstance(part, str))
    return storable(content or "") if isinstance(content, str | None) else content


def _not_blank(text: str) -> str:
    if not (kept := remembered(storable(text))):
        raise ValueError("is empty")
    return kept


def _within_limits(metadata: dict[str, Any]) -> dict[str, Any]:
    stored_metadata(metadata)
    return metadata


Time = Annotated[datetime, AfterValidator(_with_zone)]
Text = Annotated[str, BeforeValidator(_text)]
NewText = Annotated[str, AfterValidator(_not_blank)]


class Owned(BaseModel):
    """Names the user or the space that a request is about."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    user_id: Name | None = None
    space: Name | None = None


class Labelled(Owned):
    """Adds the project, the agent and the run that a request is about."""

    project: Name | None = None
    agent_id: Name | None = None
    run_id: Name | None = None


class Selected(Labelled):
    """Says which memories a search or a listing covers."""

    story: Name | None = None
    """The story whose memories are wanted in place of the user's own, or `*` for every story's."""
    filters: dict[str, Any] | None = None


class NewMessage(BaseModel):
    """Holds one message of a conversation that is to be remembered."""

    role: Annotated[str, Field(pattern="^(user|assistant|system|developer|tool|function)$")]
    content: Text
    name: Name | None = None
    created_at: Time | None = None


class NewMessages(Labelled):
    """Lists the messages to remember, in the order in which they were said."""

    conversation_id: Name | None = None
    messages: list[NewMessage]
    metadata: Annotated[dict[str, Any], AfterValidator(_within_limits)] | None = None


class Added(BaseModel):
    """Gives the id of one thing that was added."""

    id: str | None
    """It is `None` for what is never remembered: system prompts, tool results and empty texts."""


class Edit(BaseModel):
    """Says what to change in a memory. A field that is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    text: NewText | None = None
    pinned: bool | None = None
    portrait: bool | None = None
    dry_run: bool = False


class Search(Selected):
    """Says what to search for, in whose memories, and how much to return."""

    query: Annotated[Text, Field(min_length=1)]
    top_k: int | None = Field(default=None, ge=1, le=100_000)
    max_tokens: int | None = Field(default=None, ge=0)
    max_edges: GraphBudget | None = None
    max_steps: GraphBudget | None = None
    kinds: list[MemoryKind] | None = None
    as_of: Time | None = None
    strategy: Strategy = "auto"
    spaces: Spaces = ()
    explain: bool = False


class FactView(BaseModel):
    """Shows a fact as a subject, a relation and an object."""

    subject: str
    relation: str
    object: str
    ended: bool
    """Whether the fact says that this is no longer so."""
    place: str | None
    portrait: bool
    disputed: bool


class SummaryView(BaseModel):
    """Shows what a summary covers."""

    level: Level
    period: str | None
    parts: list[str]
    """The lower summaries that it draws on."""


class MemoryView(BaseModel):
    """Shows one memory. `memory` is its text."""

    id: str
    memory: str
    kind: MemoryKind
    role: str
    name: str | None
    conversation_id: str
    project: str | None
    agent_id: str | None
    story: str | None
    run_id: str | None
    metadata: dict[str, Any] | None
    current: bool
    corrected: bool
    """Whether an edit of another memory has outdated it. It is then not `current` either."""
    corrected_by: list[str]
    created_at: datetime
    sources: list[str]
    valid_from: datetime
    valid_until: datetime | None
    pinned: bool
    answering: str | None
    """For a short answer, this is the question that it answers."""
    fact: FactView | None
    summary: SummaryView | None
    score: float | None = None
    retention: float | None = None

    @classmethod
    def of(cls, memory: Memory, /, **more: Any) -> Self:
        own = [memory.conversation] if memory.kind == "document" else [memory.id] if memory.kind == "message" else []
        view = cls(
            id=memory.id,
            memory=memory.text,
            kind=memory.kind,
            role=memory.role,
            name=memory.name,
            conversation_id=memory.conversation,
            project=memory.tags.project,
            agent_id=memory.tags.agent_id,
            story=memory.tags.story,
            run_id=memory.tags.run_id,
            metadata=memory.tags.metadata,
            current=memory.holds,
            corrected=bool(memory.corrections),
            corrected_by=list(dict.fromkeys(mark.by for mark in memory.corrections)),
            created_at=moment(memory.created_at),
            sources=[*own, *memory.sources],
            valid_from=moment(memory.first_said),
            valid_until=None if memory.until is None else moment(memory.until),
            pinned=memory.pinned,
            answering=memory.answering or None,
            fact=_fact(memory) if memory.claim else None,
            summary=_summary(memory) if memory.outline else None,
        )
        return view.model_copy(update=more)

    @classmethod
    def at(cls, memory: Memory, as_of: float | None) -> Self:
        """Show a memory as current if it was so at that time."""
        return cls.of(memory, current=memory.said_by(as_of) and memory.current_at(as_of))


def _fact(memory: Memory) -> FactView:
    claim, speaker = memory.fact, memory.name or "user"
    return FactView(
        subject=f"{speaker}'s {claim.subject}" if claim.subject else speaker,
        relation=claim.relation,
        object=claim.object,
        ended=claim.ended,
        place=claim.place or None,
        portrait=memory.telling is Disclosure.STANDING,
        disputed=memory.disputed,
    )


def _summary(memory: Memory) -> SummaryView:
    outline = memory.summary
    period = outline.key if outline.level in ("day", "month") else None
    return SummaryView(level=outline.level, period=period, parts=list(outline.parts))


class Affected(BaseModel):
    """Shows a memory that a change has touched."""

    id: str
    kind: MemoryKind
    role: str
    memory: str
    """Its text after the change, or its last text if it is deleted."""
    pinned: bool


class EffectsView(BaseModel):
    """Lists what a change does to the memories other than those that it names."""

    deleted: list[Affected]
    corrected: list[Affected]
    """These are kept, but are no longer put in a prompt."""
    changed: list[Affected]
    """These have another text."""
    superseded: list[Affected]
    restored: list[Affected]
    """These are current again."""
    added: list[Affected]
    cached_answers: int
    """The number of cached answers that are removed."""

    @classmethod
    def of(cls, effects: Effects, named: Collection[str] = ()) -> Self:
        fates = {
            fate: [
                Affected(id=memory.id, kind=memory.kind, role=memory.role, memory=memory.text, pinned=memory.pinned)
                for memory in effects.having(fate)
                if memory.id not in named
            ]
            for fate in get_args(Fate)
        }
        return cls(**fates, cached_answers=effects.cached_answers)


class EditedMemory(MemoryView):
    """Shows a memory after an edit, with what the edit did to others."""

    effects: EffectsView | None = None


class DeletedMemories(Deleted):
    """Counts the deleted memories, and lists what the deletion did to others."""

    effects: EffectsView

    @classmethod
    def of(cls, effects: Effects, named: Collection[str] = ()) -> Self:
        return cls(deleted=len(effects.having("deleted")), effects=EffectsView.of(effects, named))


class Date(BaseModel):
    """Pairs words in a memory, such as "yesterday", with the date that they meant."""

    text: str
    date: str


class Explanation(BaseModel):
    """Shows why a memory was found: its scores, and the path through the graph that led to it."""

    scores: dict[str, float]
    path: list[Hop]


class Result(MemoryView):
    """Shows a memory that a search has found."""

    dates: list[Date] = []
    """The dates in the text, as they were meant when it was said."""
    passage: str | None = None
    """The part of a long memory that matches best."""
    explain: Explanation | None = None

    @classmethod
    def found(cls, found: Found, text: str, as_of: float | None) -> Self:
        whole = found.memory.text
        more = {
            "memory": text,
            "current": found.memory.current_at(as_of),
            "score": found.score,
            "dates": [Date(text=whole[slice(*period.span)], date=period.label) for period in found.periods],
            "passage": None if found.best_passage == whole else found.best_passage,
            "explain": Explanation(scores=found.scores, path=list(found.path)) if found.scores else None,
        }
        return cls.of(found.memory, **more)
