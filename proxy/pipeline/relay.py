"""Makes one upstream call and relays its reply, committing a whole answer before the client can see its end."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, replace

from proxy.access.credentials import Credentials
from proxy.errors import RequestError
from proxy.pipeline.call import Call
from proxy.pipeline.delivery import CallHead, Part
from proxy.protocols import sse
from proxy.protocols.base import Answer, loads, object_of
from proxy.protocols.openings import Opening, fault_in, read_opening
from proxy.protocols.refusals import prompt_fault
from proxy.upstreams.base import Reply
from proxy.upstreams.litellm import LiteLlmUpstream
from proxy.upstreams.shapes import shape_of


@dataclass(frozen=True)
class Relay:
    """Passes the upstream's bytes on as they come, and reads the answer out of them."""

    call: Call
    commit: Callable[[Answer], Awaitable[None]]
    credentials: Credentials
    marks_early_end: bool = True
    """A stream that stops before its end gets an error event."""

    async def send(self, body: bytes, look_for_fault: bool) -> AsyncGenerator[Part, None]:
        """Yield the reply's parts. With `look_for_fault`, the head says whether a smaller prompt may succeed."""
        call, timer = self.call, self.call.report.timer
        async with AsyncExitStack() as stack:
            with timer.step("upstream"):
                reply = await stack.enter_async_context(call.upstream.send(replace(call.outbound, body=body)))
                shape, reply = await stack.enter_async_context(shape_of(reply, call.prompt.stream))
                plain = b"".join([chunk async for chunk in _limited(reply)]) if shape == "plain" else b""
            if shape == "kept alive":
                async with aclosing(self._kept_alive(reply, look_for_fault)) as parts:
                    async for part in parts:
                        yield part
                return
            if shape == "events":
                frames = sse.frames(reply.body)
                opening = Opening(None, self._judging_key(frames) if call.own_key else frames)
                if look_for_fault:
                    with timer.step("upstream"):
                        opening = await stack.enter_async_context(read_opening(call.wire, opening.frames))
                yield CallHead(reply.status, reply.headers, call=call, streamed=True, fault=opening.fault)
                async with aclosing(self._stream(opening.frames)) as parts:
                    async for part in parts:
                        yield part
                return
        for part in await self._plain(reply, plain, look_for_fault):
            yield part

    async def _plain(self, reply: Reply, body: bytes, look_for_fault: bool) -> list[Part]:
        call, fault = self.call, None
        call.report.result = replace(call.report.result, entry=None)
        payload = loads(body) if reply.status == 200 else None
        if look_for_fault:
            fault = fault_in(call.wire, payload) if reply.status == 200 else prompt_fault(reply.status, body)
        answer = None if fault else self._corrected(call.wire.answer(payload))
        if call.own_key:
            await self.credentials.observe(call.caller.tenant, reply.status, b"" if answer else body)
        if answer:
            await self.commit(answer)
        refusal = body if reply.status >= 400 else b""
        head = CallHead(reply.status, reply.headers, call=call, refusal=refusal, fault=fault)
        return [head, answer, body] if answer else [head, body]

    async def _kept_alive(self, reply: Reply, look_for_fault: bool) -> AsyncGenerator[Part, None]:
        """Pass the blank lines on as they come, or the client would time out. The reply itself waits for its commit."""
        yield CallHead(reply.status, reply.headers, call=self.call, streamed=True, kept_alive=True)
        chunks: list[bytes] = []
        with self.call.report.timer.step("upstream"):
            async for chunk in _limited(reply):
                if chunks or chunk.strip():
                    chunks.append(chunk)
                else:
                    yield chunk
        # The client gets no second head, but it can still have the request sent again without its blocks.
        for part in await self._plain(reply, b"".join(chunks), look_for_fault):
            yield part

    async def _stream(self, frames: AsyncIterator[bytes]) -> AsyncGenerator[Part, None]:
        assembler = self.call.wire.assembler(self.call.prompt.body)
        # Clients stop reading at the finish frame, so from there on frames wait for the commit.
        held: list[bytes] = []
        failure, stated, size, data = None, None, 0, None
        try:
            async for frame in frames:
                held.append(frame)
                if (size := size + len(frame)) > sse.LONGEST:
                    # It is too long to keep, and may never end.
                    while held:
                        yield held.pop(0)
                    async for later in frames:
                        yield later
                    return
                if (data := sse.data_of(frame)) is not None:
                    assembler.feed(data)
                stated = sse.bare_error(frame) or stated
                if assembler.ended:
                    break
                while held and not assembler.finishing:
                    yield held.pop(0)
        except RequestError as error:
            failure = error
        if not (failure or stated) and (answer := self._corrected(assembler.answer())):
            await self.commit(answer)
            yield answer
        else:
            self.call.report.broke_off = bool(failure or stated or not assembler.finishing or _is_error(data))
            if self.marks_early_end:
                failure = stated or failure or (None if assembler.finishing else sse.ended_early())
        # An SDK reads nothing after "[DONE]".
        for frame in held[:-1] if failure and held and sse.data_of(held[-1]) == sse.DONE else held:
            yield frame
        if failure:
            # To an SDK, a stream that merely stops looks like success.
            self.call.report.problem = str(failure)
            yield self.call.wire.error_event(failure)
        else:
            await _drain(frames)

    async def _judging_key(self, frames: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Pass the frames on. The first event says whether the key was accepted, since an error can have status 200."""
        judged = False
        async for frame in frames:
            if not judged and (data := sse.data_of(frame)):
                await self.credentials.observe(self.call.caller.tenant, 200, data.encode(errors="replace"))
                judged = True
            yield frame

    def _corrected(self, answer: Answer | None) -> Answer | None:
        """Correct what the reply alone says of its answer, by what is known of the request."""
        if answer is None:
            return None
        upstream, prompt, route = self.call.upstream, self.call.prompt, self.call.wire.route
        if prompt.stream and isinstance(upstream, LiteLlmUpstream) and upstream.may_echo(route, answer.model):
            answer = replace(answer, model="")
        # Not every provider's reply shows its searches.
        return replace(answer, live=True) if prompt.searches else answer


def _is_error(data: str | None) -> bool:
    """Say whether an event reports a failure, as its own error or as that of the response that it ends."""
    event = object_of(loads(data or ""))
    return bool(event.get("error") or event.get("type") == "error" or object_of(event.get("response")).get("error"))


async def _limited(reply: Reply) -> AsyncIterator[bytes]:
    """Yield the chunks of a plain reply, which is kept whole and so has a limit."""
    size = 0
    async for chunk in reply.body:
        if (size := size + len(chunk)) > sse.LONGEST:
            raise sse.too_long()
        yield chunk


async def _drain(frames: AsyncIterator[bytes]) -> None:
    """Read a reply to its end, without which its connection cannot be used again."""
    with suppress(RequestError, TimeoutError):
        async with asyncio.timeout(0.05):
            async for _ in frames:
                pass
