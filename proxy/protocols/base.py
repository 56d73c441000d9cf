"""Defines `WireApi`, which is what the pipeline needs of a wire API, and the neutral values that it returns."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

from cache_policies.keys import dumps as dumps
from cache_policies.text.language import storable
from cache_policies.text.material import Split, split
from graph_layer.model import Message
from proxy.errors import RequestError

Json = dict[str, Any]
Kind = Literal["chat", "task", "continuation", "unknown"]

INSTRUCTING = ("system", "developer")
# Reading JSON of an unexpected shape raises one of these. An index of 1e999 overflows.
SHAPE_ERRORS = (TypeError, AttributeError, ValueError, LookupError, OverflowError, RecursionError)


class Tokens(NamedTuple):
    """Counts the tokens of a request and of its reply."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    """This many of the input's came from the provider's prompt cache. They have a price of their own."""
    cache_write: int = 0
    """This many of the input's went into that cache, and have another price again."""

    @property
    def total(self) -> int:
        return self.input + self.output


@dataclass(frozen=True)
class Prompt:
    """Describes a request in terms that are the same for every wire API."""

    body: Json
    """The body as the client sent it, less the proxy's controls."""
    kind: Kind
    """What the request is for, as `kinds.kind_of` decides, or "unknown" if its shape was not understood."""
    model: str
    messages: tuple[Message, ...]
    """The whole conversation in order, with any system prompt as a message."""
    question_position: int | None
    """The index of the user's new message, or `None` if the request does not end with one."""
    wording: list[str]
    """That message's texts, exactly as they were sent."""
    context: Json
    """Everything else that could change the answer, by name. A field that is left out here causes wrong hits."""
    identity: Json
    """The body's fields that may name the user, in order of preference."""
    stream: bool
    wants_usage: bool
    """Whether a stream is to include token counts. Two requests share a live stream only if they agree on this."""
    temperature: float | None
    """The sampling temperature, or `None` if there is none or a seed makes it irrelevant."""
    uncacheable: str | None = None
    """Why the cache must be bypassed, if it must."""
    schemas: Mapping[str, object] = field(default_factory=dict)
    """The JSON schemas that the answer must keep to: a tool's by its name, and the text's under the empty name."""
    verbatim: bool = False
    """Whether part of the answer is about the very words of the question, so that no rewording may reuse it."""
    follows: str | None = None
    """The id of an earlier answer, or of a conversation, whose history the provider holds and the request lacks."""
    searches: bool = False
    """Whether its tools or options let the provider search the web."""

    @cached_property
    def split(self) -> Split:
        """Return the user's new message, divided into the question and the material pasted with it."""
        return split("" if self.question_position is None else self.messages[self.question_position].text)

    @property
    def instructions(self) -> list[str]:
        """Return the texts of the system prompt."""
        return [message.text for message in self.messages if message.role in INSTRUCTING]

    @cached_property
    def characters(self) -> int:
        return sum(len(message.text) for message in self.messages)


