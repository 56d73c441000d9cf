"""Presents a WebSocket of the Responses API as an `Upstream`, so that its turns take the same path as HTTP requests.

A socket has lanes, which `stream_id` names. Each lane runs one response at a time, and its events carry its name.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from cachetools import LRUCache
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from proxy.errors import RequestError
from proxy.protocols import sse
from proxy.protocols.base import Json, loads, object_of
from proxy.protocols.responses.stream import ENDINGS
from proxy.upstreams.base import Outbound, Reply, single_chunk


def lane_of(event: Json) -> str:
    return str(event.get("stream_id") or "")


def _is_last(event: Json) -> bool:
    return str(event.get("type")) in (*ENDINGS, "error")


@dataclass
class _Turn:
    events: asyncio.Queue[tuple[Json, bytes] | None] = field(default_factory=asyncio.Queue)
    """Each event comes both parsed and as it was sent. `None` says that the socket has closed."""
    over: asyncio.Event = field(default_factory=asyncio.Event)
    response_id: object = None


class Lanes:
    """Sends each turn on one socket, and sorts the events that come back by the turn that they belong to."""

    def __init__(self, socket: ClientConnection, url: str) -> None:
        self._socket = socket
        self._url = url
        self._turns: dict[str, _Turn] = {}
        self._ended: LRUCache[str, object] = LRUCache(1_000)
        """This has the id of each lane's latest response, if an `error` ended it."""
        self._running: dict[str, asyncio.Event] = {}
        """These lanes run a response that is no turn's, such as one that follows steering. The event is its end."""

    def identity(self, model: str) -> object:
        return self._url

    @asynccontextmanager
    async def send(self, request: Outbound) -> AsyncIterator[Reply]:
        """Send a `response.create`, and give its events as a stream. The caller sends one at a time on each lane."""
        assert isinstance(request.body, bytes)
        lane = lane_of(object_of(loads(request.body)))
        while running := self._running.get(lane):
            await running.wait()
        turn = self._turns[lane] = _Turn()
        try:
            try:
                await self._socket.send(request.body, text=True)
            except ConnectionClosed as error:
                raise sse.ended_early() from error
            if not (first := await turn.events.get()):
                raise sse.ended_early()
            if first[0].get("type") == "error":
                status = first[0].get("status")
                yield Reply(status if isinstance(status, int) and status >= 400 else 400, [], single_chunk(first[1]))
            else:
                yield Reply(200, [("content-type", "text/event-stream")], _frames(first, turn))
        finally:
            del self._turns[lane]
            turn.over.set()

    async def take(self, message: str) -> bool:
        """Hand an upstream's message to its turn. Return false if it is no turn's, and so goes straight on."""
        event = object_of(loads(message))
        lane, kind = lane_of(event), event.get("type")
        response_id = object_of(event.get("response")).get("id")
        # A `response.failed` may follow the `error` that has ended a turn, when the next one is under way already.
        if not (turn := self._turns.get(lane)) or (response_id is not None and response_id == self._ended.get(lane)):
            if kind == "response.created":
                self._running.setdefault(lane, asyncio.Event())
            elif _is_last(event) and (running := self._running.pop(lane, None)):
                running.set()
            return False
        turn.events.put_nowait((event, message.encode()))
        turn.response_id = turn.response_id or response_id
        if _is_last(event):
            self._ended[lane] = turn.response_id if kind == "error" else None
            # The turn holds its last event back until it is committed, and nothing may overtake that.
            await turn.over.wait()
        return True

    def close(self) -> None:
        """End the turns that are under way, since the socket has closed."""
        for turn in self._turns.values():
            turn.events.put_nowait(None)
        while self._running:
            self._running.popitem()[1].set()


async def _frames(first: tuple[Json, bytes], turn: _Turn) -> AsyncIterator[bytes]:
    received: tuple[Json, bytes] | None = first
    while received:
        event, sent = received
        # A line break in JSON can only be spacing.
        yield b"data: " + sent.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n\n"
        if _is_last(event):
            return
        received = await turn.events.get()
    raise RequestError(502, "upstream_broke_off", "The upstream closed the WebSocket before its answer ended.")
