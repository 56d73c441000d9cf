"""Sends a prepared request upstream, and sends it again if the upstream refuses something that the proxy did to it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from cache_policies.answers.entries import Bypass, Miss
from graph_layer.recall.reader import Recall
from graph_layer.recall.wording import estimate_tokens
from proxy.access.credentials import Credentials
from proxy.observing.report import MemoryUse, Result
from proxy.pipeline.commits import Committer
from proxy.pipeline.delivery import CallHead, Part
from proxy.pipeline.prompting import PreparedCall
from proxy.pipeline.relay import Relay
from proxy.protocols.base import dumps, loads

# Each time, the wire API may undo one more of the proxy's changes.
MOST_MENDS = 8


@dataclass(frozen=True)
class _Attempt:
    prepared: PreparedCall
    body: bytes
    has_blocks: bool
    mends_left: int = MOST_MENDS


@dataclass(frozen=True)
class Forwarder:
    """Relays the upstream's reply, and commits the exchange before the client sees its end."""

    committer: Committer
    credentials: Credentials

    async def forward(self, prepared: PreparedCall) -> AsyncGenerator[Part, None]:
        another: _Attempt | None = _first_attempt(prepared)
        while attempt := another:
            relay, another = self._relay(attempt.prepared), None
            async with aclosing(relay.send(attempt.body, look_for_fault=attempt.has_blocks)) as parts:
                async for part in parts:
                    if isinstance(part, CallHead) and (another := _next_attempt(attempt, part)):
                        break
                    yield part

    def forward_untouched(self, prepared: PreparedCall) -> AsyncGenerator[Part, None]:
        """Send the client's own bytes once, and add nothing to the reply, not even the error for a broken stream."""
        _report_prompt(prepared, prepared.blocks())
        return replace(self._relay(prepared), marks_early_end=False).send(prepared.call.raw, look_for_fault=False)

    def _relay(self, prepared: PreparedCall) -> Relay:
        return Relay(prepared.call, partial(self.committer.commit, prepared), self.credentials)


def _first_attempt(prepared: PreparedCall) -> _Attempt:
    call, blocks, dropped = prepared.call, prepared.blocks(), prepared.window.dropped
    _report_prompt(prepared, blocks)
    body = dumps(call.wire.inject(call.prompt, blocks, dropped)) if blocks or dropped else call.raw
    return _Attempt(prepared, body, bool(blocks))


def _next_attempt(attempt: _Attempt, head: CallHead) -> _Attempt | None:
    """Return what to send instead after this reply, or `None` if the reply is the client's to see."""
    call = attempt.prepared.call
    mendable = head.refusal and attempt.mends_left
    if mendable and (mended := call.wire.mend(loads(attempt.body), head.status, head.refusal)):
        return replace(attempt, body=dumps(mended), mends_left=attempt.mends_left - 1)
    return _first_attempt(_without_blocks(attempt.prepared, head.fault)) if head.fault else None


def _without_blocks(prepared: PreparedCall, fault: str) -> PreparedCall:
    """Take the blocks out of a prompt that was too long or was filtered. Its answer is remembered but not cached."""
    call, lookup = prepared.call, prepared.lookup
    call.report.outcome = Bypass(fault)
    call.report.memory = MemoryUse("write-only" if call.memory.writes else "off", fault)
    lookup = replace(lookup, outcome=Bypass(fault), memory_state=replace(lookup.memory_state, blocks={}))
    return PreparedCall(lookup, prepared.vector, Recall(), replace(prepared.window, blocks={}))


def _report_prompt(prepared: PreparedCall, blocks: dict[int, str]) -> None:
    call, report, block = prepared.call, prepared.call.report, prepared.recall.block
    report.sent = prepared.sent
    if prepared.lookup.answer or not report.memory:
        return
    injected = sum(map(estimate_tokens, blocks.values()))
    report.memory = replace(report.memory, recalled=len(block.memories) if block else 0, injected=injected)
    # A stream's headers leave before its commit, so they name the entry that it is going to have.
    names_entry = call.prompt.stream and isinstance(prepared.lookup.outcome, Miss) and not call.controls.cache.no_store
    report.result = Result(call.entry_id if names_entry else None, prepared.recall.basis.dump())
