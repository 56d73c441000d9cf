"""Server-sent events, cut at their boundaries and otherwise left as they came."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator

from proxy.errors import RequestError
from proxy.protocols.base import dumps

# Of an event or a plain reply, and of a stream that is kept.
LONGEST = 64 * 2**20
# What ends a stream of Chat Completions. Gateways add it to the other APIs' too.
DONE = "[DONE]"
DONE_FRAME = f"data: {DONE}\n\n".encode()
_BOUNDARY = re.compile(rb"\r?\n\r?\n|\r\r")


async def frames(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Each with its blank line. A last line that was cut off is dropped: it would crash a client's parser."""
    buffer = bytearray()
    async for chunk in chunks:
        start = max(len(buffer) - 3, 0)
        buffer += chunk
        while boundary := _BOUNDARY.search(buffer, start):
            yield bytes(buffer[: boundary.end()])
            del buffer[: boundary.end()]
            start = 0
        if len(buffer) > LONGEST:
            raise too_long()
    if buffer.strip() and buffer.endswith(b"\n"):
        yield bytes(buffer) + b"\n"


def too_long() -> RequestError:
    return RequestError(502, "upstream_too_long", f"The upstream sent over {LONGEST >> 20} MiB in one piece.")


def ended_early() -> RequestError:
    return RequestError(502, "upstream_broke_off", "The upstream's stream ended before its answer did.")


def data_of(frame: bytes) -> str | None:
    """`None` for a frame with no data, such as a comment."""
    fields = frame.removeprefix(BOM_UTF8).splitlines()
    lines = [line[5:].removeprefix(b" ") for line in fields if line.startswith(b"data:")]
    return b"\n".join(lines).decode(errors="replace") if any(lines) else None


def event(value: object, name: object = None) -> bytes:
    """The name may be an upstream's, and is left out unless it fits on a line."""
    named = isinstance(name, str) and name and name.isprintable()
    return (f"event: {name}\n".encode() if named else b"") + b"data: " + dumps(value) + b"\n\n"
