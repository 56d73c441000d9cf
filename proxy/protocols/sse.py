"""Reads and writes server-sent events. A stream is cut at their boundaries and otherwise left as it came."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator

from proxy.errors import RequestError
from proxy.protocols.base import dumps, loads, unwrapped

# This limits the bytes of an event, of a plain reply, and of a stream whose answer is kept.
LONGEST = 64 * 2**20
# This ends a stream of Chat Completions. Gateways add it to the other APIs' too.
DONE = "[DONE]"
DONE_FRAME = f"data: {DONE}\n\n".encode()
_BOUNDARY = re.compile(rb"\r?\n\r?\n|\r\r")
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BARE_JSON = re.compile(rb"^[\[{].*", re.MULTILINE | re.DOTALL)
# JSON may hold these as they are, but Python's `splitlines`, and so many a client, would end a line at them.
_LINE_BREAKS = re.compile("\x85|\u2028|\u2029".encode())


def opens_events(start: bytes) -> bool | None:
    """Return whether a body that starts like this is a stream of events, or `None` if that does not show yet."""
    start = start.removeprefix(BOM_UTF8).lstrip()
    if start.startswith(_FIELDS):
        return True
    return None if any(field.startswith(start) for field in _FIELDS) else False


async def frames(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Yield each event with its blank line. A last line that was cut off is dropped, as it would crash a client."""
    buffer, failure = bytearray(), None
    try:
        async for chunk in chunks:
            start = max(len(buffer) - 3, 0)
            buffer += chunk
            while boundary := _BOUNDARY.search(buffer, start):
                yield bytes(buffer[: boundary.end()])
                del buffer[: boundary.end()]
                start = 0
            if len(buffer) > LONGEST:
                raise too_long()
    except RequestError as error:
        failure = error
    if len(buffer) <= LONGEST and _is_whole(rest := bytes(buffer)):
        yield rest + (b"\n" if rest.endswith(b"\n") else b"\n\n")
    if failure:
        raise failure


def _is_whole(rest: bytes) -> bool:
    """Return whether nothing but a blank line is missing from the end of a stream. Cut JSON cannot be parsed."""
    data = (data_of(rest) or "").strip()
    ends_its_line = bool(rest.strip()) and rest.endswith(b"\n")
    return ends_its_line or data == DONE or isinstance(loads(data or rest), dict | list)


def bare_error(frame: bytes) -> RequestError | None:
    """Return the error in a frame that has JSON outside any field, which is how some servers end a failed stream."""
    parsed = loads(found[0]) if (found := _BARE_JSON.search(frame)) else None
    if not (stated := unwrapped(parsed).get("error")):
        return None
    # The provider's words may quote the request, so they are kept out of the message, which is logged.
    error = RequestError(502, "upstream_error", "The upstream ended its stream with an error.")
    error.details = stated if isinstance(stated, dict) else {"message": str(stated)}
    return error


def too_long() -> RequestError:
    return RequestError(502, "upstream_too_long", f"The upstream sent over {LONGEST >> 20} MiB in one piece.")


def ended_early() -> RequestError:
    return RequestError(502, "upstream_broke_off", "The upstream's stream ended before its answer did.")


def data_of(frame: bytes) -> str | None:
    """Return a frame's data, or `None` for a frame without any, such as a comment."""
    fields = frame.removeprefix(BOM_UTF8).splitlines()
    lines = [line[5:].removeprefix(b" ") for line in fields if line.startswith(b"data:")]
    return b"\n".join(lines).decode(errors="replace") if any(lines) else None


def event(value: object, name: object = None) -> bytes:
    """Return a frame with this value as JSON. The name may be an upstream's, and is left out unless it fits a line."""
    named = isinstance(name, str) and name and name.isprintable()
    data = _LINE_BREAKS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), dumps(value))
    return (f"event: {name}\n".encode() if named else b"") + b"data: " + data + b"\n\n"
