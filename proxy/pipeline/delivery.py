"""Gives each request an answer in the form that it asked for, whichever request or entry it came from."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace

from cache_policies.ports import Clock
from proxy.pipeline.call import Call
from proxy.protocols import sse
from proxy.protocols.base import Answer
from proxy.protocols.refusals import PromptFault
from proxy.upstreams.base import Headers, Reply


@dataclass(frozen=True)
class Head:
    """Opens a response with its status and headers."""

    status: int
    headers: Headers
    streamed: bool = False
    """The body is sent chunk by chunk as it comes. Otherwise it is sent whole, with its length."""


Response = AsyncGenerator[Head | bytes, None]
"""Every route under `/v1` gives its client this: a head, and then the bytes of the body."""


@dataclass(frozen=True, kw_only=True)
class CallHead(Head):
    """Opens the response to a call, and says where its answer comes from."""

    call: Call
    """This is the request for which the answer was made."""
    cached: bool = False
    kept_alive: bool = False
    """The body is sent as it comes, but it is a plain reply after blank lines, and not a stream of events."""
    refusal: bytes = b""
    """This is the body of the upstream's error."""
    fault: PromptFault | None = None
    """The upstream blames the prompt for this. It is looked for only if the request can be sent again with less."""


Part = CallHead | Answer | bytes
"""A call's parts are a head, and then the upstream's bytes, if any. The answer comes among them, if it is whole.

Only the first head counts. Another follows if the reply was kept alive."""


async def as_it_comes(replying: AbstractAsyncContextManager[Reply]) -> Response:
    """Open a reply, and pass it on unread."""
    async with replying as reply:
        yield Head(reply.status, reply.headers, streamed=True)
        async for chunk in reply.body:
            yield chunk


async def deliver(call: Call, parts: AsyncIterator[Part], clock: Clock) -> Response:
    """Yield the head and the bytes that this call's client is to get."""
    head = await anext(parts)
    assert isinstance(head, CallHead)
    if head.call is call and not head.cached:
        yield head
        async for part in parts:
            if isinstance(part, bytes):
                yield part
    else:
        async for reissued in _reissued(call, head, parts, clock):
            yield reissued


async def _reissued(call: Call, head: CallHead, parts: AsyncIterator[Part], clock: Clock) -> Response:
    """Give an answer that was made for another request as this one's: a hit, or that of a shared flight."""
    prompt, leader, fresh_id = call.prompt, head.call.prompt, call.report.id
    if head.call is not call:
        call.report.follow(head.call.report)
    if head.kept_alive:
        yield replace(_head(call), streamed=True)
        async for part in parts:
            if isinstance(part, Answer):
                yield call.wire.replay(prompt, part, fresh_id, clock())
                return
            if isinstance(part, bytes) and part.strip() and prompt.stream:
                yield call.wire.error_event(sse.bare_error(part.strip()) or sse.ended_early())
            elif isinstance(part, bytes):
                yield part if part.strip() else b"\n"
        return
    if head.streamed and prompt.stream and prompt.wants_usage == leader.wants_usage:
        yield _head(call)
        async for part in parts:
            if isinstance(part, bytes):
                yield call.wire.reissue(prompt, part, fresh_id)
        return
    received = [part async for part in parts if not (head.streamed and isinstance(part, bytes))]
    if answer := next((part for part in received if isinstance(part, Answer)), None):
        yield _head(call)
        yield call.wire.replay(prompt, answer, fresh_id, clock())
    elif head.streamed:
        raise sse.ended_early()
    else:
        yield head
        yield b"".join(part for part in received if isinstance(part, bytes))


def _head(call: Call) -> Head:
    kind = "text/event-stream; charset=utf-8" if call.prompt.stream else "application/json"
    return Head(200, [("content-type", kind)], streamed=call.prompt.stream)
