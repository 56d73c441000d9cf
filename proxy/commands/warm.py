"""`memoproxy warm`: preloads questions and answers, through the running proxy or one started for the purpose."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp
from tqdm import tqdm

from proxy import data_folder
from proxy.commands.tables import Table
from proxy.errors import StartupError, one_line
from proxy.protocols.base import Json, loads
from proxy.settings import Settings

COLUMNS = {
    "question": ("questions", "prompt", "query", "q", "问题", "提问"),
    "answer": ("answers", "response", "completion", "reply", "a", "答案", "回答"),
}
BATCH = 50


def warm(file: Path, request: Json, key: str | None, url: str | None, settings: Settings) -> int:
    """Gives 1 if any row was skipped."""
    table = Table(file, COLUMNS)
    with _proxy(url, settings) as address:
        loaded = asyncio.run(_send(table, request, key, address))
    print(f"Loaded {loaded} answers for the model {request['model']}; skipped {table.skipped}.")
    if not key and not settings.auth.keys:
        print("They serve only clients that send no key. To load them for a key, set OPENAI_API_KEY.")
    return 1 if table.skipped else 0


@contextmanager
def _proxy(url: str | None, settings: Settings) -> Iterator[str]:
    if address := url or data_folder.served_at(settings.storage.data_dir):
        yield address.rstrip("/").removesuffix("/v1")
    else:
        from proxy.app import create_app
        from proxy.server import in_background
        from proxy.services import open_services

        logging.getLogger("memoproxy").setLevel(logging.WARNING)
        with open_services(settings, time.time) as services, in_background(create_app(services)) as started:
            yield started


async def _send(table: Table, request: Json, key: str | None, address: str) -> int:
    loaded = 0
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with aiohttp.ClientSession(headers=headers) as session:
        with tqdm(total=len(table.rows), unit="row", disable=None) as progress:
            for start in range(0, len(table.rows), BATCH):
                rows = table.rows[start : start + BATCH]
                body = {"request": request, "entries": [row.values for row in rows]}
                try:
                    async with session.post(f"{address}/api/cache/entries", json=body) as response:
                        reply = loads(await response.read()) or {}
                except aiohttp.ClientError as error:
                    raise StartupError(f"cannot reach the proxy at {address}: {one_line(error)}") from error
                if response.status != 200:
                    cause = reply.get("error", {}).get("message", f"status {response.status}")
                    raise StartupError(f"the proxy refused, after {loaded} rows: {cause}")
                for row, result in zip(rows, reply["results"], strict=True):
                    if result["refused"]:
                        table.skip(row.line, f"it may not be cached ({result['refused']})")
                    loaded += not result["refused"]
                progress.update(len(rows))
    return loaded
