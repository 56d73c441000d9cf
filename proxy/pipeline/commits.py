"""Queues an exchange's commit. The client waits for it until the deadline, or longer while the queue is full."""

import asyncio
import time
from dataclasses import dataclass, replace
from functools import partial

from cache_policies.answers.entries import Bypass
from cache_policies.text.masking import holds_secret
from graph_layer.recall.reader import MemoryState
from proxy.background.traffic import Traffic
from proxy.observing.report import Result
from proxy.pipeline.exchanges import ExchangeRecorder
from proxy.pipeline.peers import Peers
from proxy.pipeline.prompting import PreparedCall
from proxy.pipeline.purposes import Purposes
from proxy.pipeline.steps import DEGRADED
from proxy.pipeline.write_queue import Write, WriteQueue
from proxy.protocols.base import Answer


@dataclass(frozen=True)
class Committer:
    """Hands each exchange to the write queue. `ExchangeRecorder` has the transaction itself."""

    recorder: ExchangeRecorder
    queue: WriteQueue
    peers: Peers
    traffic: Traffic
    deadline: float
    purposes: Purposes

    async def commit(self, prepared: PreparedCall, answer: Answer) -> None:
        call, report = prepared.call, prepared.call.report
        self.peers.note_tool_calls(call, answer)
        if cached := prepared.lookup.answer:
            # A hit was forwarded all the same, as in shadow mode. It leaves no entry, and a rating is of the hit.
            report.answer_content = cached.content
            texts = (answer.text, *(message.text for message in call.prompt.messages))
            if not (call.controls.cache.no_store or await asyncio.to_thread(any, map(holds_secret, texts))):
                report.real_answer = answer.text
            return
        report.result = Result()
        if call.memory.mode != "off" or call.undecided or prepared.lookup.outcome != Bypass("off"):
            await self._write(prepared, answer)
        report.tokens, report.answer_content = answer.tokens(call.prompt.messages), answer.content
        report.answer_model = answer.model

    async def _write(self, prepared: PreparedCall, answer: Answer) -> None:
        call, report = prepared.call, prepared.call.report
        began = time.monotonic()

        def attempt(what: PreparedCall) -> None:
            report.result = self.recorder.record(self._decided(what, time.monotonic() - began), answer)

        # A second attempt leaves out what can be made again, and so cannot fail on that: the entry and the vector.
        essentials = replace(prepared, lookup=replace(prepared.lookup, outcome=DEGRADED), vector=None)
        retry = partial(attempt, essentials) if call.memory.writes or call.undecided else None
        write = Write(partial(attempt, prepared), len(call.raw), retry)
        report.write_ended = write.ended
        try:
            with report.timer.step("commit"), self.traffic:
                await self.queue.submit(call.caller, write, self.deadline)
        except Exception as error:
            report.degrade("commit", error)
            report.outcome = DEGRADED

    def _decided(self, prepared: PreparedCall, waited: float) -> PreparedCall:
        """Decide what a request is, if it had no time for that. It blocks."""
        if not prepared.call.undecided:
            return prepared
        call, lookup = self.purposes.decide_at_commit(prepared.call, waited), prepared.lookup
        # What was read of the person's memory says nothing of a story's.
        state = MemoryState() if call.memory.story else lookup.memory_state
        return replace(prepared, lookup=replace(lookup, call=call, memory_state=state))
