"""Keeps a trace of each request, written behind it, and applies the feedback on one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cache_policies.entries import Hit
from cache_policies.ports import Clock
from graph_layer.evolution.reinforcement import Reinforcement
from graph_layer.graphs import Graphs
from graph_layer.model import Basis, Owner
from proxy.backends.sql.traces import SqlTraces, Trace
from proxy.call import Call
from proxy.identity import Caller
from proxy.protocols.base import loads, said_in
from proxy.report import Report

# If the store is failing, later requests go without a trace.
MOST_UNSAVED = 10_000
RETRIED_WITHIN = 600


@dataclass
class _Open:
    report: Report
    caller: Caller
    started: float
    learns: bool
    done: bool = False


class Traces:
    def __init__(self, store: SqlTraces, graphs: Graphs, reinforcement: Reinforcement, clock: Clock) -> None:
        self.store = store
        self._graphs = graphs
        self._reinforcement = reinforcement
        self._clock = clock
        self._unsaved: dict[str, _Open] = {}
        self._saving = threading.Lock()

    @contextmanager
    def follow(self, call: Call) -> Iterator[None]:
        request = _Open(call.report, call.caller, self._clock(), call.memory.writes)
        if len(self._unsaved) < MOST_UNSAVED:
            self._unsaved[call.report.id] = request
        try:
            yield
        finally:
            request.done = True

    def save(self) -> None:
        """A client may have its answer before its request is quite done."""
        with self._saving:
            if not (ready := [each for each in list(self._unsaved.values()) if each.done or each.report.made.answer]):
                return
            self.store.add([self._trace(each) for each in ready])
            for each in ready:
                del self._unsaved[each.report.id]
            for each in ready:
                recalled = each.learns and each.report.memories and not each.report.collapsed
                if recalled and (basis := Basis.load(each.report.basis)).memories:
                    self._reinforcement.use(Owner(each.caller.tenant, each.caller.user or ""), basis)

    def get(self, tenant: str, request: str) -> Trace | None:
        self.save()
        return self.store.get(tenant, request)

    def rate(self, trace: Trace, rating: str) -> None:
        owner, basis = Owner(trace.tenant, trace.user or ""), Basis.load(trace.basis)
        with self.store.db.write():
            before = (self.store.get(trace.tenant, trace.id) or trace).rating
            self.store.rate(trace, rating, self._clock())
            if basis.memories or basis.reply:
                self._reinforcement.rate(owner, basis, before, rating)
        if rating == "good" != before:
            self._graphs.strengthen(owner.id, (*basis.memories, *basis.own), self._clock())

    def retire_rejected(self, call: Call) -> None:
        """Removes the user's recent entries whose answer is the one that this request complains of."""
        self.save()
        messages = call.prompt.messages
        spoke = next((each for each in reversed(messages) if each.role == "assistant"), None)
        complaint, said = messages[-1].text, self.store.fingerprint(said_in(spoke)) if spoke else None
        rejected = []
        for entry, fingerprint, body in self.store.recent(
            call.caller.tenant, call.caller.user, self._clock() - RETRIED_WITHIN
        ):
            # Some validators start afresh, and quote the output.
            quoted = (answer := call.wire.answer(loads(body))) and answer.messages[0].text.strip()
            if fingerprint == said or (quoted and quoted in complaint):
                rejected.append(entry)
        self.store.retire(rejected)

    def _trace(self, request: _Open) -> Trace:
        report, caller, made = request.report, request.caller, request.report.made
        hit = made.outcome if isinstance(made.outcome, Hit) else None
        # A shared entry's basis is of the user who first asked.
        basis = made.basis if not hit else hit.entry.basis if hit.entry.user == caller.user else None
        return Trace(
            id=report.id,
            tenant=caller.tenant,
            user=caller.user,
            created_at=request.started,
            cache=report.word(200) or "bypass",
            reason=report.detail(),
            entry=hit.entry.id if hit else made.entry,
            basis=basis,
            answer=self.store.fingerprint(made.answer) if made.answer else None,
        )