@dataclass(frozen=True)
class Answer:
    """Describes a successful reply in terms that are the same for every wire API."""

    body: Json
    """The body in the shape of a plain reply, however it arrived. This is what the cache stores."""
    messages: tuple[Message, ...]
    """The assistant's message for each choice. There is at least one."""
    complete: bool
    """Whether it is fit to be replayed: it is not empty, and was not cut short, refused or filtered."""
    content: object = None
    """A value from `content_of`, which is equal for two answers that say the same, whatever their ids."""
    handle: str | None = None
    """The id by which a later request may follow it."""
    aliases: tuple[Message, ...] = ()
    """Other forms in which a client may resend it, under which its block is kept too."""
    prefaced: bool = False
    """Whether the text that the client gets begins with the model's reasoning."""
    personal: bool = False
    """Whether anyone who has it can read the request at the provider, so that it must not be shared among users."""
    live: bool = False
    """Whether it drew on a web search or fetch at the provider, as the reply or its request shows."""
    model: str = ""
    """The model that made it, if the reply says."""

    @property
    def text(self) -> str:
        """Return the answer for people to read: the text of each choice, and its tool calls."""
        parts = (
            part
            for message in self.messages
            for part in (message.text, *(f"{tool}({given})" for tool, given in message.arguments))
        )
        return storable("\n\n".join(filter(None, parts)))

    def tokens(self, sent: Sequence[Message] = ()) -> Tokens:
        """Return the upstream's token counts. If it gave none, as a stream may not, count four characters as one."""
        usage = object_of(self.body.get("usage"))
        details = object_of(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
        read, written = (_count(usage, f"cache_{use}_input_tokens") for use in ("read", "creation"))
        # Anthropic counts its prompt cache's tokens beside `input_tokens`, and OpenAI among them.
        given = _count(usage, "prompt_tokens") or _count(usage, "input_tokens") + (0 if details else read + written)
        read = min(read or _count(details, "cached_tokens"), given)
        return Tokens(
            given or _estimate(sent),
            _count(usage, "completion_tokens") or _count(usage, "output_tokens") or _estimate(self.messages),
            read,
            min(written or _count(details, "cache_write_tokens"), given - read),
        )


def _count(usage: Json, name: str) -> int:
    given = usage.get(name)
    return given if isinstance(given, int) and 0 < given < 2**31 else 0


def _estimate(messages: Sequence[Message]) -> int:
    return sum(len(message.text) for message in messages) // 4


class Assembler(Protocol):
    """Builds the answer of one streamed reply, event by event."""

    def feed(self, data: str) -> None:
        """Take the `data` of the next server-sent event. A malformed one must not raise: it only spoils the answer."""

    @property
    def finishing(self) -> bool:
        """Return whether the latest event could make a client stop reading.

        While this is true, frames are held back, so that the exchange is committed before the client sees its end.
        """

    @property
    def ended(self) -> bool:
        """Return whether the upstream has said that nothing follows, in success or in error."""

    def answer(self) -> Answer | None:
        """Return what `WireApi.answer` would for the plain reply, or `None` if the stream was broken or unfinished."""


class WireApi(ABC):
    """Translates between one route's JSON and the neutral `Prompt` and `Answer`, which are all that the pipeline reads.

    To add one, subclass this in a module of its own and list an instance in `registry.py`. `test_new_wire_api.py` has
    an example, and `kinds.py`, `parts.py`, `hosted_tools.py` and `sse.py` have what the APIs share. One instance
    serves all requests on several threads, so it keeps no state, and it does not modify the bodies that it is given.

    Every request goes through `parse`. A miss then goes through `inject`, and its reply through `answer` or, if it is
    streamed, an `assembler`. The client gets the upstream's own bytes. On a hit, `answer` reads the stored body and
    `replay` renders it.

    Requests are sent to the same route under `upstream.base_url`. A model in `model_list` is refused with status 400
    unless LiteLLM serves the route and it is listed in `upstreams/litellm.py` and `upstreams/litellm_fields.py`.
    """

    route: str
    """The path after `/v1` to which clients POST, such as `/chat/completions`."""

    @abstractmethod
    def parse(self, body: Json) -> Prompt:
        """Read a request's body, from which the proxy's own controls have been removed.

        Raise `errors.invalid` only for a body that no upstream could accept. Give any other unfamiliar shape the kind
        "unknown" and no messages, and it is forwarded without cache or memory. Pass each text that may be stored
        through `storable`.
        """

    @abstractmethod
    def inject(self, prompt: Prompt, blocks: Mapping[int, str], dropped: range = range(0)) -> Json:
        """Return the body with each block added to its message, and without the dropped messages.

        The keys of `blocks` and the range `dropped` are indices into `prompt.messages`. A block goes before the text
        of a user's or a tool's message. The dropped range always ends just before an assistant's message.
        """

    @abstractmethod
    def answer(self, body: object) -> Answer | None:
        """Read a plain reply or a stored `Answer.body`, and return `None` unless it is a successful reply of this API.

        It may be given any JSON value, another API's reply included, and must not raise.
        """

    @abstractmethod
    def has_output(self, payload: Json) -> bool:
        """Return whether a plain reply or a stream's event shows that the model has said or done anything.

        Until it has, the reply may still prove to be a refusal, and the request be sent again without its blocks.
        """

    @abstractmethod
    def assembler(self, request: Json) -> Assembler:
        """Return a new assembler for the streamed reply to this request body."""

    @abstractmethod
    def replay(self, prompt: Prompt, answer: Answer, fresh_id: str, now: float) -> bytes:
        """Render an earlier answer as this prompt's reply: all its frames if `prompt.stream`, and otherwise JSON.

        `fresh_id` is unique to this request, for the reply's id, and `now` is in seconds since the epoch.
        """

    @abstractmethod
    def reissue(self, prompt: Prompt, frame: bytes, fresh_id: str) -> bytes:
        """Adapt a frame for this prompt, which shares the stream of an identical request that is still in flight."""

    def mend(self, sent: Json, status: int, body: bytes) -> Json | None:
        """Return a body to send in place of `sent`, if the upstream may have refused a change that the proxy made.

        `status` and `body` are the refusal's. By default there is nothing to mend, and the refusal is relayed.
        """
        return None

    @abstractmethod
    def error(self, error: RequestError) -> Json:
        """Return the body of one of the proxy's own errors, in the shape that this API's SDKs read."""

    @abstractmethod
    def error_event(self, error: RequestError) -> bytes:
        """Return the frame that ends a broken stream, so that an SDK raises instead of taking it for a success."""


def object_of(value: object) -> Json:
    """Return the value if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def unwrapped(value: object) -> Json:
    """Return the object of a reply or an event. Gemini wraps its errors in a list."""
    return object_of(value[0] if isinstance(value, list) and value else value)


def objects_in(value: object) -> list[Json]:
    """Return the JSON objects in a list, or none if the value is not a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def model_in(reply: Json) -> str:
    """Return the name of the model that a reply says made it, or an empty string."""
    named = reply.get("model")
    return storable(named) if isinstance(named, str) else ""


def content_of(message: Message) -> object:
    """Return a message's text and tool calls without their ids, for `Answer.content`."""
    return [message.text.strip(), message.arguments]


def loads(data: bytes | str) -> Any:
    """Parse JSON, and return `None` for what is not JSON."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None
