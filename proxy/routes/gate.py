"""Takes every request in: checks where it came from, opens its report, and gives its errors their shape."""

from collections.abc import Awaitable, Callable, Iterable

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from proxy.access.identity import Identity
from proxy.errors import RequestError
from proxy.http.origins import Origins, with_cors
from proxy.http.paths import PREFIXES, Address, address_of, mcp_address_of
from proxy.observing.response_headers import HeaderValues
from proxy.protocols.base import dumps
from proxy.protocols.chat.api import ChatCompletions
from proxy.protocols.registry import WIRE_APIS
from proxy.routes.reporting import Reporter, refusal_for

# These messages open a response: to a request, to a WebSocket that is refused, and to one that is accepted.
OPENINGS = ("http.response.start", "websocket.http.response.start", "websocket.accept")
PROBES = ("/healthz", "/readyz")


def headers_of(scope: Scope) -> dict[str, str]:
    """Return the headers by lower-case name. Bytes that are not UTF-8 stay distinct, so two users stay two."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="backslashreplace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def error_response(error: RequestError, scope: Scope) -> Response:
    """Write an error in the shape of the route's wire API. `/messages/count_tokens` belongs to `/messages`."""
    route = address.route if (address := address_of(scope)) else ""
    wire = next((wire for own, wire in WIRE_APIS.items() if f"{route}/".startswith(f"{own}/")), ChatCompletions())
    # SDKs retry a 5xx, which helps only if the upstream was at fault.
    headers = {} if error.code.startswith("upstream") else {"x-should-retry": "false"}
    return Response(dumps(wire.error(error)), error.status, headers, "application/json")


class Gate:
    """Is the first ASGI app that a request meets. It hands on `/v1`, its WebSockets and `/mcp`; `app` has the rest."""

    def __init__(
        self,
        app: ASGIApp,
        v1: ASGIApp,
        sockets: ASGIApp,
        mcp: Callable[[Address, Scope, Receive, Send], Awaitable[None]],
        origins: Origins,
        identity: Identity,
        via: str,
        reporter: Reporter,
        only_probes: bool,
    ) -> None:
        self._only_probes = only_probes
        self._app = app
        self._v1 = v1
        self._sockets = sockets
        self._mcp = mcp
        self._origins = origins
        self._identity = identity
        self._via = via
        self._reporter = reporter
        self._for_pages = with_cors(self._guarded)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        # A WebSocket has no method. Each of its turns is followed, and it is not.
        headers, method = headers_of(scope), scope.get("method")
        with self._reporter.report(scope, headers, method or "WEBSOCKET", followed=bool(method)) as report:
            scope["state"] = {**scope.get("state", {}), "report": report, "headers": headers}

            async def reporting(message: Message) -> None:
                if message["type"] in OPENINGS:
                    report.status = message.get("status", 101)
                    report.timer.note_first_byte()
                    message["headers"] = _with(message["headers"], self._reporter.mode.headers_of(report))
                await send(message)

            app = self._for_pages if "origin" in headers and self._origins.allows(headers["origin"]) else self._guarded
            await app(scope, receive, reporting)

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, started = scope["state"]["headers"], False

        async def without_cors(message: Message) -> None:
            """Drop the upstream's CORS headers, since it is not for the upstream to say which pages may read."""
            nonlocal started
            if message["type"] in OPENINGS:
                started = True
                message["headers"] = [
                    header for header in message["headers"] if not header[0].startswith(b"access-control-")
                ]
            await send(message)

        try:
            if self._via in headers.get("via", ""):
                raise RequestError(508, "loop", "upstream.base_url leads back to this proxy.", "Via")
            self._origins.check(headers, probe=scope["path"] in PROBES)
            if self._only_probes and scope["path"] not in (*PROBES, "/metrics"):
                raise RequestError(503, "worker_role", "This replica has the role worker, and takes no requests.")
            # It has been judged here, and upstreams such as Ollama would refuse it.
            headers.pop("origin", None)
            if scope["type"] == "websocket":
                return await self._sockets(scope, receive, without_cors)
            await self._identity.prepare(headers)
            if address := mcp_address_of(scope):
                return await self._mcp(address, scope, receive, without_cors)
            app = self._v1 if scope["path"].startswith(PREFIXES) else self._app
            await app(scope, receive, without_cors)
        except Exception as error:
            refusal = refusal_for(error, scope["state"]["report"])
            if not started:
                await error_response(refusal, scope)(scope, receive, send)
            # Its traceback holds this frame, so the body would live until the next garbage collection.
            del refusal


def _with(headers: Iterable[tuple[bytes, bytes]], ours: HeaderValues) -> list[tuple[bytes, bytes]]:
    """Add our headers. They replace an upstream's of the same name, except where the header is a list."""
    added = [(name.lower().encode(), str(value).encode()) for name, value in ours.items() if value is not None]
    replaced = {name for name, _ in added} - {b"cache-status", b"server-timing"}
    return [*(header for header in headers if header[0].lower() not in replaced), *added]
