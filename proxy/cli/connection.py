"""This module connects a command to a proxy: the running one, or one that is started for the purpose."""

import asyncio
import io
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import aiohttp

from proxy.backends import data_folder
from proxy.errors import StartupError, one_line
from proxy.http.headers import KEY_HEADERS, HeaderRoles
from proxy.protocols.base import Json, dumps, loads
from proxy.settings import Settings, StorageSettings, is_loopback

# There is no overall limit, since a reply takes as long as the proxy needs to embed what it was sent.
TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)
# These describe an app's bodies, and would be wrong for a command's.
BODY_HEADERS = ("content-length", "content-encoding", "transfer-encoding")

REPLICA_URL_NEEDED = "give the address of a replica, or of their load balancer, with --url"

Query = Mapping[str, str | int | None]
Receiver = Callable[[bytes, int | None], object]
"""A receiver takes each piece of a reply, with the length of the whole if that is known."""


class Refused(StartupError):
    """The proxy answered a command's request with an error."""

    def __init__(self, status: int, cause: str, when: str) -> None:
        super().__init__(f"the proxy refused, {when}: {cause}")
        self.status = status
        self.cause = cause


@dataclass(frozen=True)
class Target:
    """A target says which proxy a command reaches, and with whose credentials.

    The operator's key, unless it is given, is the one in the data folder.
    """

    settings: Settings
    url: str | None
    key: str | None
    operator: bool = False
    tenant: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_anonymous(self) -> bool:
        """Say whether the command acts for the tenant of the clients that send no credentials."""
        other_credentials = self.headers.keys() & KEY_HEADERS or HeaderRoles(self.settings).credentials(self.headers)
        return not (self.key or other_credentials or self.operator or self.settings.auth.checks_clients)


@dataclass(frozen=True)
class Connection:
    """A connection calls one proxy's API with a command's credentials.

    Its methods take `when`, a phrase such as "after 50 rows" that tells in an error how far the command had got.
    """

    address: str
    key: str | None
    tenant: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    """These extra headers have lower-case names. As in the OpenAI SDK, an `authorization` here replaces the key."""
    timeout: aiohttp.ClientTimeout = TIMEOUT

    def fetch_results(self, route: str, body: Json | None, when: str) -> list[Json]:
        """POST the body, or GET the route if there is no body, and return the reply's `results`."""
        match self.call("GET" if body is None else "POST", route, when, body=body):
            case {"results": list(results)}:
                return results
        raise self._not_memoproxy(200, when)

    def call(self, method: str, route: str, when: str, query: Query | None = None, body: Json | None = None) -> Json:
        """Send a request, and return the JSON object that the proxy replies with."""
        reply = bytearray()
        self.stream(method, route, when, query, None if body is None else dumps(body), lambda got, _: reply.extend(got))
        if not isinstance(parsed := loads(bytes(reply)), dict):
            raise self._not_memoproxy(200, when)
        return parsed

    def stream(
        self, method: str, route: str, when: str, query: Query | None, body: bytes | None, receive: Receiver
    ) -> None:
        """Send a request, and pass the reply to `receive` as it arrives."""
        given = {
            "authorization": self.key and f"Bearer {self.key.strip()}",
            **{name: value for name, value in self.headers.items() if name not in BODY_HEADERS},
            "x-memo-tenant": self.tenant or self.headers.get("x-memo-tenant"),
            "content-type": "application/json",
        }
        headers = {name: value for name, value in given.items() if value}
        if not all(map(str.isprintable, headers.values())):
            raise StartupError("the key or the tenant has a control character in it")
        params = {name: value for name, value in (query or {}).items() if value is not None}

        async def send() -> None:
            data = None if body is None else io.BytesIO(body)
            # A redirect would carry the credential headers to another host.
            async with aiohttp.request(
                method,
                self.address + route,
                params=params,
                data=data,
                headers=headers,
                timeout=self.timeout,
                allow_redirects=False,
            ) as response:
                if response.status != 200 or "X-Memo-Request-Id" not in response.headers:
                    match loads(await response.read()):
                        case {"error": {"message": cause}}:
                            raise Refused(response.status, cause, when)
                    raise self._not_memoproxy(response.status, when)
                async for chunk in response.content.iter_any():
                    receive(chunk, response.content_length)

        try:
            asyncio.run(send())
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
            raise StartupError(f"--url should be like http://127.0.0.1:6366, not {self.address}") from error
        except aiohttp.ClientPayloadError as error:
            raise StartupError(f"the proxy broke off, {when}; see its log, and run the command again") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise StartupError(f"cannot reach the proxy at {self.address}: {one_line(error)}") from error

    def _not_memoproxy(self, status: int, when: str) -> StartupError:
        return StartupError(f"{self.address} did not answer as memoproxy does, {when}: status {status}")


def operator_key(storage: StorageSettings) -> str:
    """Return the operator's key, from the cluster's database or else from the data folder."""
    if not storage.database_url:
        return data_folder.operator_key(storage.data_dir)
    # This is imported late, as most commands need no database of their own.
    from proxy.backends.storage import shared_operator_key

    return shared_operator_key(storage.database_url.get_secret_value())


def root_of(url: str) -> str:
    """Return the proxy's address, given that or the base URL that its banner prints."""
    return url.rstrip("/").removesuffix("/v1").removesuffix("/me")


@contextmanager
def connect(target: Target, may_create: bool = False) -> Iterator[Connection]:
    """Connect to the proxy at `--url`, or the one that runs on the data folder, or else start one for the block.

    Only with `may_create` does a folder without data become a new one, so that a mistyped name is otherwise an error.
    """
    storage, folder, key = target.settings.storage, target.settings.storage.data_dir, target.key
    running = data_folder.served_at(folder) if storage.uses_folder else None
    if target.operator and not key:
        if target.url and root_of(target.url) != running and not is_loopback(urlsplit(target.url).hostname or ""):
            raise StartupError("the operator's key is sent to another machine only if you give it with --key")
        key = operator_key(storage)
    if address := target.url or running:
        yield Connection(root_of(address), key, target.tenant, target.headers)
    elif storage.database_url:
        # A proxy started here could have other capacities, or another embedder, and would apply them to all.
        raise StartupError(REPLICA_URL_NEEDED)
    elif not (may_create or os.access(folder / data_folder.DATABASE, os.R_OK)):
        raise StartupError(f"{folder} has no data that you can read; name the proxy with --data-dir or --url")
    else:
        from proxy.app import create_app
        from proxy.server import in_background
        from proxy.services import open_services

        logging.getLogger("memoproxy").setLevel(logging.WARNING)
        with open_services(target.settings, time.time) as services, in_background(create_app(services)) as started:
            yield Connection(started, key, target.tenant, target.headers)
