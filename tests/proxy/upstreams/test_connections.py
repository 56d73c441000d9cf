import asyncio
import os
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import pytest

from proxy.settings import Settings
from proxy.upstreams.endpoints import anthropic_endpoint


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def socks(upstream):
    """A SOCKS5 server that notes each host that is asked for, and connects to the scripted upstream instead."""

    async def pipe(source, target):
        loop = asyncio.get_running_loop()
        while data := await loop.sock_recv(source, 65_536):
            await loop.sock_sendall(target, data)
        target.shutdown(socket.SHUT_WR)

    async def both_ways(one, other):
        for end in (one, other):
            end.setblocking(False)
        await asyncio.gather(pipe(one, other), pipe(other, one), return_exceptions=True)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(257)
            self.request.sendall(b"\5\0")
            server.hosts.append(self.request.recv(262)[5:-2].decode())
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", urlsplit(upstream.url).port)) as target:
                asyncio.run(both_ways(self.request, target))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.hosts, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_all_proxy_may_be_an_http_proxy(stopped, upstream, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", urlsplit(upstream.url).netloc)
    assert stopped.start(upstream={"base_url": "http://llm.invalid/v1"}).chat("Hello").text == "Reply 1."
    assert upstream.last.headers["host"] == "llm.invalid"


def test_all_proxy_may_be_a_socks_proxy(stopped, socks, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks5h://127.0.0.1:{socks.server_address[1]}")
    assert stopped.start(upstream={"base_url": "http://llm.invalid/v1"}).chat("Hello").text == "Reply 1."
    assert socks.hosts == ["llm.invalid"]


def test_a_base_url_needs_no_path(stopped, upstream):
    stopped.start(upstream={"base_url": upstream.url.removesuffix("v1")}).chat("Hello")
    assert upstream.last.target == "/chat/completions"
    settings = Settings(upstream={"anthropic_base_url": "https://api.anthropic.com"})
    assert anthropic_endpoint(settings).url == "https://api.anthropic.com/v1"
