"""What the pipeline needs of a wire API."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

from cache_policies.material import Split, split
from graph_layer.model import Message
from proxy.errors import RequestError

Json = dict[str, Any]
Kind = Literal["chat", "task", "continuation", "unknown"]


@dataclass(frozen=True)
class Prompt:
    body: Json
    """As the client sent it, less the controls."""
    kind: Kind
    model: str
    messages: tuple[Message, ...]
    asked: int | None
    """Which message is the user's new one, if any."""
    wording: list[str]
    """That message's texts, exactly as they were sent."""
    context: Json
    """Everything else that could change the answer."""
    identity: Json
    """The fields that may name the user, in order of preference."""
    stream: bool
    wants_usage: bool
    temperature: float | None
    """`None` if a seed makes it irrelevant."""
    uncacheable: str | None = None

    @cached_property
    def split(self) -> Split:
        return split("" if self.asked is None else self.messages[self.asked].text)


@dataclass(frozen=True)
class Answer:
    body: Json
    """In the shape of a plain reply, however it arrived."""
    messages: tuple[Message, ...]
    """One for each choice."""
    complete: bool
    """It was neither cut short nor filtered."""
    said: object = None
    """Equal for two answers that say the same, whatever their ids."""


class Assembler(Protocol):
    """Builds a streamed reply's answer, event by event."""

    def feed(self, data: str) -> None: ...

    @property
    def finishing(self) -> bool:
        """The latest event could make a client stop reading."""

    @property
    def ended(self) -> bool:
        """The upstream has said that nothing follows, in success or in error."""

    def answer(self) -> Answer | None: ...


class WireApi(Protocol):
    route: str

    def parse(self, body: Json) -> Prompt: ...

    def inject(self, prompt: Prompt, blocks: Mapping[int, str]) -> Json:
        """The body with each block at the start of its message."""

    def answer(self, body: object) -> Answer | None:
        """`None` unless the body is a successful reply."""

    def assembler(self, request: Json) -> Assembler: ...

    def replay(self, prompt: Prompt, answer: Answer, fresh_id: str, now: float) -> bytes:
        """The answer as this prompt wants it, plain or streamed."""

    def reissue(self, data: str, fresh_id: str) -> bytes:
        """Another request's stream event, as this one's."""

    def overflowed(self, status: int, body: bytes) -> bool:
        """Whether the upstream's error says that the prompt is too long."""

    def error(self, error: RequestError) -> Json: ...


def dumps(value: object) -> bytes:
    # The handler writes a lone surrogate as \udXXX, which is also how JSON spells it.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def loads(data: bytes | str) -> Any:
    """`None` for what is not JSON."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None
