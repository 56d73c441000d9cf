"""Relays WebSockets under `/v1`. Those of the Responses API have their turns read, and any other passes through."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, urlencode

from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode

from proxy.access.credentials import Credentials
from proxy.access.identity import Identity
from proxy.errors import RequestError
from proxy.http.paths import Address, checked_address
from proxy.pipeline.peers import Peers
from proxy.pipeline.steps import StepRunner
from proxy.protocols.responses.api import Responses
from proxy.routes.turns import TurnRunner, Turns
from proxy.upstreams.base import Outbound
from proxy.upstreams.choice import Upstreams
from proxy.upstreams.lanes import Lanes
from proxy.upstreams.sockets import SocketRefusedError, open_socket, relayed_headers

# A browser cannot set a WebSocket's headers. So OpenAI takes a key as a subprotocol, and Azure as a query parameter.
KEY_PROTOCOL, KEY_PARAMETER = "openai-insecure-api-key.", "api-key"


@dataclass(frozen=True)
class Sockets:
    """Checks a socket's key as that of any request, opens the upstream's socket, and only then accepts the client's."""

    identity: Identity
    credentials: Credentials
    upstreams: Upstreams
    peers: Peers
    runner: StepRunner
    turns: TurnRunner

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client, headers = WebSocket(scope, receive, send), scope["state"]["headers"]
        address, subprotocols = _without_keys(checked_address(scope), scope["subprotocols"], headers)
        await self.identity.prepare(headers)
        steps = self.runner.start(scope["state"]["report"])
        tenant = await self.peers.current_tenant(self.identity.tenant(headers), headers, steps)
        query = dict(parse_qsl(address.query))
        if self.upstreams.router and self.upstreams.router.serves(query.get("deployment") or query.get("model", "")):
            raise RequestError(
                400, "unsupported_route", "A model in model_list cannot be used on a WebSocket.", "model"
            )
        upstream = self.upstreams.direct_for(address.target, headers, address.azure_root)
        self.credentials.expect(tenant, upstream is self.upstreams.anthropic)
        try:
            socket = await open_socket(upstream, Outbound("GET", address.target, headers, None), subprotocols)
        except SocketRefusedError as refusal:
            if upstream.endpoint.forwards_keys and refusal.status >= 400:
                await self.credentials.observe(tenant, refusal.status, refusal.body)
            await client.send_denial_response(Response(refusal.body, refusal.status, dict(refusal.headers)))
            return
        async with socket:
            assert socket.response
            relayed = relayed_headers([*socket.response.headers.raw_items()])
            await client.accept(socket.subprotocol, [(name.encode(), value.encode()) for name, value in relayed])
            if address.endpoint != Responses.route:
                await _relay(client, socket)
                return
            lanes = Lanes(socket, upstream.endpoint.url, upstream.pool.timeout)
            async with Turns(self.turns, client, lanes, address) as turns:
                await _relay(client, socket, turns)


def _without_keys(address: Address, subprotocols: list[str], headers: dict[str, str]) -> tuple[Address, list[str]]:
    """Move a key from the subprotocols or the query into the headers, where it is checked and replaced like any."""
    for offered in subprotocols:
        if offered.startswith(KEY_PROTOCOL):
            headers.setdefault("authorization", f"Bearer {offered.removeprefix(KEY_PROTOCOL)}")
    parameters = parse_qsl(address.query, keep_blank_values=True)
    if key := dict(parameters).get(KEY_PARAMETER):
        headers.setdefault("api-key", key)
        address = replace(address, query=urlencode([item for item in parameters if item[0] != KEY_PARAMETER]))
    return address, [offered for offered in subprotocols if not offered.startswith(KEY_PROTOCOL)]


async def _relay(client: WebSocket, socket: ClientConnection, turns: Turns | None = None) -> None:
    """Pass messages both ways until one side closes, and then close the other in the same way."""

    async def upwards() -> None:
        while (message := await client.receive())["type"] == "websocket.receive":
            sent = message["bytes"] if message.get("text") is None else message["text"]
            if not (turns and await turns.take_from_client(sent)):
                # The other direction notices the close, and has the upstream's last messages to deliver first.
                with suppress(ConnectionClosed):
                    await socket.send(sent)
        await socket.close(_sendable(message.get("code"), CloseCode.GOING_AWAY), message.get("reason") or "")

    async def downwards() -> None:
        with suppress(ConnectionClosed):
            async for message in socket:
                if isinstance(message, bytes):
                    await client.send_bytes(message)
                elif not (turns and await turns.lanes.take(message)):
                    await client.send_text(message)
        if turns:
            await turns.finish()
        await client.close(_sendable(socket.close_code, CloseCode.BAD_GATEWAY), socket.close_reason)

    directions = [asyncio.create_task(direction()) for direction in (upwards, downwards)]
    try:
        done, _ = await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        with suppress(WebSocketDisconnect):
            done.pop().result()
    finally:
        for direction in directions:
            direction.cancel()
        await asyncio.gather(*directions, return_exceptions=True)


def _sendable(code: int | None, otherwise: int) -> int:
    """Return a close code that may be sent. Some only say that none came, or that the connection was lost."""
    if code == CloseCode.NO_STATUS_RCVD:
        return CloseCode.NORMAL_CLOSURE
    return code if code and (code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000) else otherwise
