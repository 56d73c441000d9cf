"""What every request passes first: the checks on where it came from, its report, and its errors' shape."""

import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from proxy.errors import RequestError
from proxy.protocols.base import dumps
from proxy.protocols.chat import ChatCompletions
from proxy.report import Report, describe
from proxy.settings import Settings, is_loopback
from proxy.worker import Traffic

QUIET = ("/healthz", "/readyz")
CLIENT_LEFT = 499


def headers_of(scope: Scope) -> dict[str, str]:
    """By lower-case name. Bytes that are not UTF-8 stay distinct, so two names never become one."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="backslashreplace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def error_response(error: RequestError) -> Response:
    # SDKs retry a 5xx, which helps only if the upstream was at fault.
    headers = {} if error.code.startswith("upstream") else {"x-should-retry": "false"}
    return Response(dumps(ChatCompletions().error(error)), error.status, headers, "application/json")


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, via: str, traffic: Traffic) -> None:
        self._traffic = traffic
        self._app = app
        self._via = via
        self._on_loopback = settings.on_loopback
        self._hosts = {_host(f"//{host}") for host in settings.server.allowed_hosts}
        self._origins = {origin.lower().rstrip("/") for origin in settings.server.allowed_origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        report, headers, status = Report(), headers_of(scope), None
        if scope["path"] not in QUIET:
            self._traffic.note()
        scope["state"] = {**scope.get("state", {}), "report": report, "headers": headers}

        async def reporting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = _with(message["headers"], report.headers(status))
            await send(message)

        try:
            self._check(headers)
            await self._app(scope, receive, reporting)
        except Exception as error:
            refusal = error if isinstance(error, RequestError) else _unexpected(error)
            # A 4xx may quote the request.
            report.problem = str(refusal) if refusal.status >= 500 else refusal.code
            if status is None:
                await error_response(refusal)(scope, receive, reporting)
        finally:
            if scope["path"] not in QUIET:
                route = re.sub(r"^((?:/p/[^/]*)?/u/).*?(?=/v1|$)", r"\1-", scope["path"])
                report.log(scope["method"], quote(route[:200]), status or CLIENT_LEFT)

    def _check(self, headers: dict[str, str]) -> None:
        if self._via in headers.get("via", ""):
            raise RequestError(508, "loop", "upstream.base_url leads back to this proxy.", "Via")
        if not self._on_loopback:
            return
        # A web page can reach loopback through the browser, and must not read or spend what is here.
        host, origin = _host(f"//{headers.get('host', 'localhost')}"), headers.get("origin")
        if not is_loopback(host) and self._hosts.isdisjoint((host, "*")):
            raise RequestError(403, "foreign_host", f"Host {host} is not in server.allowed_hosts.", "Host")
        if origin and not is_loopback(_host(origin)) and self._origins.isdisjoint((origin.lower(), "*")):
            raise RequestError(403, "foreign_origin", f"Origin {origin} is not in server.allowed_origins.", "Origin")


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _with(headers: Iterable[tuple[bytes, bytes]], ours: list[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    """Ours replace an upstream's of the same name, except where the header is a list."""
    added = [(name.lower().encode(), value.encode()) for name, value in ours]
    replaced = {name for name, _ in added} - {b"cache-status", b"server-timing"}
    return [*(each for each in headers if each[0].lower() not in replaced), *added]


def _unexpected(error: Exception) -> RequestError:
    return RequestError(500, "internal_error", f"The proxy failed: {describe(error)}.")
