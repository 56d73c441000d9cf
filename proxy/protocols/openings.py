"""Finds a refusal that an upstream sends with status 200, in a body or a stream that has no output yet."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from proxy.protocols import sse
from proxy.protocols.base import WireApi, dumps, loads, object_of, objects_in, unwrapped
from proxy.protocols.refusals import PromptFault, prompt_fault

# While its output has not begun, a stream is held back for at most this many seconds and this many bytes.
LONGEST_HOLD, MOST_HELD = 3.0, 2**22


@dataclass(frozen=True)
class Opening:
    """Holds a stream whose start has been read, with the refusal that was found there, if any."""

    fault: PromptFault | None
    frames: AsyncIterator[bytes]
    """The whole stream, from its first frame."""


def fault_in(wire: WireApi, parsed: object) -> PromptFault | None:
    """Return what a plain reply or a stream's event blames the prompt for, if it has no output.

    Only its error and its reason for ending are read, since the rest may repeat the request.
    """
    payload = unwrapped(parsed)
    if wire.has_output(payload):
        return None
    response = object_of(payload.get("response")) or payload
    choices = objects_in(payload.get("choices"))
    errors = [holder.get("error") for holder in (payload, response, *choices)]
    # vLLM, DashScope and the Responses API may put an error's fields at the top, and MiniMax in `base_resp`.
    errors += [payload.get("base_resp"), {"code": payload.get("code")}]
    errors += [payload[name] for name in ("message", "msg") if isinstance(payload.get(name), str)]
    endings = [choice.get("finish_reason") for choice in choices]
    endings += [holder.get("stop_reason") for holder in (payload, object_of(payload.get("delta")))]
    endings.append(object_of(response.get("incomplete_details")).get("reason"))
    return prompt_fault(200, dumps({"error": errors, "reason": endings}))


@asynccontextmanager
async def read_opening(wire: WireApi, frames: AsyncIterator[bytes]) -> AsyncIterator[Opening]:
    """Read a stream until it shows output or a refusal, or may be held back no longer."""
    loop = asyncio.get_running_loop()
    deadline, size, fault = loop.time() + LONGEST_HOLD, 0, None
    held: list[bytes] = []
    # Each read is a task, because cancelling one at the time limit would break the stream.
    reading = asyncio.ensure_future(anext(frames, b""))

    async def from_the_start() -> AsyncIterator[bytes]:
        for frame in held:
            yield frame
        if frame := await reading:
            yield frame
            async for frame in frames:
                yield frame

    try:
        while size < MOST_HELD and loop.time() < deadline:
            await asyncio.wait([reading], timeout=deadline - loop.time())
            if not reading.done():
                break
            if error := reading.exception():
                # LiteLLM raises the errors that it finds in a stream.
                fault = prompt_fault(200, str(error).encode(errors="replace"))
                break
            frame = reading.result()
            data = sse.data_of(frame)
            # llama.cpp has sent its errors in a field of their own.
            event = loads(data or frame.removeprefix(b"error:"))
            fault = fault_in(wire, event)
            if fault or not frame or data == sse.DONE or wire.has_output(object_of(event)):
                break
            held.append(frame)
            size += len(frame)
            reading = asyncio.ensure_future(anext(frames, b""))
        yield Opening(fault, from_the_start())
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)
