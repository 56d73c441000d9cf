"""Listens, prints the banner, and serves until told to stop."""

import errno
import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from proxy.app import create_app
from proxy.backends import data_folder
from proxy.backends.sql.postgres import name_of
from proxy.errors import StartupError
from proxy.http.bodies import MOST_BYTES
from proxy.observing import logs
from proxy.processes import supervise
from proxy.services import open_services
from proxy.settings import PERSONAL_USER, Settings

# How long a shutdown waits for streams to end.
GRACE = 30
# A start waits so many seconds for the vector index, which a large memory's first request needs.
LONGEST_INDEX_WAIT = 10


def serve(settings: Settings) -> None:
    # uvicorn raises the signal again once it has drained. By default that would skip saving the hit counts.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(settings.server.host, settings.server.port) as listener:
        announce = partial(print, flush=True)
        if settings.server.workers == 1:
            _serve_on(settings, listener, announce)
        else:
            supervise(settings.server.workers, partial(_serve_as_child, settings, listener), announce)


def _serve_as_child(settings: Settings, listener: socket.socket, announce: Callable[[str], None]) -> None:
    logs.configure(settings.observability.log_format, settings.observability.log_level)
    _serve_on(settings, listener, announce)


def _serve_on(settings: Settings, listener: socket.socket, announce: Callable[[str], None]) -> None:
    # Each SQL statement and socket call gives up the GIL. By default a busy thread would then keep it for 5 ms.
    sys.setswitchinterval(0.0005)
    with open_services(settings, time.time) as services:
        server, url = _server(create_app(services)), url_of(listener)
        # The first commit would otherwise wait while a large cache's counts of use are read.
        with suppress(Exception):
            services.cache.capacity.flush()
        wait([services.prepared], LONGEST_INDEX_WAIT)
        if settings.storage.uses_folder:
            data_folder.announce(settings.storage.data_dir, url)
        announce(banner(settings, url, services.identity.sign_in_link(url)))
        # What was loaded stays, and a full collection would spend a fifth of a second on it.
        gc.freeze()
        gc.set_threshold(20_000)
        server.run([listener])


@contextmanager
def in_background(app: ASGIApp) -> Iterator[str]:
    """Serve on a free loopback port from a thread, and give the URL."""
    with listen("127.0.0.1", 0) as listener:
        server = _server(app)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = url_of(listener)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def listen(host: str, port: int) -> socket.socket:
    """Open the port. This comes first, so that a taken port is reported before any model is loaded."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartupError(f"port {port} on {host} is already in use; choose another with --port") from error
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise StartupError(f"cannot listen on {host}:{port}: {cause}") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def banner(settings: Settings, url: str, sign_in: str) -> str:
    if settings.server.role == "worker":
        return f"memoproxy is ready, and does the queued work. {url} serves only /healthz, /readyz and /metrics.\n"
    storage = settings.storage
    routed = ", ".join(dict.fromkeys(deployment.model_name for deployment in settings.model_list))
    nameless = "has the cache, and no memory"
    if user := settings.memory.default_user:
        nameless = f'has the memory of the user "{user}" (memory.default_user)'
    lines = [
        "memoproxy is ready. Point your own tools at it:",
        "",
        f"  export OPENAI_BASE_URL={url}/me/v1",
        "",
        f"  Upstream   {settings.upstream.base_url}" + (f", and LiteLLM for {routed}" if routed else ""),
        f"  Data       {name_of(shared.get_secret_value()) if (shared := storage.database_url) else storage.data_dir}",
        f'  Memory     /me/v1 is the user "{PERSONAL_USER}"; an app gives each person their own with {url}/u/NAME/v1',
        f"             a request on plain /v1 that names no user {nameless}",
        f"  Dashboard  {sign_in}",
    ]
    if settings.server.role == "api":
        lines.append("  Role       api: embedding and upkeep wait for a replica with the role worker or all")
    if settings.server.shadow:
        lines.append(
            "  Shadow     nothing is served from the cache or added to prompts; see the dashboard for what would be"
        )
    return "\n".join(lines) + "\n"


def _server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        # It would log each WebSocket's URL, which can hold a name and a key.
        log_level="warning",
        server_header=False,
        proxy_headers=False,
        ws="websockets-sansio",
        ws_max_size=MOST_BYTES,
        # Longer than clients keep an idle connection, so that it is they who close it.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=GRACE,
    )
    return uvicorn.Server(config)
