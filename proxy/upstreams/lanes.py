"""Presents a WebSocket of the Responses API as an `Upstream`, so that its turns take the same path as HTTP requests.

A socket has lanes, which `stream_id` names. Each lane runs one response at a time, and its events carry its name. No
event names the request that caused it, so the work here is to never give a turn another's answer.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from proxy.errors import RequestError
from proxy.protocols.base import Json, loads, object_of
from proxy.protocols.responses.stream import ENDINGS
from proxy.upstreams.base import Outbound, Reply, single_chunk

Received = tuple[Json, bytes]
"""This is an event both parsed and as it was sent."""


def lane_of(event: Json) -> str:
    return str(event.get("stream_id") or "")


def _is_last(event: Json) -> bool:
    return str(event.get("type")) in (*ENDINGS, "error")


@dataclass
class _Turn:
    events: asyncio.Queue[Received | None] = field(default_factory=asyncio.Queue)
    """`None` says that the socket has closed."""
    over: asyncio.Event = field(default_factory=asyncio.Event)
    response_id: object = None
    """This is set by its first event that has a response."""


class _Lane:
    """Follows whose events are coming: a turn's, or those of a response that the upstream starts after steering."""

    def __init__(self) -> None:
        self.turn: _Turn | None = None
        self.has_sent = asyncio.Event()
        self.is_free = asyncio.Event()
        self.is_free.set()
        self.is_muddled = False
        """An error has ended a turn but may have been about another message, so answers may be out of step."""
        self._expects_successor = self._runs_successor = self._has_just_failed = False
        self._last_response: object = None

    def turn_for(self, event: Json) -> _Turn | None:
        """Take note of an event, and return the turn that it belongs to, if any."""
        kind, response_id = event.get("type"), object_of(event.get("response")).get("id")
        turn = self.turn if self._is_turns(kind, response_id) else None
        if turn and turn.response_id is None and response_id is not None:
            turn.response_id = self._last_response = response_id
        if kind in ("response.steer.accepted", "response.steer.pending", "response.steer.failed"):
            self._expects_successor = kind == "response.steer.accepted"
        elif not turn and kind == "response.created":
            self._expects_successor, self._runs_successor = False, True
        elif not turn and _is_last(event):
            self._runs_successor = False
        self._has_just_failed = kind == "error"
        (self.is_free.clear if self._expects_successor or self._runs_successor else self.is_free.set)()
        return turn

    def _is_turns(self, kind: object, response_id: object) -> bool:
        if not self.turn:
            return False
        if self.turn.response_id is not None:
            return response_id in (None, self.turn.response_id)
        if kind == "error":
            return not self._runs_successor
        # What is left of a response that an `error` has ended may come when the next turn is under way already.
        is_left_over = response_id == self._last_response or (kind == "response.failed" and self._has_just_failed)
        return response_id is not None and self.is_free.is_set() and not is_left_over


class Lanes:
    """Sends each turn on one socket, and sorts the events that come back by the turn that they belong to."""

    def __init__(self, socket: ClientConnection, url: str, timeout: float) -> None:
        self._socket = socket
        self._url = url
        self._timeout = timeout
        self._lanes: defaultdict[str, _Lane] = defaultdict(_Lane)
        self._others_sent = 0
        self._others_answered = 0
        """So many of the client's other messages were sent before a turn that has begun, and so have had any error."""

    def identity(self, model: str) -> object:
        return self._url

    def is_muddled(self, name: str) -> bool:
        """Return whether a reply on this lane could be another turn's, so that it must not be recorded."""
        return self._lanes[name].is_muddled

    async def until_sent(self, name: str) -> None:
        await self._lanes[name].has_sent.wait()

    def note_other_message(self) -> None:
        """Take note that the client has sent something other than a turn."""
        self._others_sent += 1

    @asynccontextmanager
    async def send(self, request: Outbound) -> AsyncIterator[Reply]:
        """Send a `response.create`, and give its events as a stream. The caller sends one at a time on each lane."""
        assert isinstance(request.body, bytes)
        lane = self._lanes[lane_of(object_of(loads(request.body)))]
        await lane.is_free.wait()
        turn = lane.turn = _Turn()
        try:
            others_before = self._others_sent
            try:
                await self._socket.send(request.body, text=True)
            except ConnectionClosed as error:
                raise _closed() from error
            lane.has_sent.set()
            event, sent = first = await self._next(lane, turn)
            if event.get("type") == "error":
                status = event.get("status")
                yield Reply(status if isinstance(status, int) and status >= 400 else 400, [], single_chunk(sent))
            else:
                self._others_answered = max(self._others_answered, others_before)
                yield Reply(200, [("content-type", "text/event-stream")], self._frames(first, lane, turn))
        finally:
            lane.turn = None
            lane.has_sent.clear()
            turn.over.set()

    async def take(self, message: str) -> bool:
        """Hand an upstream's message to its turn. Return false if it is no turn's, and so goes straight on."""
        event = object_of(loads(message))
        lane = self._lanes[lane_of(event)]
        if is_error := event.get("type") == "error":
            unanswered = [other for other in self._lanes.values() if other.turn and other.turn.response_id is None]
            # An upstream may not say on which lane it has refused a turn.
            if not (lane_of(event) or lane.turn) and len(unanswered) == 1:
                lane = unanswered[0]
        if not (turn := lane.turn_for(event)):
            return False
        lane.is_muddled |= is_error and self._others_sent > self._others_answered
        turn.events.put_nowait((event, message.encode()))
        if _is_last(event):
            # The turn holds its last event back until it is committed, and nothing may overtake that.
            await turn.over.wait()
        return True

    def close(self) -> None:
        """End the turns that are under way or waiting, since the socket has closed."""
        for lane in self._lanes.values():
            lane.is_free.set()
            if lane.turn:
                lane.turn.events.put_nowait(None)

    async def _next(self, lane: _Lane, turn: _Turn) -> Received:
        with suppress(TimeoutError):
            if not (received := await asyncio.wait_for(turn.events.get(), self._timeout)):
                raise _closed()
            return received
        lane.is_muddled = True
        raise RequestError(504, "upstream_timeout", f"The upstream at {self._url} did not answer in time.")

    async def _frames(self, received: Received, lane: _Lane, turn: _Turn) -> AsyncIterator[bytes]:
        while True:
            event, sent = received
            # A line break in JSON can only be spacing.
            yield b"data: " + sent.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n\n"
            if _is_last(event):
                return
            received = await self._next(lane, turn)


def _closed() -> RequestError:
    return RequestError(502, "upstream_broke_off", "The upstream closed the WebSocket before its answer ended.")
