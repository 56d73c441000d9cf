"""Caches images, speech and transcriptions whole. A miss is relayed as it arrives."""

import math
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

from cache_policies.answers.entries import Hit
from cache_policies.text.masking import holds_secret
from proxy.blobs.cache import BlobCache, BlobLookup, Fresh
from proxy.blobs.order import Order
from proxy.observing.report import Result
from proxy.pipeline.delivery import Head, Response
from proxy.protocols import sse
from proxy.protocols.base import loads
from proxy.upstreams.base import Reply

ROUTES = {"/images/generations": "images", "/audio/speech": "speech", "/audio/transcriptions": "transcriptions"}
# OpenAI's links last an hour, and the client has yet to follow them.
LINK_LIFETIME = 600

_DONE_FRAME = re.compile(rb"data: ?\[DONE\]\r?\n\r?\n\Z")
_CUE = re.compile(r"(?:(?<!\s)\s+)?(?:^\d+\r?\n)?^[\d:.,]+ --> .*\s*", re.MULTILINE)
_ENCODED = ("b64_json", "audio")


async def answer(cache: BlobCache, order: Order) -> Response:
    """Answer with the stored reply, or else relay the upstream's and keep a copy."""
    lookup = await cache.look_up(order, [None] if order.fields else None)
    if isinstance(lookup.outcome, Hit):
        (blob,) = lookup.found.values()
        yield Head(200, [("content-type", blob.label)])
        yield blob.data
        return
    async with aclosing(cache.share(order, lookup, _fetch(cache, order, lookup))) as parts:
        async for part in parts:
            yield part


async def _fetch(cache: BlobCache, order: Order, lookup: BlobLookup) -> Response:
    async with cache.forward(order, order.outbound) as reply:
        headers, chunks = reply.headers, reply.body
        by_name = {name.lower(): value for name, value in headers}
        if reply.status == 200 and "content-encoding" not in by_name and cache.keeps(order, lookup):
            order.report.result = Result(lookup.keys[0])
            # Given the length, a client would have the whole reply before it was stored.
            headers = [header for header in headers if header[0].lower() != "content-length"]
            chunks = _copying(cache, order, lookup, reply, by_name.get("content-type", "application/octet-stream"))
        yield Head(reply.status, headers, streamed=True)
        async for chunk in chunks:
            yield chunk


async def _copying(cache: BlobCache, order: Order, lookup: BlobLookup, reply: Reply, kind: str) -> AsyncIterator[bytes]:
    copy, last, streamed = bytearray(), b"", reply.declares_stream
    async for chunk in reply.body:
        if len(copy) <= cache.store.largest:
            copy += chunk
            # Clients stop reading here, so it waits for the commit.
            if streamed and _DONE_FRAME.search(copy[-32:]):
                last = chunk
                break
        yield chunk
    if 0 < len(copy) <= cache.store.largest:
        await cache.save(order, lookup, lambda: _fresh(order, lookup.keys[0], kind, bytes(copy)))
    yield last


def _fresh(order: Order, key: str, kind: str, body: bytes) -> dict[str, Fresh]:
    """Return the blob to store, or none if the reply is not complete or the exchange holds a secret."""
    if (content := _content(kind.lower(), body)) is None:
        return {}
    texts = list(_texts(content))
    if any(map(holds_secret, (*texts, *_texts(order.fields)))):
        return {}
    has_links = any(text.startswith(("http://", "https://")) for text in texts)
    return {key: Fresh(kind, body, LINK_LIFETIME if has_links else math.inf)}


def _content(kind: str, body: bytes) -> object:
    """Return what can be read in a reply, or `None` if it failed or was cut short."""
    if kind.startswith("text/event-stream"):
        data = map(sse.data_of, re.split(rb"\r?\n\r?\n", body))
        events = [loads(payload) for payload in data if payload and payload != sse.DONE]
        sound = events and all(map(_succeeded, events)) and body.endswith((b"\n\n", b"\r\n\r\n"))
        return events if sound and str(events[-1].get("type")).endswith((".done", ".completed")) else None
    if "json" in kind:
        return parsed if _succeeded(parsed := loads(body)) else None
    if kind.startswith(("audio/", "image/")):
        return ""
    try:
        # Subtitles may cut a sentence between two cues.
        return None if "html" in kind else _CUE.sub(" ", body.decode()).strip()
    except UnicodeDecodeError:
        return None if kind.startswith("text/") else ""


def _succeeded(value: Any) -> bool:
    return isinstance(value, dict) and not (
        value.get("error") or value.get("type") == "error" or value.get("data") == []
    )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([item for name, item in value.items() if not (name in _ENCODED and _is_base64(item))])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)


def _is_base64(value: object) -> bool:
    return isinstance(value, str) and ":" not in value
