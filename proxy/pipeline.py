"""One request's path, the same for every wire API, plain or streamed."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from cache_policies.entries import NOT_FOUND, Bypass, Miss
from graph_layer.blocks import estimate_tokens
from graph_layer.reader import sought
from graph_layer.short_term.window import Limit, ShortTerm, Window
from proxy.call import Call
from proxy.credentials import Credentials
from proxy.delegations import Delegations
from proxy.delivery import Head, Part, as_follower, as_leader, from_cache
from proxy.errors import RequestError
from proxy.flights import Flights
from proxy.judge import Judge
from proxy.loading import Loading
from proxy.observing.observer import Observer
from proxy.planner import Planner
from proxy.protocols.base import Answer, dumps, overflows
from proxy.protocols.kinds import draws_retry
from proxy.reflector import Reflector
from proxy.relay import relay
from proxy.stages import Progress, Stages
from proxy.threads import Threads
from proxy.traffic import Traffic

TIMED_AS = {"glance": "exact", "repeat": "exact"}


class Pipeline:
    def __init__(
        self,
        stages: Stages,
        threads: Threads,
        credentials: Credentials,
        judge: Judge | None,
        planner: Planner,
        reflector: Reflector | None,
        observer: Observer,
        short_term: ShortTerm,
        loading: Loading,
        traffic: Traffic,
        deadline: float,
    ) -> None:
        self._stages = stages
        self._threads = threads
        self._credentials = credentials
        self._judge = judge
        self._planner = planner
        self._reflector = reflector
        self._observer = observer
        self._loading = loading
        self._traffic = traffic
        self._deadline = deadline
        self._delegations = Delegations(stages.clock)
        self._short_term = short_term
        self._flights = Flights[Part](lands=lambda part: isinstance(part, Answer))

    async def run(self, call: Call, bypass: Bypass | None) -> AsyncGenerator[Head | bytes, None]:
        if call.own_key and self._credentials.refused(call.caller.tenant):
            bypass = Bypass("key-refused")
        if self._delegations.delegated(call) and call.memory.reason in ("chat", "wrapped", "continuation"):
            call = replace(call, memory=call.memory.off("task"))
        progress = Progress(call.ask, bypass or NOT_FOUND)
        call.open_report(progress.outcome)
        due = self._due()
        if self._reflector:
            self._reflector.lend(call.caller.tenant, call.outbound.headers)
        gate = self._flights.gate((progress.ask.key(progress.ask.scope), call.controls))
        with gate as board:
            if draws_retry(call.prompt.messages):
                progress = await self._attempt(self.retire, call, progress, due)
            if not bypass or call.memory.mode != "off":
                progress = await self._attempt(self._stages.glance, call, progress, due)
            if progress.next:
                progress = await self._attempt(progress.next, call, progress, due)
            parts = self._answer(call, progress, due)
            if isinstance(progress.outcome, Miss) and not call.shadow:
                parts = board((progress.ask.scope, *progress.replay.versions.values()), parts).read()
            async with aclosing(parts):
                head = await anext(parts)
                assert isinstance(head, Head)
                deliver = as_leader if head.call is call and not head.cached else as_follower
                async for part in deliver(call, head, parts, self._stages.clock):
                    yield part

    async def _answer(self, call: Call, progress: Progress, due: float) -> AsyncGenerator[Part, None]:
        stages = self._stages
        if not (progress.answer or call.report.degraded) and stages.needs_vector(call, progress):
            self._threads.storage.offer(stages.read_ahead, progress)
            for stage in (stages.embed, stages.semantic, stages.recall):
                if not (progress.answer or call.report.degraded):
                    if stage == stages.recall and self._wants_plan(call, progress):
                        progress, due = await self._plan(call, progress), self._due()
                    progress = await self._attempt(stage, call, progress, due)
        if self._judge:
            self._judge.consider(call, progress.ask, progress.outcome)
        if progress.answer:
            call.report.used = progress.answer.tokens(call.prompt.messages)
        if call.shadow:
            pass
        elif progress.answer:
            call.report.answer = progress.answer.said
            self._delegations.note(call, progress.answer)
            for part in from_cache(call, progress.answer):
                yield part
            return
        elif call.controls.cache.only_if_cached:
            raise RequestError(504, "not_cached", "only-if-cached: no cached answer may be served.")
        elif call.memory.context_tokens:
            progress = await self._attempt(self.trim, call, progress, self._due())
        async with aclosing(self._forward(call, progress)) as parts:
            async for part in parts:
                yield part

    def _wants_plan(self, call: Call, progress: Progress) -> bool:
        recalls = call.memory.reads and call.memory.budget > 0 and any(progress.replay.versions.values())
        return recalls and not call.controls.cache.only_if_cached and self._planner.serves(call.memory.strategy)

    async def _plan(self, call: Call, progress: Progress) -> Progress:
        with call.report.timing("plan"):
            plan = await self._planner.plan(
                call.caller.tenant, call.memory.strategy, sought(call.dialogue)[1], call.outbound.headers
            )
        return replace(progress, plan=plan)

    def trim(self, call: Call, progress: Progress) -> Progress:
        plan, caller = call.memory, call.caller
        lost = partial(self._stages.reader.portrait_after, call.dialogue, progress.replay, budget=plan.budget)
        limit = Limit(
            plan.context_tokens, plan.context_mode, (caller.tenant, caller.user), lost if plan.reads else None
        )
        window = self._short_term.window(call.prompt.messages, _blocks(call, progress), limit, progress.vector)
        return replace(progress, window=window)

    def retire(self, call: Call, progress: Progress) -> Progress:
        self._observer.save()
        self._observer.traces.retire_rejected(call)
        return progress

    async def _forward(self, call: Call, progress: Progress) -> AsyncGenerator[Part, None]:
        report, window, outbound = call.report, progress.window, call.outbound
        long_term = {at: each for at, each in _blocks(call, progress).items() if at not in window.dropped}
        blocks = {at: window.blocks.get(at, "") + long_term.get(at, "") for at in {*window.blocks, *long_term}}
        if not progress.answer:
            report.memories = len(progress.recall.block.memories) if progress.recall.block else 0
            report.injected, report.basis = sum(map(estimate_tokens, blocks.values())), progress.recall.basis.dump()
        if call.shadow:
            blocks = {}
        elif blocks or window.dropped:
            outbound = replace(outbound, body=dumps(call.wire.inject(call.prompt, blocks, window.dropped)))

        async def commit(answer: Answer) -> None:
            self._delegations.note(call, answer)
            # In shadow mode, what would have been a hit is forwarded too.
            if not progress.answer:
                keeps = isinstance(progress.outcome, Miss) or call.memory.mode != "off"
                done = (
                    await self._attempt(self._stages.commit, call, progress, self._due(), answer) if keeps else progress
                )
                report.stored, report.entry = done.stored, call.entry_id if done.stored else None
                report.basis, report.used = done.basis, answer.tokens(call.prompt.messages)
            report.answer = answer.said

        if call.prompt.stream and isinstance(progress.outcome, Miss) and not call.controls.cache.no_store:
            report.entry = call.entry_id
        parts = relay(call, outbound, commit, self._credentials)
        async with aclosing(parts):
            head = await anext(parts)
            if not (blocks and isinstance(head, Head) and overflows(head.status, head.refusal)):
                yield head
                async for part in parts:
                    yield part
                return
        report.outcome, report.entry = Bypass("context-overflow"), None
        report.memory = str(
            replace(call.memory, mode="write-only" if call.memory.writes else "off", reason="context-overflow")
        )
        bare = Progress(progress.ask, report.outcome, vector=progress.vector, window=Window(window.dropped))
        async with aclosing(self._forward(call, bare)) as parts:
            async for part in parts:
                yield part

    async def _attempt(
        self, stage: Callable[..., Progress], call: Call, progress: Progress, due: float, *more: Answer
    ) -> Progress:
        """If the stage fails or is late, the request goes on without cache or recall, and says so."""
        name, report, stages = TIMED_AS.get(stage.__name__, stage.__name__), call.report, self._stages
        run = self._threads.embedding if stage == stages.embed else self._threads.storage
        # A hop to a thread and back costs as much as a whole hit. A user's own processors may block, though.
        quick = stage == stages.glance and not (stages.cache.processors.pre or stages.cache.processors.post)
        try:
            with report.timing(name), self._traffic:
                if quick:
                    progress = stage(call, progress)
                else:
                    async with asyncio.timeout_at(due):
                        if call.memory.reads and name in ("exact", "semantic", "recall", "trim"):
                            await self._loading.wait([each.id for each in call.dialogue.owners])
                        progress = await run(stage, call, progress, *more)
        except Exception as error:
            report.degrade(name, error)
            if call.memory.mode != "off" and not more:
                report.memory = str(call.memory.off("degraded"))
            progress = replace(progress, outcome=Bypass("degraded"))
        report.outcome = progress.outcome
        return progress

    def _due(self) -> float:
        return asyncio.get_running_loop().time() + self._deadline


def _blocks(call: Call, progress: Progress) -> dict[int, str]:
    """Of long-term memories, by message."""
    blocks = {at: each.text for at, each in progress.replay.blocks.items()}
    new, asked = progress.recall.block, call.prompt.asked
    return blocks | ({asked: new.text} if new and asked is not None else {})
