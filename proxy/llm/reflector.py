"""Has `memory.llm` reflect on each exchange that told something: one bounded call, from the durable queue.

A client's key is never stored. Where the call needs it, work that was queued before a restart waits for that client.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from cachetools import LRUCache, TTLCache

from graph_layer.evolution.reflection import Reflection, ReflectionInput, reflection_input, store_reflection
from graph_layer.evolution.upkeep import Upkeep
from graph_layer.model import Owner
from graph_layer.store import REFLECT
from proxy.backends.failures import describe
from proxy.backends.sql.database import LEASE
from proxy.backends.sql.jobs import SqlJobs
from proxy.backends.sql.tallies import ALWAYS, SqlTallies
from proxy.llm.asking import Asker, NoAnswerError
from proxy.settings import Settings

log = logging.getLogger("memoproxy")

AT_ONCE, EVERY, MOST_KEYS = 4, 0.25, 10_000
OUTCOMES = ("answered", "bad_json", "timeouts", "errors")


class Reflector:
    """Works through the queue of exchanges that `memory.llm` is to read, a few owners at a time."""

    def __init__(self, settings: Settings, asker: Asker, upkeep: Upkeep, jobs: SqlJobs, counts: SqlTallies) -> None:
        self._model = str(settings.memory.llm)
        self._timeout = settings.memory.llm_timeout
        self._asker = asker
        self._upkeep = upkeep
        self._jobs = jobs
        self._counts = counts
        direct = asker.upstreams.direct
        self._needs_key = direct.endpoint.wants_client_key and asker.upstreams.of(self._model) is direct
        self._keys: LRUCache[tuple[str, str | None], Mapping[str, str]] = LRUCache(MOST_KEYS)
        self._running: dict[Owner, asyncio.Task[None]] = {}
        self._elsewhere: TTLCache[Owner, bool] = TTLCache(MOST_KEYS, 8 * EVERY)
        """Another replica has just been found at their work, so those behind them in the queue get a turn."""
        self._awaited: list[Owner] = []
        """Their work is waited for even while another replica has it."""

    def provide_credentials(self, tenant: str, verified_user: str | None, headers: Mapping[str, str]) -> None:
        """Take note of a request's key, for that tenant's own work. One user's token serves only that user's."""
        self._keys[tenant, verified_user] = self._asker.upstreams.roles.on_behalf(headers)

    async def run(self) -> None:
        """Work until cancelled. A call that is cut off then stays queued."""
        try:
            while True:
                await asyncio.sleep(EVERY)
                with suppress(Exception):
                    for owner in await asyncio.to_thread(self._jobs.owners, REFLECT, self._upkeep.clock()):
                        if len(self._running) < AT_ONCE and owner not in self._elsewhere:
                            self._start(owner)
        finally:
            for task in (tasks := list(self._running.values())):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def drain(self, owner: Owner) -> None:
        self._awaited.append(owner)
        try:
            # One that is running may just have found the queue empty.
            for _ in range(2):
                if task := self._start(owner):
                    await asyncio.wait([task])
        finally:
            self._awaited.remove(owner)

    def _key_for(self, owner: Owner) -> Mapping[str, str] | None:
        own = self._keys.get((owner.tenant, owner.name)) if owner.kind == "user" else None
        return own or self._keys.get((owner.tenant, None))

    def _start(self, owner: Owner) -> asyncio.Task[None] | None:
        if owner not in self._running and (self._key_for(owner) is not None or not self._needs_key):
            self._running[owner] = asyncio.create_task(self._work(owner))
        return self._running.get(owner)

    async def _work(self, owner: Owner) -> None:
        """Do an owner's jobs one at a time, since each builds on the summaries that the last one left."""
        try:
            while await self._step(owner):
                pass
        except Exception as error:
            log.warning("Reflecting failed: %s", describe(error))
        finally:
            del self._running[owner]

    async def _step(self, owner: Owner) -> bool:
        """Do the owner's next job, and return whether there may be more to do here."""
        stack, lease = ExitStack(), self._jobs.lease(REFLECT, [owner], self._timeout + LEASE)
        try:
            if not await asyncio.to_thread(stack.enter_context, lease):
                self._elsewhere[owner] = True
                await asyncio.sleep(EVERY if owner in self._awaited else 0)
                return owner in self._awaited
            if ids := await asyncio.to_thread(self._jobs.waiting, owner.id, REFLECT, 1, now=self._upkeep.clock()):
                try:
                    await self._reflect(owner, ids[0])
                except Exception as error:
                    await asyncio.to_thread(self._jobs.fail, REFLECT, ids[0], self._upkeep.clock(), error)
            return bool(ids)
        finally:
            await asyncio.to_thread(stack.close)

    async def _reflect(self, owner: Owner, memory_id: str) -> None:
        """Do one job, or raise. A model that answers, but not as it was asked to, is not asked again."""
        matter = await asyncio.to_thread(reflection_input, self._upkeep, owner, memory_id)
        if not matter:
            await asyncio.to_thread(self._jobs.discard, REFLECT, [memory_id])
            return
        reply, outcome = await self._ask(matter), "answered"
        try:
            reflection = Reflection.read(reply)
        except ValueError:
            log.warning("memory.llm did not answer with the JSON that it was asked for.")
            outcome = "bad_json"
        else:
            await asyncio.to_thread(store_reflection, self._upkeep, matter, reflection)
        await asyncio.to_thread(self._jobs.finish, REFLECT, [memory_id])
        await asyncio.to_thread(self._upkeep.trim, owner)
        await self._count(owner, outcome)

    async def _ask(self, matter: ReflectionInput) -> str:
        try:
            async with asyncio.timeout(self._timeout):
                owner = matter.owner
                return await self._asker.ask(owner.tenant, self._model, matter.prompt, self._key_for(owner) or {})
        except Exception as error:
            log.warning("memory.llm did not answer: %s", error if isinstance(error, NoAnswerError) else describe(error))
            await self._count(matter.owner, "timeouts" if isinstance(error, TimeoutError) else "errors")
            raise

    async def _count(self, owner: Owner, outcome: str) -> None:
        await asyncio.to_thread(self._counts.add, [(owner.tenant, ALWAYS, 0, f"llm.{outcome}", 1)])
