"""Makes a trace of each request, and applies the feedback on one."""

import threading
from collections import deque
from collections.abc import Sequence

from cache_policies.entries import Hit, Miss
from cache_policies.language import storable
from cache_policies.ports import Clock
from graph_layer.evolution.reinforcement import Reinforcement
from graph_layer.graphs import Graphs
from graph_layer.model import Basis, Owner
from proxy.backends.sql.memories import SqlMemories
from proxy.backends.sql.traces import SqlTraces, Trace
from proxy.call import Call
from proxy.identity import Caller
from proxy.observing.tallies import LONGEST_MODEL
from proxy.protocols.base import Json, dumps, loads, said_in
from proxy.report import Report

RETRIED_WITHIN = 600
# Under a load that leaves no time for them, the oldest recalls teach the graph nothing.
MOST_USED = 500
MOST_FIELDS, LONGEST_FIELD = 10, 60


class Traces:
    def __init__(self, store: SqlTraces, memories: SqlMemories, graphs: Graphs, clock: Clock) -> None:
        self.store = store
        self._memories = memories
        self._graphs = graphs
        self._reinforcement = Reinforcement(memories, clock)
        self._used: deque[tuple[Owner, Basis]] = deque(maxlen=MOST_USED)
        self._reinforcing = threading.Lock()
        self._clock = clock

    def add(self, reports: Sequence[tuple[Caller, Report]]) -> None:
        self.store.add([self._trace(*each) for each in reports])
        for caller, report in reports:
            recalled = report.learns and report.memories and not report.collapsed
            if recalled and report.answer and (basis := Basis.load(report.basis)).memories:
                self._used.append((Owner(caller.tenant, caller.user or ""), basis))

    def reinforce(self, most: int = MOST_USED) -> bool:
        """Teaches the graphs what was recalled together. Says whether more is waiting."""
        with self._reinforcing:
            for _ in range(min(most, len(self._used))):
                self._reinforcement.use(*self._used.popleft())
        return bool(self._used)

    def rate(self, trace: Trace, rating: str) -> None:
        self.reinforce()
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

    def _trace(self, caller: Caller, report: Report) -> Trace:
        made = report.made
        hit = made.outcome if isinstance(made.outcome, Hit) else None
        # A shared entry's basis is of the user who first asked.
        basis = made.basis if not hit else hit.entry.basis if hit.entry.user == caller.user else None
        return Trace(
            id=report.id,
            tenant=caller.tenant,
            user=caller.user,
            created_at=report.began,
            cache=report.word(report.status) or "bypass",
            reason=report.detail(),
            entry=hit.entry.id if hit else made.entry,
            basis=basis,
            answer=self.store.fingerprint(made.answer) if made.answer else None,
            details=dumps(self._details(caller, report)).decode(),
        )

    def _details(self, caller: Caller, report: Report) -> Json:
        outcome, made = report.made.outcome, report.made
        details: Json = {
            "route": report.route,
            "model": report.model[:LONGEST_MODEL],
            "status": report.status,
            "memory": report.memory,
            "milliseconds": round(report.seconds * 1000, 2),
            "timings": {stage: round(took * 1000, 2) for stage, took in report.timings.items()},
            "tokens": {"input": made.used.input, "output": made.used.output, "injected": made.injected},
        }
        rare = {"shadow": report.shadow, "collapsed": report.collapsed, "degraded": report.degraded}
        if isinstance(outcome, Hit | Miss) and outcome.similarity:
            details["similarity"] = round(outcome.similarity, 4)
        if isinstance(outcome, Miss):
            details["nearest"] = outcome.nearest.id if outcome.nearest and outcome.similarity else None
            named = outcome.why.asked[:MOST_FIELDS] if outcome.reason == "field" else ()
            details["fields"] = [storable(name[:LONGEST_FIELD]) for name in named]
        if report.question and caller.user and not (isinstance(outcome, Hit) and outcome.similarity is None):
            # The words are found again by this while they are remembered. An exact hit's are its entry's.
            details["said"] = self._memories.text_digest(Owner(caller.tenant, caller.user).id, report.question.strip())
        return details | {name: value for name, value in rare.items() if value}
