"""Takes one request along its whole path, which is the same for every wire API, plain or streamed."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from cache_policies.answers.entries import NOT_FOUND, Bypass, Miss
from cache_policies.ports import Clock, Embedder, Vector
from proxy.llm.judge import Judge
from proxy.llm.reflector import Reflector
from proxy.pipeline.call import Call
from proxy.pipeline.delivery import CallHead, Part, Response, deliver
from proxy.pipeline.feedback import COMPLAINED_WITHIN, DISPUTED_WITHIN, FeedbackHandler, may_dispute
from proxy.pipeline.flights import Board, Flights
from proxy.pipeline.lookup import WRITE_PENDING, Lookup, Lookups
from proxy.pipeline.modes import Mode
from proxy.pipeline.peers import Peers
from proxy.pipeline.pending_writes import PendingWrites
from proxy.pipeline.prompting import PreparedCall, Prompter
from proxy.pipeline.purposes import EMBED, Purposes
from proxy.pipeline.read_ahead import ReadAhead
from proxy.pipeline.resampling import Resampling
from proxy.pipeline.retractions import Retractions, announced
from proxy.pipeline.reuse import CHANCE, Reuse
from proxy.pipeline.steps import DEGRADED, Step, StepRunner, Steps
from proxy.pipeline.write_queue import WriteQueue
from proxy.protocols.base import Answer
from proxy.protocols.kinds import rejects_output

CACHE_OFF = Bypass("off")
RETIRE = Step("retire")
# A hop to a thread and back costs as much as a whole exact hit, so reads by key from SQLite take none.
QUICK_EXACT, BLOCKING_EXACT = Step("exact", runs_in="event loop"), Step("exact")
FINISH_EXACT = Step("exact", uses_read_ahead=True)
SEMANTIC = Step("semantic", uses_read_ahead=True)
RECALL = Step("recall", uses_read_ahead=True)


@dataclass(frozen=True)
class Pipeline:
    """Answers a call from the cache, or from the upstream with its user's memories."""

    runner: StepRunner
    peers: Peers
    writes: WriteQueue
    feedback: FeedbackHandler
    resampling: Resampling
    lookups: Lookups
    embedder: Embedder
    reuse: Reuse
    retractions: Retractions
    prompter: Prompter
    mode: Mode
    judge: Judge | None
    reflector: Reflector | None
    clock: Clock
    purposes: Purposes
    read_ahead: ReadAhead
    pending: PendingWrites
    flights: Flights[Part] = field(default_factory=lambda: Flights[Part](lands=lambda part: isinstance(part, Answer)))

    async def run(self, call: Call) -> Response:
        """Yield the head of the response, and then its body."""
        call, steps = self.peers.classify(call), self.runner.start(call.report)
        call.open_report(call.bypass or NOT_FOUND)

        # 0. Tell a person's chat from a program's job and from role play, since the cache's keys depend on that.
        call, vectors = await self.purposes.decide(call, steps)
        if not call.undecided:
            call.open_report(call.bypass or NOT_FOUND)
        call.report.key = call.ask.key(call.ask.scope)
        with (
            self.resampling.in_flight(call) as resample,
            self.flights.gate((call.report.key, call.controls)) as join_flight,
        ):
            # 1. Catch up on what this caller has said before.
            bypass = await self._catch_up(call, steps)

            # 2. Look for the very same request.
            lookup = await self._look_up_exactly(call, bypass, resample, steps)
            call = lookup.call
            if self.reflector:
                self.reflector.provide_credentials(call.caller.tenant, call.verified_user, call.outbound.headers)

            # 3. On a miss, share the remaining steps with any identical request that is in flight.
            answer = partial(self._answer, lookup, vectors, steps)
            shares = isinstance(lookup.outcome, Miss) and self.mode.shares_flights and not lookup.ask.resample
            parts = _shared(lookup, join_flight, answer) if shares else answer()
            async with aclosing(parts):
                async for part in deliver(call, parts, self.clock):
                    yield part

    async def _answer(self, lookup: Lookup, vectors: Mapping[str, Vector], steps: Steps) -> AsyncGenerator[Part, None]:
        call, vector, recall = lookup.call, None, None

        # 4. Embed the question, once for the cache and the memory. "That's wrong" retires the last answer.
        disputing = may_dispute(call) and lookup.outcome != CACHE_OFF
        cache_wants = self.reuse.applies(lookup) or self.lookups.wants_vector(lookup)
        wanted = cache_wants or call.recalls or call.may_retract or disputing
        if wanted and not (lookup.answer or call.report.degraded):
            vector = vectors.get(lookup.ask.question)
            if vector is None:
                vector = await steps.run(EMBED, self.embedder.embed, lookup.ask.question)
        if vector is not None and disputing and self.feedback.disputes(call, vector):
            await self._reject(call, steps, DISPUTED_WITHIN)
        if vector is not None:
            await self.read_ahead.prepare(lookup, steps)
        # If it asks to forget something, do that now.
        lookup = await self.retractions.heed(lookup, vector, steps)

        # 5. Unless it asks for chance, look for a question that means the same.
        if vector is not None and self.reuse.applies(lookup):
            lookup = await self.reuse.limit(lookup, vector, steps)
        if vector is not None and self.lookups.wants_vector(lookup) and not call.report.degraded:
            lookup = await steps.run(SEMANTIC, self.lookups.semantic, lookup, vector) or lookup

        # 6. Recall the memories that bear on it.
        if vector is not None and call.memory.reads and not (lookup.answer or call.report.degraded):
            plan = await self.prompter.plan(lookup, steps)
            recall = await steps.run(RECALL, self.prompter.recall, lookup, vector, plan)

        lookup, recall = lookup.report_outcome(), announced(lookup, recall)
        if self.judge:
            self.judge.consider(lookup.ask, lookup.outcome, call.outbound.headers)

        # 7. Serve the hit. Or else trim the history, forward the request, and commit the exchange.
        try:
            if not lookup.answer:
                await self.pending.mark(call, vector)
            async with aclosing(self.mode.respond(PreparedCall.of(lookup, vector, recall), steps)) as parts:
                async for part in parts:
                    yield part
        finally:
            self.pending.abandon(call)

    async def _catch_up(self, call: Call, steps: Steps) -> Bypass | None:
        """Wait for the caller's late writes, and act on a complaint. Return why the cache is bypassed, if it is."""
        # What the caller has said but is not stored yet could make any of their answers stale.
        caught_up = await self.writes.caught_up(call.caller, self.runner.deadline / 2)
        if rejects_output(call.prompt.messages):
            await self._reject(call, steps, COMPLAINED_WITHIN)
        if call.report.degraded:
            return DEGRADED
        return call.bypass or (None if caught_up else WRITE_PENDING)

    async def _reject(self, call: Call, steps: Steps, within: float) -> None:
        reject = partial(self.feedback.reject, call, within)
        # The replica that served the rejected answer may not have saved its trace yet.
        self.peers.repeat_when_traces_arrive(lambda: self.runner.threads.storage.submit(reject))
        await steps.run(RETIRE, reject)
        steps.working_set = None

    async def _look_up_exactly(self, call: Call, bypass: Bypass | None, resample: bool, steps: Steps) -> Lookup:
        step = BLOCKING_EXACT if self.lookups.may_block else QUICK_EXACT
        lookup = await steps.run(step, self.lookups.exact, call, bypass, resample) or Lookup(call, call.ask, DEGRADED)
        if lookup.call is not call:
            lookup.call.open_report(lookup.outcome)
        if not lookup.finished:
            await self.read_ahead.prepare(lookup, steps)
            lookup = await steps.run(FINISH_EXACT, self.lookups.finish_exact, lookup) or lookup
        return lookup.report_outcome()


async def _shared(
    lookup: Lookup, join_flight: Board[Part], answer: Callable[[], AsyncGenerator[Part, None]]
) -> AsyncGenerator[Part, None]:
    """Yield the answer of an identical request in flight, or else this request's own. Chance is never shared."""
    state = (lookup.ask.in_full().scope, *lookup.memory_state.versions.values())
    async with aclosing(join_flight(state, answer()).read()) as parts:
        head = await anext(parts)
        assert isinstance(head, CallHead)
        if head.call is lookup.call or head.call.report.outcome != CHANCE:
            yield head
            async for part in parts:
                yield part
            return
    async with aclosing(answer()) as parts:
        async for part in parts:
            yield part
