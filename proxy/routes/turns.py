"""Takes each `response.create` on a WebSocket through the pipeline, so that it has memory and is recorded.

The cache is bypassed, because the next turn names this one's response, which only the upstream's socket may know.
"""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Self

from cachetools import LRUCache
from starlette.websockets import WebSocket, WebSocketDisconnect

from cache_policies.answers.entries import Bypass
from proxy.errors import RequestError
from proxy.http.paths import Address
from proxy.observing.report import Report
from proxy.pipeline.call import Call
from proxy.pipeline.call_reader import CallReader
from proxy.pipeline.delivery import Head, Response, as_it_comes
from proxy.pipeline.pipeline import Pipeline
from proxy.protocols import sse
from proxy.protocols.base import Json, dumps, loads, object_of
from proxy.protocols.responses.api import Responses
from proxy.routes.reporting import Reporter, refusal_for
from proxy.upstreams.lanes import Lanes, lane_of

WEBSOCKET = Bypass("websocket")
MOST_WAITING = 64
# A message waits at most so many seconds for an earlier turn to be sent.
LONGEST_HOLD = 10
_WIRE = Responses()


@dataclass(frozen=True)
class TurnRunner:
    """Holds the parts that the turns of all sockets use."""

    calls: CallReader
    pipeline: Pipeline
    reporter: Reporter


class Turns:
    """Runs one socket's turns: those of a lane in their order, and the lanes side by side."""

    def __init__(self, runner: TurnRunner, client: WebSocket, lanes: Lanes, address: Address) -> None:
        self.lanes = lanes
        self._runner = runner
        self._client = client
        self._address = address
        self._headers: dict[str, str] = client.state.headers
        self._tasks: dict[asyncio.Task[None], str] = {}
        """This has the turns that are under way or waiting, oldest first, each with its lane."""
        self._projects: LRUCache[str, str] = LRUCache(1_000)
        """This has each response's project. A later turn sends only what is new, and so lacks the working directory."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def take_from_client(self, message: str | bytes) -> bool:
        """Start a turn if the message asks for one, and return whether it did."""
        if (event := object_of(loads(message))).get("type") != "response.create":
            await self._until_turns_are_sent()
            self.lanes.note_other_message()
            return False
        if len(self._tasks) >= MOST_WAITING:
            await self._refuse(RequestError(429, "too_many_turns", f"{MOST_WAITING} turns are waiting already."), event)
            return True
        earlier = [task for task, lane in self._tasks.items() if lane == lane_of(event)]
        raw = message.encode() if isinstance(message, str) else message
        self._tasks[task := asyncio.create_task(self._turn(event, raw, earlier))] = lane_of(event)
        task.add_done_callback(self._tasks.pop)
        return True

    async def finish(self) -> None:
        """Let the turns deliver what they have, after the upstream has closed its socket."""
        self.lanes.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _until_turns_are_sent(self) -> None:
        """Wait for the first turn of each lane to go upstream, so that the client's next message cannot overtake it."""
        for lane, task in {lane: task for task, lane in reversed(self._tasks.items())}.items():
            sent = asyncio.create_task(self.lanes.until_sent(lane))
            try:
                await asyncio.wait([task, sent], timeout=LONGEST_HOLD, return_when=asyncio.FIRST_COMPLETED)
            finally:
                sent.cancel()

    async def _turn(self, event: Json, raw: bytes, earlier: list[asyncio.Task[None]]) -> None:
        if earlier:
            await asyncio.wait(earlier)
        may_record = await self.lanes.until_free(lane_of(event))
        with self._runner.reporter.report(self._client.scope, self._headers, "TURN") as report:
            try:
                call = await self._call(raw, report, may_record)
                # A turn that only warms the connection up has no answer to recall for.
                warms_up = event.get("generate") is False
                parts = as_it_comes(self.lanes.send(call.outbound)) if warms_up else self._runner.pipeline.run(call)
                await self._deliver(parts, call, event)
            except WebSocketDisconnect:
                pass
            except Exception as error:
                refusal = refusal_for(error, report)
                report.status = refusal.status
                await self._refuse(refusal, event)

    async def _call(self, raw: bytes, report: Report, may_record: bool) -> Call:
        calls, headers = self._runner.calls, self._headers
        # A token may have expired since the socket was opened.
        await calls.identity.prepare(headers)
        call = calls.read(_WIRE, raw, headers, self._address, calls.identity.tenant(headers), report)
        if call.upstream is calls.upstreams.router:
            message = f"The model {call.prompt.model} is in the proxy's model_list, and cannot be used on a WebSocket."
            raise RequestError(400, "unsupported_route", message, "model")
        controls = call.controls
        if not call.dialogue.owner.compartment.project and (project := self._projects.get(call.prompt.follows or "")):
            controls = replace(controls, memory=controls.memory.model_copy(update={"project": project}))
        if call.memory.writes and not may_record:
            mode = "read-only" if call.memory.reads else "off"
            call = replace(call, memory=replace(call.memory, mode=mode, automatic=False))
        return replace(call, upstream=self.lanes, bypass=WEBSOCKET, controls=controls)

    async def _deliver(self, parts: Response, call: Call, asked: Json) -> None:
        async with aclosing(parts):
            head = await anext(parts)
            assert isinstance(head, Head)
            call.report.status = head.status
            call.report.timer.note_first_byte()
            async for part in parts:
                if isinstance(part, bytes) and (data := sse.data_of(part) if head.status == 200 else part.decode()):
                    event = object_of(loads(data))
                    self._note_project(call, event)
                    # The pipeline's own error for a broken stream knows of no lanes.
                    lacks_lane = lane_of(event) != lane_of(asked)
                    await self._client.send_text(dumps(_on_lane(event, asked)).decode() if lacks_lane else data)

    def _note_project(self, call: Call, event: Json) -> None:
        response_id = object_of(event.get("response")).get("id")
        if isinstance(response_id, str) and (project := call.dialogue.owner.compartment.project):
            self._projects[response_id] = project

    async def _refuse(self, error: RequestError, asked: Json) -> None:
        event = {"type": "error", "status": error.status} | _WIRE.error(error)
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._client.send_text(dumps(_on_lane(event, asked)).decode())


def _on_lane(event: Json, asked: Json) -> Json:
    return event | {"stream_id": asked["stream_id"]} if lane_of(asked) else event
