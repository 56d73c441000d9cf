"""Sends a request upstream and relays the reply, committing a whole answer before the client can see its end."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, suppress

from proxy.call import Call
from proxy.credentials import Credentials
from proxy.delivery import Head, Part
from proxy.errors import RequestError
from proxy.protocols import sse
from proxy.protocols.base import Answer, loads
from proxy.upstreams.base import Outbound, Reply

Commit = Callable[[Answer], Awaitable[None]]


async def relay(call: Call, outbound: Outbound, commit: Commit, credentials: Credentials) -> AsyncGenerator[Part, None]:
    async with AsyncExitStack() as stack:
        with call.report.timing("upstream"):
            reply = await stack.enter_async_context(call.upstream.send(outbound))
            body = None if reply.is_stream else b"".join([chunk async for chunk in reply.body])
        if call.own_key:
            await credentials.observe(call.caller.tenant, reply.status)
        if body is None:
            yield Head(call, reply.status, reply.headers, streamed=True)
            async for part in _stream(call, reply, commit):
                yield part
            return
    call.report.entry = None
    answer = call.wire.answer(loads(body)) if reply.status == 200 else None
    if answer:
        await commit(answer)
    yield Head(call, reply.status, reply.headers, overflowed=call.wire.overflowed(reply.status, body))
    if answer:
        yield answer
    yield body


async def _stream(call: Call, reply: Reply, commit: Commit) -> AsyncGenerator[Part, None]:
    assembler, frames = call.wire.assembler(call.prompt.body), sse.frames(reply.body)
    # Clients stop reading at the finish frame, so from there on frames wait for the commit.
    held: list[bytes] = []
    failure = None
    try:
        async for frame in frames:
            if (data := sse.data_of(frame)) is not None:
                assembler.feed(data)
            held.append(frame)
            if assembler.ended:
                break
            if not assembler.finishing:
                for each in held:
                    yield each
                held.clear()
    except RequestError as error:
        failure = error
    if not failure and (answer := assembler.answer()):
        await commit(answer)
        yield answer
    elif not failure and not assembler.finishing:
        failure = RequestError(502, "upstream_broke_off", "The upstream's stream ended before its answer did.")
    for each in held:
        yield each
    if failure:
        # To an SDK, a stream that merely stops looks like success.
        call.report.problem = str(failure)
        yield sse.event(call.wire.error(failure))
    else:
        await _drain(frames)


async def _drain(frames: AsyncIterator[bytes]) -> None:
    """A connection can be used again only once its reply has been read to the end."""
    with suppress(RequestError, TimeoutError):
        async with asyncio.timeout(0.05):
            async for _ in frames:
                pass
