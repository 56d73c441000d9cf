"""The one bridge from the event loop to blocking code."""

import asyncio
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Item = TypeVar("Item")
Arguments = TypeVarTuple("Arguments")


class Pool:
    def __init__(self, name: str, size: int) -> None:
        self._executor = ThreadPoolExecutor(size, name)

    async def __call__(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)

    def map(self, function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """For code that is already off the event loop."""
        return list(self._executor.map(function, items))

    def later(self, function: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        self._executor.submit(function, *arguments)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class Threads:
    """Apart, so that a hung embedder does not stop exact hits, and no question queues behind an import."""

    def __init__(self) -> None:
        self.storage = Pool("storage", 8)
        self.embedding = Pool("embedding", max(os.cpu_count() or 1, 2))
        self.importing = Pool("importing", min(os.cpu_count() or 1, 4))
        self.background = Pool("background", 1)

    def close(self) -> None:
        self.storage.close()
        self.embedding.close()
        self.importing.close()
        self.background.close()
