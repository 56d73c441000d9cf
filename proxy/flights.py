"""Lets identical requests share one answer while it is being made."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Hashable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")


class Flight(Generic[T]):
    """Runs a generator in a task of its own, for as long as anyone reads. Each reader gets all of it."""

    def __init__(self, source: AsyncGenerator[T, None], lands: Callable[[T], bool]) -> None:
        self._lands = lands
        self._parts: list[T] = []
        self._error: Exception | None = None
        self._news = asyncio.Event()
        self._readers = 0
        self.abandoned = False
        self.landed = False
        """Its answer is made, so a request that arrives from now on is a new one."""
        self.over = False
        self._task = asyncio.create_task(self._run(source))

    async def read(self) -> AsyncGenerator[T, None]:
        self._readers += 1
        try:
            given = 0
            while given < len(self._parts) or not self.over:
                if given == len(self._parts):
                    await self._news.wait()
                    continue
                given += 1
                yield self._parts[given - 1]
            if self._error:
                raise self._error
        finally:
            self._readers -= 1
            if not self._readers and not self.over:
                self.abandoned = True
                self._task.cancel()

    async def _run(self, source: AsyncGenerator[T, None]) -> None:
        try:
            async with aclosing(source):
                async for part in source:
                    self._parts.append(part)
                    self.landed |= self._lands(part)
                    self._wake()
        except Exception as error:
            self._error = error
        finally:
            self.over = self.landed = True
            self._wake()

    def _wake(self) -> None:
        self._news.set()
        self._news.clear()


@dataclass
class _Gate(Generic[T]):
    flights: dict[Hashable, Flight[T]] = field(default_factory=dict)
    requests: int = 0


Board = Callable[[Hashable, AsyncGenerator[T, None]], Flight[T]]
"""Joins the flight for this state of the memory, or starts one from the generator."""


class Flights(Generic[T]):
    def __init__(self, lands: Callable[[T], bool]) -> None:
        self._lands = lands
        self._gates: dict[Hashable, _Gate[T]] = {}

    @contextmanager
    def gate(self, key: Hashable) -> Iterator[Board[T]]:
        """Held from before a request's lookup, so it also finds a flight that lands during that lookup."""
        gate = self._gates.setdefault(key, _Gate())
        landed = [flight for flight in gate.flights.values() if flight.landed]
        gate.requests += 1

        def board(state: Hashable, source: AsyncGenerator[T, None]) -> Flight[T]:
            flight = gate.flights.get(state)
            if flight is None or flight.abandoned or flight in landed:
                gate.flights = {other: each for other, each in gate.flights.items() if not each.over}
                flight = gate.flights[state] = Flight(source, self._lands)
            return flight

        try:
            yield board
        finally:
            gate.requests -= 1
            if not gate.requests:
                del self._gates[key]
