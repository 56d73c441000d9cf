"""Reads a JSON body, within the limits."""

import json
from typing import Any

from starlette.requests import ClientDisconnect, Request

from proxy.errors import RequestError, invalid
from proxy.protocols.base import Json

MOST_BYTES = 64 * 1024 * 1024
MOST_DEPTH = 200


async def read_body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise _too_large()
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise _too_large()
    except ClientDisconnect as error:
        raise invalid("body", "the client left before sending all of it") from error
    return bytes(body)


def parse_body(raw: bytes) -> Json:
    try:
        body = json.loads(raw)
    except RecursionError as error:
        raise _too_deep() from error
    except ValueError as error:
        raise invalid("body", f"is not JSON: {error}") from error
    if not isinstance(body, dict):
        raise invalid("body", "should be a JSON object")
    level: list[Any] = [body]
    for _ in range(MOST_DEPTH):
        inner = (each for outer in level for each in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [each for each in inner if isinstance(each, dict | list)]):
            return body
    raise _too_deep()


def _too_large() -> RequestError:
    return RequestError(413, "body_too_large", f"body: is over {MOST_BYTES >> 20} MiB", "body")


def _too_deep() -> RequestError:
    return invalid("body", f"is nested more than {MOST_DEPTH} deep")
