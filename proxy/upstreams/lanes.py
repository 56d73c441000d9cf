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

# A turn is told this of a failure that may have been its own. It then waits only so many seconds more for its start.
_MAY_HAVE_FAILED: Received = ({}, b"")
STARTS_WITHIN = 10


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
        """An error may have been about something else than it was taken for, so answers may be out of step."""
        self._steers: set[str] = set()
        """These have been accepted, and so a successor is to come."""
        self._runs_successor = self._has_just_failed = False
        self._last_response: object = None

    def turn_for(self, event: Json) -> _Turn | None:
        """Take note of an event, and return the turn that it belongs to, if any."""
        kind, response_id = event.get("type"), object_of(event.get("response")).get("id")
        turn, steer = self._owner(kind, response_id), str(object_of(event.get("steer")).get("id"))
        if turn and turn.response_id is None and response_id is not None:
            turn.response_id = self._last_response = response_id
        if kind == "response.steer.accepted":
            self._steers.add(steer)
        elif kind in ("response.steer.pending", "response.steer.failed"):
            self._steers.discard(steer)
        elif kind in ("error", "response.failed") and not self.is_free.is_set():
            self.give_up()
        elif not turn and kind == "response.created":
            self._steers, self._runs_successor, self._last_response = set(), True, response_id
        elif not turn and _is_last(event):
            self._runs_successor = False
        self._has_just_failed = kind == "error"
        (self.is_free.clear if self._steers or self._runs_successor else self.is_free.set)()
        return turn

    def give_up(self) -> None:
        """Stop waiting for a successor, which may or may not come."""
        self.is_muddled, self._steers, self._runs_successor = True, set(), False
        self.is_free.set()

    def _owner(self, kind: object, response_id: object) -> _Turn | None:
        if not (turn := self.turn):
            return None
        if turn.response_id is not None:
            return turn if response_id in (None, turn.response_id) else None
        if kind == "error":
            return None if self._runs_successor else turn
        # What is left of a response that an `error` has ended may come when the next turn is under way already.
        if kind == "response.failed" and self._has_just_failed:
            turn.events.put_nowait(_MAY_HAVE_FAILED)
            return None
        return turn if response_id not in (None, self._last_response) and self.is_free.is_set() else None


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

    async def until_free(self, name: str) -> bool:
        """Wait until a lane can take a turn. Return whether its answer will surely be its own, and may be recorded."""
        lane = self._lanes[name]
        try:
            await asyncio.wait_for(lane.is_free.wait(), self._timeout)
        except TimeoutError:
            lane.give_up()
        return not lane.is_muddled

    async def until_sent(self, name: str) -> None:
        await self._lanes[name].has_sent.wait()

    def note_other_message(self) -> None:
        """Take note that the client has sent something other than a turn."""
        self._others_sent += 1

    @asynccontextmanager
    async def send(self, request: Outbound) -> AsyncIterator[Reply]:
        """Send a `response.create`, and give its events as a stream. The caller first waits `until_free`."""
        assert isinstance(request.body, bytes)
        lane = self._lanes[lane_of(object_of(loads(request.body)))]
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
        if (is_error := event.get("type") == "error") and not lane_of(event):
            # An upstream may not say on which lane it has refused a turn.
            waiting = (other for other in self._lanes.values() if other.turn and other.turn.response_id is None)
            candidates = {*waiting, *([lane] if lane.turn else [])}
            for candidate in candidates:
                candidate.is_muddled |= len(candidates) > 1
            lane = candidates.pop() if len(candidates) == 1 else lane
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
            received = await asyncio.wait_for(turn.events.get(), self._timeout)
            while received is _MAY_HAVE_FAILED:
                received = await asyncio.wait_for(turn.events.get(), STARTS_WITHIN)
            if not received:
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
