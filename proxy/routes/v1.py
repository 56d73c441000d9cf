"""Routes `/v1`: wire APIs go to the pipeline, embeddings and media to the blob cache, and the rest pass through."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from cache_policies.answers.entries import Bypass
from proxy.access.credentials import Credentials
from proxy.access.identity import Identity
from proxy.blobs import embeddings, media
from proxy.blobs.cache import BlobCache, BlobLookup
from proxy.blobs.order import model_of
from proxy.blobs.reading import Body, OrderReader, read_json, read_media
from proxy.errors import invalid
from proxy.http.bodies import is_readable, read_body, read_within_limit, require_readable, too_large
from proxy.http.paths import Address, checked_address
from proxy.pipeline.call_reader import CallReader
from proxy.pipeline.delivery import as_it_comes
from proxy.pipeline.peers import Peers
from proxy.pipeline.pipeline import Pipeline
from proxy.pipeline.steps import StepRunner
from proxy.protocols.base import dumps
from proxy.protocols.registry import WIRE_APIS
from proxy.routes import passthrough
from proxy.routes.sending import send_response
from proxy.settings.controls import without_controls
from proxy.upstreams.base import Outbound
from proxy.upstreams.choice import Upstreams


@dataclass(frozen=True)
class V1:
    """Serves `/v1` as a plain ASGI app, since its replies are bytes to relay and not values to render."""

    identity: Identity
    credentials: Credentials
    upstreams: Upstreams
    peers: Peers
    runner: StepRunner
    calls: CallReader
    pipeline: Pipeline
    orders: OrderReader
    blobs: BlobCache

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        headers, report = request.state.headers, request.state.report
        address = checked_address(scope)
        endpoint = address.endpoint if request.method == "POST" and is_readable(request) else ""
        tenant = self.identity.tenant(headers)
        if wire := WIRE_APIS.get(endpoint):
            call = self.calls.read(wire, await read_body(request), headers, address, tenant, report)
            self.credentials.expect(tenant, call.upstream is self.upstreams.anthropic)
            await send_response(self.pipeline.run(call), send, receive)
            return
        # The pipeline catches up on a request's key with its lookup. The other routes must do so first.
        tenant = await self.peers.current_tenant(tenant, headers, self.runner.start(report))
        if endpoint == embeddings.ROUTE:
            body = await asyncio.to_thread(read_json, await read_body(request))
            order = self.orders.read(body, headers, address, tenant, report)
            await send_response(embeddings.answer(self.blobs, order), send, receive)
        elif media.ROUTES.get(endpoint) in self.blobs.settings.media:
            await self._media(request, send, tenant, address)
        else:
            report.outcome = Bypass("route")
            if self.upstreams.router and passthrough.may_name_model(request.method, address.endpoint):
                await self._by_model(request, send, tenant, address)
            else:
                await self._pass_through(request, send, tenant, address, request.stream())

    async def _media(self, request: Request, send: Send, tenant: str, address: Address) -> None:
        headers, report, chunks = request.state.headers, request.state.report, request.stream()
        taken, raw = await read_within_limit(request, chunks)
        if raw is None:
            if self.upstreams.router:
                raise too_large()
            report.outcome = Bypass("too-large")
            self.blobs.act_on(
                self.orders.read(Body({}, b""), headers, address, tenant, report), BlobLookup(report.outcome)
            )
            await self._pass_through(request, send, tenant, address, chunks, taken)
            return
        body = await asyncio.to_thread(read_media, raw, request.headers.get("content-type", ""))
        if self.upstreams.router:
            _require_known_model(body)
        order = self.orders.read(body, headers, address, tenant, report)
        await send_response(media.answer(self.blobs, order), send, request.receive)

    async def _pass_through(
        self,
        request: Request,
        send: Send,
        tenant: str,
        address: Address,
        chunks: AsyncIterator[bytes],
        taken: bytes = b"",
    ) -> None:
        """Forward the request unread. Its body is what was `taken` from `chunks` already, and then the rest of them."""
        headers, uploaded = request.state.headers, asyncio.Event()

        async def upload() -> AsyncIterator[bytes]:
            try:
                if taken:
                    yield taken
                async for chunk in chunks:
                    yield chunk
            finally:
                uploaded.set()

        async def after_upload() -> Message:
            await uploaded.wait()
            return await request.receive()

        has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
        outbound = Outbound(request.method, address.target, headers, upload() if has_body else None, opaque=True)
        replying = passthrough.forward(self.upstreams, self.credentials, tenant, outbound, address.azure_root)
        await send_response(as_it_comes(replying), send, after_upload if has_body else request.receive)

    async def _by_model(self, request: Request, send: Send, tenant: str, address: Address) -> None:
        """Read the body for its model first, since a prompt for one in `model_list` must go to no other provider."""
        upstreams, headers, chunks = self.upstreams, request.state.headers, request.stream()
        require_readable(request)
        taken, raw = await read_within_limit(request, chunks)
        if raw is None:
            raise too_large()
        body = await asyncio.to_thread(read_media, raw, headers.get("content-type", ""))
        _require_known_model(body)
        fields = address.with_model(without_controls(body.fields))
        if (upstream := upstreams.of(model_of(fields), address.endpoint)) is not upstreams.router:
            await self._pass_through(request, send, tenant, address, chunks, taken)
            return
        outbound = Outbound("POST", address.target, headers, dumps(fields))
        await send_response(as_it_comes(upstream.send(outbound)), send, request.receive)


def _require_known_model(body: Body) -> None:
    """Refuse a body that may name a model but cannot be read, since it could be meant for another provider."""
    if not body.fields and b"model" in body.forwarded:
        raise invalid("body", "should be a JSON object or a form, so that its model can be read")
