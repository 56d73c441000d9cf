"""Gives the benchmarks a proxy in a process of its own, an instant upstream, and the evaluation sets."""

import gzip
import http.client
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from proxy.server import in_background


@dataclass(frozen=True)
class Reply:
    """Holds a response of the proxy, and how long it took."""

    headers: http.client.HTTPMessage
    body: Any
    seconds: float

    @property
    def hit(self) -> bool:
        return self.headers["X-Memo-Cache"] in ("hit", "semantic-hit")

    @property
    def text(self) -> str:
        return str(self.body["choices"][0]["message"]["content"])


class Client:
    """Sends requests over one connection, and raises an error if a response failed or was degraded."""

    def __init__(self, address: str, pid: int = 0, key: str = "") -> None:
        self.address, self.pid = address, pid
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self._connection = http.client.HTTPConnection(address)

    def send(self, method: str, path: str, body: object = None) -> Reply:
        started = time.perf_counter()
        self._connection.request(method, path, json.dumps(body), self._headers)
        response = self._connection.getresponse()
        raw = response.read()
        if response.status != 200 or response.headers["X-Memo-Degraded"]:
            raise RuntimeError(f"{path}: {response.status} {response.headers['X-Memo-Degraded']} {raw[:300]!r}")
        return Reply(response.headers, json.loads(raw), time.perf_counter() - started)

    def hang_up(self) -> None:
        """Close the connection before a long pause, in which the proxy would. The next request opens another."""
        self._connection.close()

    def chat(self, text: str, **fields: object) -> Reply:
        body = {"model": "bench", "messages": [{"role": "user", "content": text}], **fields}
        return self.send("POST", "/me/v1/chat/completions", body)

    def load(self, conversation: dict[str, Any]) -> dict[str, str]:
        """Make a conversation the memory of the user named by its id, and return each turn's memory id."""
        ids: dict[str, str] = {}
        for number, session in enumerate(conversation["sessions"]):
            turns = session["turns"]
            messages = [
                {"content": turn["text"], "created_at": session["date"]}
                | (
                    {"role": who}
                    if (who := turn["speaker"]) in ("user", "assistant")
                    else {"role": "user", "name": who}
                )
                for turn in turns
            ]
            body = {"user_id": conversation["id"], "conversation_id": str(number), "messages": messages}
            results = self.send("POST", "/api/memories", body).body["results"]
            ids |= {turn["id"]: result["id"] for turn, result in zip(turns, results, strict=True)}
        return ids


@contextmanager
def proxy(upstream: str, data_dir: Path | None = None, **environment: str) -> Iterator[Client]:
    with TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "proxy",
            "serve",
            "--port",
            "0",
            "--data-dir",
            str(data_dir or folder),
            "--upstream",
            upstream,
        ]
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            try:
                assert process.stdout
                found = (re.search(rb"OPENAI_BASE_URL=http://([^/]+)/", line) for line in process.stdout)
                yield Client(next(filter(None, found))[1].decode(), process.pid)
            finally:
                process.terminate()


@contextmanager
def instant_upstream(echo: bool | Literal["all"] = False) -> Iterator[str]:
    """Run an upstream that answers at once.

    With `echo`, every model but `brief` answers with the last message, or with all of them as JSON.
    """
    numbers = count(1)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            body = await Request(scope, receive).body()
            request = json.loads(body) if echo and body else {}
            sent = None if request.get("model") == "brief" else request.get("messages")
            text = (
                f"Answer {next(numbers)}." if not sent else json.dumps(sent) if echo == "all" else sent[-1]["content"]
            )
            message = {"role": "assistant", "content": text}
            await JSONResponse({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})(
                scope, receive, send
            )

    with in_background(answer) as url:
        yield f"{url}/v1"


def rows(folder: Path, stem: str) -> list[Any]:
    """Read the rows of `stem.jsonl`, which may be gzipped."""
    (file,) = folder.glob(f"{stem}.jsonl*")
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    return [json.loads(line) for line in data.splitlines()]
