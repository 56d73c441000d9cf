"""Server-sent events, cut at their boundaries and otherwise left as they came."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator

from proxy.protocols.base import dumps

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
    if buffer.strip() and buffer.endswith(b"\n"):
        yield bytes(buffer) + b"\n"


def data_of(frame: bytes) -> str | None:
    """`None` for a frame with no data, such as a comment."""
    fields = frame.removeprefix(BOM_UTF8).splitlines()
    lines = [line[5:].removeprefix(b" ") for line in fields if line.startswith(b"data:")]
    return b"\n".join(lines).decode(errors="replace") if any(lines) else None


def event(value: object, name: str | None = None) -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + dumps(value) + b"\n\n"
