"""Defines what the pipeline needs of an upstream, and the request and reply that pass between them."""

from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from cache_policies.keys import checksum
from proxy.http.headers import SCOPE_HEADERS

Headers = list[tuple[str, str]]

LONGEST_ERROR = 64 * 1024


def route_of(target: str) -> str:
    """Return a request's target without its query or a trailing slash."""
    return target.partition("?")[0].rstrip("/")


async def single_chunk(body: bytes) -> AsyncIterator[bytes]:
    """Yield a whole body as a stream of one chunk."""
    yield body


@dataclass(frozen=True)
class Outbound:
    """Describes a request that is to be sent upstream."""

    method: str
    target: str
    """The path after `/v1` and the query, still percent-encoded."""
    headers: Mapping[str, str]
    """The client's headers, by lower-case name."""
    body: bytes | AsyncIterable[bytes] | None
    opaque: bool = False
    """Whether the proxy reads neither this body nor the reply's, so that both keep their length and encoding."""


@dataclass(frozen=True)
class Reply:
    """Holds an upstream's status and headers, and its body as it arrives."""

    status: int
    headers: Headers
    body: AsyncIterator[bytes]
    """The body's chunks. Reading them raises `RequestError` if the upstream breaks off."""

    @property
    def declares_stream(self) -> bool:
        kinds = (value for name, value in self.headers if name.lower() == "content-type")
        return self.status == 200 and any(kind.lower().startswith("text/event-stream") for kind in kinds)


async def peek(reply: Reply) -> tuple[bytes, Reply]:
    """Read the start of a body, which is all of an error's. Return it, and the reply with its body whole again."""
    start = b""
    async for chunk in reply.body:
        if len(start := start + chunk) >= LONGEST_ERROR:
            break

    async def whole() -> AsyncIterator[bytes]:
        yield start
        async for chunk in reply.body:
            yield chunk

    return start, replace(reply, body=whole())


class Upstream(Protocol):
    """Answers the requests that the proxy forwards."""

    def identity(self, model: str) -> object:
        """Return a value that says which server or deployments answer for this model. It is part of the scope."""

    def send(self, request: Outbound) -> AbstractAsyncContextManager[Reply]:
        """Send a request, and hold its reply open within the context. Raise `RequestError` if there is no reply."""


def name_key(
    tenant: str, model: str, upstream: Upstream, headers: Mapping[str, str], routing: Mapping[str, str]
) -> str:
    """Hash a requested model's name with all else that decides which model it means."""
    return checksum([tenant, model, upstream.identity(model), [headers.get(name) for name in SCOPE_HEADERS], routing])
