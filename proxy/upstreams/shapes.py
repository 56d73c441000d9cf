"""Tells a stream of events from a plain reply by how its body starts, since its content type may be wrong."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Literal

from proxy.protocols import sse
from proxy.upstreams.base import Reply

Shape = Literal["plain", "events", "kept alive"]
"""A reply that is kept alive is a plain one whose upstream sends blank lines while the model works."""

# Some upstreams start even a quick reply with a blank line. So one counts as kept alive only after so many seconds.
PATIENCE = 0.5
MOST_BLANK = 2**16


@asynccontextmanager
async def shape_of(reply: Reply, wants_stream: bool) -> AsyncIterator[tuple[Shape, Reply]]:
    """Read as little of a reply as shows its shape. Give that, and the reply with its body whole again."""
    if reply.status != 200 or reply.declares_stream:
        yield "events" if reply.declares_stream else "plain", reply
        return
    loop, start = asyncio.get_running_loop(), await anext(reply.body, b"")
    deadline, reading, ended = loop.time() + PATIENCE, None, not start

    async def whole() -> AsyncIterator[bytes]:
        yield start
        if reading:
            yield await reading or b""
        async for chunk in reply.body:
            yield chunk

    try:
        while (is_events := sse.opens_events(start)) is None and not ended and len(start) < MOST_BLANK:
            # The read is a task, because cancelling it at the time limit would break the reply.
            reading = asyncio.ensure_future(anext(reply.body, None))
            await asyncio.wait([reading], timeout=max(deadline - loop.time(), 0))
            if not reading.done():
                break
            chunk, reading = reading.result(), None
            start, ended = start + (chunk or b""), chunk is None
        shape: Shape = "events" if is_events else "plain"
        if reading:
            shape = "events" if wants_stream else "kept alive"
        yield shape, replace(reply, body=whole())
    finally:
        if reading:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)
