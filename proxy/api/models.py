"""The bodies of the memory routes."""

from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from cache_policies.language import storable
from graph_layer.model import Memory, MemoryKind
from graph_layer.retrieval.found import Found, Hop
from proxy.api.access import moment
from proxy.controls import Name, Spaces, Strategy


def _with_zone(time: datetime) -> datetime:
    if not 1 < time.year < 9999:
        raise ValueError("is out of range")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _text(content: object) -> object:
    """A chat's content may be a list of parts, or null."""
    if isinstance(content, list):
        parts = (part.get("text") for part in content if isinstance(part, dict))
        content = "\n".join(part for part in parts if isinstance(part, str))
    return storable(content or "") if isinstance(content, str | None) else content


Time = Annotated[datetime, AfterValidator(_with_zone)]
Text = Annotated[str, BeforeValidator(_text)]


class Owned(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    user_id: Name | None = None
    space: Name | None = None


class NewMessage(BaseModel):
    role: Annotated[str, Field(pattern="^(user|assistant|system|developer|tool|function)$")]
    content: Text
    name: Name | None = None
    created_at: Time | None = None


class NewMessages(Owned):
    conversation_id: Name | None = None
    messages: list[NewMessage]


class Added(BaseModel):
    id: str | None
    """`None` for what is never remembered: system prompts, tool results and empty texts."""


class Search(Owned):
    query: Annotated[Text, Field(min_length=1)]
    top_k: int | None = Field(default=None, ge=1, le=100_000)
    max_tokens: int | None = Field(default=None, ge=0)
    kinds: list[MemoryKind] | None = None
    as_of: Time | None = None
    strategy: Strategy = "auto"
    spaces: Spaces = ()
    explain: bool = False


class MemoryView(BaseModel):
    id: str
    memory: str
    kind: MemoryKind
    role: str
    name: str | None
    conversation_id: str
    current: bool
    created_at: datetime
    sources: list[str]
    score: float | None = None

    @classmethod
    def of(cls, memory: Memory) -> Self:
        return cls(
            id=memory.id,
            memory=memory.text,
            kind=memory.kind,
            role=memory.role,
            name=memory.name,
            conversation_id=memory.conversation,
            current=memory.current,
            created_at=moment(memory.created_at),
            sources=[memory.conversation if memory.kind == "document" else memory.id],
        )


class Date(BaseModel):
    text: str
    date: str


class Explanation(BaseModel):
    scores: dict[str, float]
    path: list[Hop]


class Result(MemoryView):
    dates: list[Date] = []
    """Those in the text, as they were meant when it was said."""
    passage: str | None = None
    """The part of a long memory that matches best."""
    explain: Explanation | None = None

    @classmethod
    def found(cls, found: Found, text: str) -> Self:
        whole = found.memory.text
        more = {
            "memory": text,
            "score": found.score,
            "dates": [Date(text=whole[slice(*each.span)], date=each.label) for each in found.periods],
            "passage": None if found.best_passage == whole else found.best_passage,
            "explain": Explanation(scores=found.scores, path=list(found.path)) if found.scores else None,
        }
        return cls.of(found.memory).model_copy(update=more)
