"""Brings an owner's graph and vectors into RAM apart from the requests, so that a large one holds up no other user."""

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future

from proxy.threads import Pool

# After so many seconds of loading, requests go on at once without the memory, and do not each wait out the deadline.
PATIENCE = 2


class Loading:
    def __init__(self, loaded: Callable[[str], bool], load: Callable[[str], None], pool: Pool, deadline: float) -> None:
        self._loaded = loaded
        self._load = load
        self._pool = pool
        self._patience = PATIENCE * deadline
        self._running: dict[str, tuple[Future[None], float]] = {}

    async def wait(self, owners: Iterable[str]) -> None:
        for owner in owners:
            if owner not in self._running and not self._loaded(owner):
                self._running[owner] = self._pool.later(self._load, owner), time.monotonic()
                self._running[owner][0].add_done_callback(lambda _, done=owner: self._running.pop(done))  # type: ignore[misc]
            if running := self._running.get(owner):
                if time.monotonic() - running[1] > self._patience:
                    raise TimeoutError("the memory is still loading")
                await asyncio.shield(asyncio.wrap_future(running[0]))
