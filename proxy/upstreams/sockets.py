"""Opens a WebSocket to an upstream, with the same URL, headers and keys as an HTTP request would have."""

from collections.abc import Sequence
from dataclasses import replace

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from proxy.errors import RequestError, one_line
from proxy.protocols.sse import LONGEST
from proxy.upstreams.base import Headers, Outbound
from proxy.upstreams.direct import FRAMING_HEADERS, NOT_RELAYED, DirectUpstream

# Each hop has its own handshake, and so its own headers with this prefix.
HANDSHAKE_PREFIX = "sec-websocket-"
OPENS_WITHIN = 30


class SocketRefusedError(Exception):
    """Holds the HTTP reply with which an upstream has refused a WebSocket."""

    def __init__(self, status: int, headers: Headers, body: bytes) -> None:
        self.status = status
        self.headers = headers
        self.body = body


class _Connect(connect):
    """Follows no redirect, since that would carry the key to wherever it leads."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


async def open_socket(upstream: DirectUpstream, request: Outbound, subprotocols: Sequence[str]) -> ClientConnection:
    """Raise `SocketRefusedError` if the upstream refuses, and `RequestError` if it does not answer."""
    headers = {name: value for name, value in request.headers.items() if not name.startswith(HANDSHAKE_PREFIX)}
    name = f"The upstream at {upstream.endpoint.url}"
    try:
        return await _Connect(
            "ws" + upstream.url_of(request).removeprefix("http"),
            subprotocols=[Subprotocol(offered) for offered in subprotocols] or None,
            # The library writes a header as Latin-1, so this sends its bytes as they came.
            additional_headers={
                header: value.encode().decode("latin-1")
                for header, value in upstream.headers_of(replace(request, headers=headers)).items()
            },
            user_agent_header=None,
            proxy=upstream.pool.proxy,
            open_timeout=OPENS_WITHIN,
            ping_timeout=upstream.pool.timeout,
            max_size=LONGEST,
        )
    except InvalidStatus as error:
        refusal = error.response
        headers_back = relayed_headers([*refusal.headers.raw_items()])
        raise SocketRefusedError(refusal.status_code, headers_back, bytes(refusal.body)) from error
    except TimeoutError as error:
        raise RequestError(504, "upstream_timeout", f"{name} did not answer in time.") from error
    except (OSError, WebSocketException) as error:
        # The library's own messages may quote the URL, whose query can hold a key.
        cause = one_line(error) if isinstance(error, OSError) else type(error).__name__
        raise RequestError(502, "upstream_unreachable", f"{name} opened no WebSocket: {cause}.") from error


def relayed_headers(headers: Headers) -> Headers:
    """Return those of a handshake's response headers that the client is to see."""
    dropped = NOT_RELAYED | FRAMING_HEADERS
    return [
        (name.lower(), value)
        for name, value in headers
        if name.lower() not in dropped and not name.lower().startswith(HANDSHAKE_PREFIX)
    ]
