"""Asks the cache about a call, in its two tiers, and records a hit. `AnswerCache` decides what may be served."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cache_policies.answers.cache import AnswerCache
from cache_policies.answers.entries import NOT_FOUND, Ask, Bypass, Entry, Hit, Miss, Outcome
from cache_policies.answers.rules import Regenerations
from cache_policies.ports import Vector
from cache_policies.text.classifiers import Classifier
from cache_policies.text.volatile import blanked
from graph_layer.basis import Basis
from graph_layer.recall.reader import MemoryReader, MemoryState
from graph_layer.retraction.requests import asks_to_forget
from proxy.access.credentials import Credentials
from proxy.observing.prompt_changes import PromptChange, PromptChanges
from proxy.pipeline.call import INSTRUCTION_PARTS, Call
from proxy.pipeline.hits import HitRecorder, own_basis
from proxy.pipeline.objections import Learned, Objections, stored_answer
from proxy.pipeline.peers import Peers, Snapshot
from proxy.pipeline.resampling import Resampling
from proxy.pipeline.steps import DEGRADED
from proxy.protocols.base import Answer

WRITE_PENDING = Bypass("write-pending")


@dataclass(frozen=True)
class Lookup:
    """Holds what the cache says of a call."""

    call: Call
    ask: Ask
    """This is the call as the cache sees it, with the conversation's earlier blocks in its scope."""
    outcome: Outcome
    memory_state: MemoryState = field(default_factory=MemoryState)
    answer: Answer | None = None
    """This is the entry's answer, once a hit is certain."""
    finished: bool = True
    """It is false while the exact tier still needs the graph, or has to write."""
    outdated: tuple[str, ...] = ()
    """These memories hold the old wording of a turn that the request has edited."""
    notice: str | None = None
    """This names the line by which the block says that something was forgotten."""
    learned: Learned | None = None
    """A replica has read these rows with the lookup, and its commit does not read them again."""

    @property
    def replaced_replies(self) -> list[str]:
        """Return the recorded replies of the entries that a fresh answer replaces. They are not to be recalled."""
        if not isinstance(self.outcome, Miss):
            return []
        return [reply for entry in self.outcome.replaces if (reply := Basis.load(entry.basis).reply)]

    def report_outcome(self) -> "Lookup":
        """Put the outcome in the report, and return the lookup as it stands. A degraded request bypasses the cache."""
        report = self.call.report
        lookup = replace(self, outcome=DEGRADED, answer=None) if report.degraded else self
        report.outcome = lookup.outcome
        if isinstance(lookup.outcome, Hit) and lookup.answer:
            report.tokens, report.answer_model = lookup.answer.tokens(self.call.prompt.messages), lookup.answer.model
            if report.memory and self.call.memory.mode != "off":
                report.memory = replace(report.memory, injected=own_basis(self.call, lookup.outcome).injected)
        return lookup


class _NeedsGraphError(Exception):
    """Only a recall can say whether an entry still holds."""


