"""Calls a base URL that speaks OpenAI's API or Anthropic's, and relays the bodies byte for byte."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from copy import copy

import aiohttp
from yarl import URL

from proxy.errors import RequestError, one_line
from proxy.http.headers import HOP_BY_HOP, KEY_HEADERS, NOT_FORWARDED, OWN_PREFIX, HeaderRoles, key_in
from proxy.protocols.refusals import refuses_key
from proxy.settings import Settings
from proxy.upstreams.base import Outbound, Reply, peek
from proxy.upstreams.connections import SOCKS_ERRORS, ConnectionPool
from proxy.upstreams.endpoints import VERSION, VERSION_HEADER, Endpoint, anthropic_endpoint, openai_endpoint

NOT_RELAYED = {*HOP_BY_HOP, "date", "server", "alt-svc", "strict-transport-security"}
FRAMING_HEADERS = {"content-length", "content-encoding", "accept-encoding"}


class DirectUpstream:
    """Sends requests to one endpoint over HTTP. `via` is this proxy's entry in their `Via` header."""

    def __init__(self, settings: Settings, via: str, endpoint: Endpoint | None = None) -> None:
        self.endpoint = endpoint or openai_endpoint(settings)
        self.roles = HeaderRoles(settings)
        self.pool = ConnectionPool(self.endpoint.url, settings.upstream.timeout)
        self._settings = settings
        self._via = via
        self._listed_keys = {listed.key.get_secret_value() for listed in settings.auth.keys}

    def for_anthropic(self) -> "DirectUpstream":
        return DirectUpstream(self._settings, self._via, anthropic_endpoint(self._settings))

    def under(self, azure_root: str) -> "DirectUpstream":
        """Return the upstream for one of Azure's paths, which shares this one's connections."""
        upstream = copy(self)
        upstream.endpoint = self.endpoint.under(azure_root)
        return upstream

    def identity(self, model: str) -> object:
        return self.endpoint.url

    @asynccontextmanager
    async def send(self, request: Outbound) -> AsyncIterator[Reply]:
        with self._as_request_errors():
            response = await self.pool.session.request(
                request.method,
                URL(self.url_of(request), encoded=True),
                headers=self.headers_of(request),
                data=request.body,
                allow_redirects=False,
                auto_decompress=not request.opaque,
                skip_auto_headers=("Accept-Encoding", "Content-Type") if request.opaque else (),
                proxy=self.pool.http_proxy,
            )
        async with response:
            dropped = NOT_RELAYED if request.opaque else NOT_RELAYED | FRAMING_HEADERS
            headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.raw_headers]
            yield Reply(
                response.status,
                [header for header in headers if header[0].lower() not in dropped],
                self._read(response),
            )

    async def rejects(self, headers: Mapping[str, str], seconds: float) -> bool:
        """Return whether `GET /models` refuses the key in these headers, all of which are sent."""
        sent = dict(headers)
        if self.endpoint.anthropic:
            if "x-api-key" not in sent and (bearer := sent.pop("authorization", "").partition(" ")[2].strip()):
                sent |= self.endpoint.key_headers(bearer, ())
            sent[VERSION_HEADER] = VERSION
        probe = Outbound("GET", "/models", sent, None)
        try:
            async with asyncio.timeout(seconds), self.send(probe) as reply:
                return reply.status >= 400 and refuses_key(reply.status, (await peek(reply))[0])
        except (RequestError, TimeoutError):
            return False

    async def close(self) -> None:
        await self.pool.session.close()

    def url_of(self, request: Outbound) -> str:
        return str(URL(self.endpoint.url, encoded=self.endpoint.azure)) + request.target

    def headers_of(self, request: Outbound) -> dict[str, str]:
        """Return the headers that go upstream with a request."""
        dropped = NOT_FORWARDED | {name.strip() for name in request.headers.get("connection", "").lower().split(",")}
        dropped |= set() if request.opaque else FRAMING_HEADERS
        dropped |= {name for name in KEY_HEADERS if not self._forwards(request.headers.get(name, ""))}
        headers = {
            name: value
            for name, value in request.headers.items()
            if name not in dropped and not name.startswith(OWN_PREFIX)
        }
        headers["via"] = ", ".join(filter(None, (headers.get("via"), self._via)))
        if request.body and not request.opaque and "json" not in headers.get("content-type", ""):
            headers["content-type"] = "application/json"
        if self.endpoint.key:
            headers |= self.endpoint.key_headers(self.endpoint.key.get_secret_value(), request.headers)
        return headers

    def _forwards(self, credential: str) -> bool:
        """Return whether a client's credential goes upstream. One of the proxy's own keys never does."""
        return self.endpoint.wants_client_key and key_in(credential) not in self._listed_keys

    async def _read(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        with self._as_request_errors():
            async for chunk in response.content.iter_any():
                yield chunk

    @contextmanager
    def _as_request_errors(self) -> Iterator[None]:
        name = f"The upstream at {self.endpoint.url}"
        try:
            yield
        except aiohttp.ClientConnectorError as error:
            message = f"{name} cannot be reached: {one_line(error.os_error)}. Check {self.endpoint.setting}."
            raise RequestError(502, "upstream_unreachable", message) from error
        except SOCKS_ERRORS as error:
            message = f"{name} cannot be reached through the SOCKS proxy: {one_line(error)}."
            raise RequestError(502, "upstream_unreachable", message) from error
        except TimeoutError as error:
            raise RequestError(504, "upstream_timeout", f"{name} did not answer in time.") from error
        except aiohttp.ClientError as error:
            raise RequestError(502, "upstream_broke_off", f"{name} broke off ({type(error).__name__}).") from error
