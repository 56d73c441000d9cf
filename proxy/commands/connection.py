"""How a command reaches the proxy: the running one, or one started for the purpose."""

import asyncio
import io
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import aiohttp

from proxy import data_folder
from proxy.errors import StartupError, one_line
from proxy.protocols.base import Json, dumps, loads
from proxy.settings import Settings

# A reply takes as long as its embedding does.
TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)


@dataclass(frozen=True)
class Connection:
    address: str
    key: str | None

    def ask(self, route: str, body: Json | None, when: str) -> list[Json]:
        """Posts the body, if any, and gives the reply's results. `when` tells, in a refusal, how far it had got."""
        try:
            status, reply = asyncio.run(self._send(route, body))
        except aiohttp.ClientError as error:
            raise StartupError(f"cannot reach the proxy at {self.address}: {one_line(error)}") from error
        match loads(reply):
            case {"results": list(results)} if status == 200:
                return results
            case {"error": {"message": cause}}:
                raise StartupError(f"the proxy refused, {when}: {cause}")
        raise StartupError(f"{self.address} did not answer as memoproxy does, {when}: status {status}")

    async def _send(self, route: str, body: Json | None) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        method, data = ("GET", None) if body is None else ("POST", io.BytesIO(dumps(body)))
        async with aiohttp.request(
            method, self.address + route, data=data, headers=headers, timeout=TIMEOUT
        ) as response:
            return response.status, await response.read()


@contextmanager
def connect(url: str | None, key: str | None, settings: Settings) -> Iterator[Connection]:
    if address := url or data_folder.served_at(settings.storage.data_dir):
        yield Connection(address.rstrip("/").removesuffix("/v1"), key)
    else:
        from proxy.app import create_app
        from proxy.server import in_background
        from proxy.services import open_services

        logging.getLogger("memoproxy").setLevel(logging.WARNING)
        with open_services(settings, time.time) as services, in_background(create_app(services)) as started:
            yield Connection(started, key)