@dataclass(frozen=True)
class Lookups:
    """Has the blocking work of each tier."""

    cache: AnswerCache
    peers: Peers
    reader: MemoryReader
    credentials: Credentials
    regenerations: Regenerations
    resampling: Resampling
    objections: Objections
    hits: HitRecorder
    classifier: Classifier
    prompts: PromptChanges = field(default_factory=PromptChanges)

    @property
    def may_block(self) -> bool:
        """Return whether `exact` may have to wait, for a server or for a user's plug-in."""
        return bool(self.peers.reads_over_network or self.cache.processors.pre or self.cache.processors.post)

    def exact(self, call: Call, bypass: Bypass | None, resample: bool) -> Lookup:
        """Look for the same request by a few reads by key. Where that is not enough, the result is not `finished`."""
        snapshot = self.peers.read(call)
        snapshot.call.report.user_version = snapshot.user_version
        lookup = self._begin(snapshot, bypass, resample)
        if isinstance(lookup.outcome, Bypass):
            return lookup

        def known_to_hold(basis: str, question: str, _: object) -> str:
            if not self.reader.has_held(basis, question, snapshot.memory_state.versions):
                raise _NeedsGraphError
            return basis

        try:
            # A pre-processor may have changed the question by which the entries were read.
            read = None if self.cache.processors.pre else snapshot.entries
            outcome = self._cache_for(lookup.call, known_to_hold).exact(lookup.ask, read)
        except _NeedsGraphError:
            return replace(lookup, finished=False)
        if isinstance(outcome, Hit) and not snapshot.message_known and self.hits.has_new_words(lookup.call, outcome):
            # An entry that was read with the lookup lacks its vector, by which a request to forget is known.
            return replace(lookup, outcome=NOT_FOUND if read else outcome, finished=False)
        return self._conclude(lookup, outcome, None, may_write=False)

    def finish_exact(self, lookup: Lookup) -> Lookup:
        outcome = (
            lookup.outcome
            if isinstance(lookup.outcome, Hit)
            else self._cache_for(lookup.call, self.cache.still_holds).exact(lookup.ask)
        )
        return self._conclude(lookup, outcome, None, may_write=True)

    def wants_vector(self, lookup: Lookup) -> bool:
        return isinstance(lookup.outcome, Miss) and not lookup.outdated and self.cache.wants_vector(lookup.ask)

    def semantic(self, lookup: Lookup, vector: Vector) -> Lookup:
        assert isinstance(lookup.outcome, Miss)
        outcome = self._cache_for(lookup.call, self.cache.still_holds).similar(lookup.ask, vector, lookup.outcome)
        return self._conclude(lookup, outcome, vector, may_write=True)

    def _cache_for(self, call: Call, still_holds: Callable[[str, str, Vector | None], str | None]) -> AnswerCache:
        """Return the cache with this check of a basis. A basis of format 6 lacks its project, which is added."""
        if not (call.memory.reads and call.dialogue.owner.compartment):
            return replace(self.cache, still_holds=still_holds)

        def holds_in_project(basis: str, question: str, vector: Vector | None) -> str | None:
            return still_holds(Basis.load(basis).covering(call.dialogue.owners).dump(), question, vector)

        return replace(self.cache, still_holds=holds_in_project)

    def _begin(self, snapshot: Snapshot, bypass: Bypass | None, resample: bool) -> Lookup:
        """Complete the call's `Ask` with what is known of its caller and its conversation."""
        call, blocks = snapshot.call, snapshot.memory_state.blocks
        resample = self.resampling.note(call) or resample
        ask = replace(call.ask, resample=resample, objection=self._objection(call, snapshot))
        if blocks:
            # The model reads them, so they could change the answer.
            ask = ask.narrowed("earlier blocks", [(at, block.text) for at, block in blocks.items()])
        if call.own_key and self.credentials.refused(ask.tenant):
            bypass = Bypass("key-refused")
        if bypass := bypass or self.cache.rules.bypass(ask) or (WRITE_PENDING if snapshot.write_pending else None):
            return Lookup(call, ask, bypass, snapshot.memory_state, learned=snapshot.learned)
        if self.cache.processors.pre:
            ask = replace(ask, question=self.cache.processors.question(ask.question))
        # A chat UI's own jobs come between a user's request and its repeat.
        if call.prompt.kind != "task" and self.regenerations.note(ask):
            ask = replace(ask, controls=ask.controls.model_copy(update={"no_cache": True}))
        return Lookup(call, ask, NOT_FOUND, snapshot.memory_state, learned=snapshot.learned)

    def _objection(self, call: Call, snapshot: Snapshot) -> Callable[[Entry], str | None]:
        """Object also to an answer to a request to forget, which was cached for a request that could forget nothing."""
        usual = self.objections.to(call, snapshot.learned)

        def objection(entry: Entry) -> str | None:
            # An entry whose question was remembered is no such request.
            if call.may_retract and entry.vector is not None and not Basis.load(entry.basis).question:
                return "forget" if asks_to_forget(self.classifier, entry.question, entry.vector) else usual(entry)
            return usual(entry)

        return objection

    def _conclude(self, lookup: Lookup, outcome: Outcome, vector: Vector | None, may_write: bool) -> Lookup:
        call, answer = lookup.call, None
        if isinstance(outcome, Hit) and call.own_key and self.credentials.unconfirmed(call.caller.tenant):
            outcome = Bypass("key-unconfirmed")
        if isinstance(outcome, Hit):
            if (answer := stored_answer(outcome.entry.answer, call.wire)) is None:
                raise ValueError("a stored answer cannot be read")
            self.peers.share_tool_calls(call, answer)
            self.hits.strengthen(call, outcome)
            if may_write and self.hits.has_new_words(call, outcome):
                self.hits.record_words(call, lookup.ask, outcome, answer, vector)
        elif isinstance(outcome, Miss) and vector is None:
            call.report.prompt_change = self._prompt_change(call, outcome)
        return replace(lookup, outcome=outcome, answer=answer, finished=True)

    def _prompt_change(self, call: Call, miss: Miss) -> PromptChange | None:
        """Keep the system prompt of an exact miss, and say how it has changed since the question was last asked."""
        ask, prompt = call.ask, "\n".join(call.prompt.instructions)
        if not prompt or ask.controls.no_store:
            return None
        version, earlier = (
            "".join(fields.get(name, "") for name in INSTRUCTION_PARTS) for fields in (ask.fields, miss.earlier_fields)
        )
        steady = blanked(prompt).replace("\0", "…")
        self.prompts.note(ask.tenant, ask.user, version, steady)
        return self.prompts.since(ask.tenant, ask.user, earlier, steady) if earlier and earlier != version else None
