"""Commits an exchange: its memories, its block, its cache entry and their provenance, in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from cache_policies.answers.cache import AnswerCache, NewAnswer
from cache_policies.answers.entries import Entry, Miss
from cache_policies.answers.rules import Regenerations
from cache_policies.ports import Clock
from cache_policies.text.masking import holds_secret
from graph_layer.basis import Basis
from graph_layer.days import end_of_day
from graph_layer.editing.eraser import Eraser
from graph_layer.evolution.upkeep import Upkeep
from graph_layer.extraction.dates import counts_from_today
from graph_layer.index.graphs import Graphs
from graph_layer.model import Disclosure
from graph_layer.recall.reader import MemoryReader
from graph_layer.recording.exchange import Exchange
from graph_layer.recording.texts import own_words
from graph_layer.recording.writer import MemoryWriter, Recorded
from graph_layer.retraction.edited_turns import EditedTurns, edited_conversation
from graph_layer.store import Expected
from proxy.backends.sql.database import NOTES
from proxy.backends.sql.entries import BY_KEY
from proxy.backends.sql.locks import readers_lock
from proxy.backends.sql.memories import OWNERS, SqlMemories
from proxy.backends.sql.prepared import Query
from proxy.backends.sql.vectors import EMBEDDER
from proxy.backends.sql.working_set import Wanted, WorkingSet
from proxy.observing.deletions import hold_off_deletion, surviving
from proxy.observing.report import Result
from proxy.pipeline.call import Call
from proxy.pipeline.objections import Objections
from proxy.pipeline.peers import Peers
from proxy.pipeline.pending_writes import PendingWrites
from proxy.pipeline.prompting import PreparedCall
from proxy.pipeline.resampling import Resampling
from proxy.pipeline.reuse import needs_full_scope
from proxy.protocols.base import Answer, dumps
from proxy.protocols.schemas import matches_schemas

NOTHING_RECORDED = Recorded(Basis(), frozenset())


@dataclass(frozen=True)
class ExchangeRecorder:
    """Stores what a forwarded request and its answer leave behind. It blocks, and runs in the write queue."""

    store: SqlMemories
    pending: PendingWrites
    peers: Peers
    cache: AnswerCache
    reader: MemoryReader
    edits: EditedTurns
    eraser: Eraser
    writer: MemoryWriter
    graphs: Graphs
    upkeep: Upkeep
    objections: Objections
    regenerations: Regenerations
    resampling: Resampling
    clock: Clock
    evicts: bool
    """If not, making room is left to the periodic tasks."""

    def record(self, prepared: PreparedCall, answer: Answer) -> Result:
        call, learned = prepared.call, prepared.lookup.learned
        self.peers.share_tool_calls(call, answer)
        # A degraded request may have been unable to ask whether its key was rotated.
        if call.report.degraded and not self.peers.confirms_tenant(call):
            return Result()
        self.objections.note_model(call, answer, learned)
        if self.resampling.samples(call):
            # The window for another sample runs from the answer, however long that took.
            self.resampling.note(call)

        complete = answer.complete and matches_schemas(call.prompt.schemas, answer)
        cacheable = complete and isinstance(prepared.lookup.outcome, Miss)
        self.pending.wait_for_mark(call)
        if not (cacheable or call.memory.mode != "off"):
            self.pending.unmark(call)
            return Result(unkept="incomplete")
        body = dumps(answer.body).decode()
        texts = (body, *(message.text for message in (*call.prompt.messages, *answer.messages)))
        cacheable = cacheable and not any(map(holds_secret, texts))
        exchange = _exchange_of(prepared, answer, complete) if call.memory.mode != "off" else None
        expected = self.writer.prepare(exchange, _retired(prepared)) if exchange else Expected()
        barred = self.objections.bars_answer(call, answer, learned)

        def store(current: bool) -> Result:
            result = self._store(prepared, answer, exchange, body if cacheable else None, current)
            self.pending.unmark(call)
            return result

        def commit() -> Result:
            # Nearly always, nothing has changed since the recall. Judging a change takes the graph, so no transaction.
            with self._transaction(prepared, expected):
                if barred or self.reader.is_unchanged(prepared.recall.basis):
                    return store(current=not barred)
            current = self._still_current(prepared)
            with self._transaction(prepared, expected):
                return store(current)

        result = self.store.db.retrying(commit)
        try:
            self._tidy_up(prepared, result.stored)
        except Exception as error:
            # The exchange is safe, so it must not be written again. The periodic tasks make room later.
            call.report.degrade("commit", error)
        if result.stored or result.unkept:
            return result
        return replace(result, unkept="outdated" if cacheable else "secret" if complete else "incomplete")

    @contextmanager
    def _transaction(self, prepared: PreparedCall, expected: Expected) -> Iterator[None]:
        """Take the exchange's locks, and read all that it is known to need, in one round trip."""
        call, lookup, db = prepared.call, prepared.lookup, self.store.db
        dialogue, owner = call.dialogue, call.dialogue.owner
        keys = []
        if isinstance(lookup.outcome, Miss):
            keys = [*map(lookup.ask.key, lookup.ask.scopes), *(old.key for old in lookup.outcome.replaces)]
        rows: list[Wanted | Query] = [
            OWNERS.of([holder.id for holder in (owner.general, *dialogue.owners)]),
            BY_KEY.of(keys),
            NOTES.of([EMBEDDER] if db.shared else []),
        ]
        if _may_edit(call):
            rows.append(
                self.store.query_last_exchange(owner.id, edited_conversation(dialogue, lookup.memory_state.held))
            )
        with db.write(), db.using(WorkingSet()):
            hold_off_deletion(db, [call.report])
            db.lock(*(readers_lock(space.id) for space in dialogue.spaces), shared=True)
            with self.store.transaction(owner) if call.memory.mode != "off" else nullcontext():
                self.store.read_ahead(owner.id, expected, *rows)
                yield

    def _store(
        self, prepared: PreparedCall, answer: Answer, exchange: Exchange | None, body: str | None, current: bool
    ) -> Result:
        """Write the exchange, if memory is in use, and the entry, if its `body` is given."""
        call = prepared.call
        if not surviving(self.store.db, [call.report]):
            return Result()
        if call.report.unrecorded:
            self._leave_out(prepared, answer)
            return Result()
        if not (recorded := self._remember(prepared, exchange, current) if exchange else NOTHING_RECORDED):
            return Result()
        basis = replace(recorded.basis, injected=call.report.injected).dump() if exchange else None
        if not current or body is None:
            return Result(None, basis)
        entry = self._cache(prepared, answer, body, basis, recorded.sources)
        if not entry:
            return Result(None, basis, unkept="no-store" if call.controls.cache.no_store else "no-place")
        return Result(entry.id, basis, True, entry.expires_at)

    def _still_current(self, prepared: PreparedCall) -> bool:
        """Return whether the user has said nothing that bears on the answer while the model was making it."""
        try:
            basis = prepared.recall.basis.dump()
            return self.reader.still_holds(basis, prepared.lookup.ask.question, prepared.vector) is not None
        except Exception:
            # A vector index that is down must not cost the user their words.
            return False

    def _remember(self, prepared: PreparedCall, exchange: Exchange, current: bool) -> Recorded | None:
        """Store the messages and the block. Return `None` if the answer rests on something that has been deleted."""
        dialogue, may_edit = exchange.dialogue, _may_edit(prepared.call)
        if may_edit:
            self.edits.replace_old(dialogue, exchange.memory_state.held)
        is_new = may_edit and not self.writer.knows(dialogue)
        recorded = self.writer.record(exchange, _retired(prepared), current)
        if is_new:
            self.edits.note_history(dialogue)
        return recorded

    def _leave_out(self, prepared: PreparedCall, answer: Answer) -> None:
        """Keep a request to forget and its answers from being learned from the history of later turns."""
        dialogue = prepared.call.dialogue
        said = (dialogue.messages[dialogue.question_position or 0], *answer.messages, *answer.aliases)
        self.eraser.refuse(dialogue.owner, set(map(own_words, said)) - {""}, self.clock())
        self.writer.record_unkept(dialogue, prepared.lookup.memory_state, answer.messages[0], answer.handle)

    def _cache(
        self, prepared: PreparedCall, answer: Answer, body: str, basis: str | None, sources: frozenset[str]
    ) -> Entry | None:
        """Store the entry and return it, if the request allows that."""
        ask, miss = prepared.lookup.ask, prepared.lookup.outcome
        assert isinstance(miss, Miss)
        # Another wording must never set off a tool call that was made for this one.
        if any(message.calls for message in answer.messages):
            ask = replace(ask, rewordable=False)
        if needs_full_scope(prepared.lookup, answer):
            ask = ask.in_full()
        # One user's complaint does not replace the answer that the others share.
        private = answer.personal or bool(prepared.recall.block) or miss.reason == "rejected"
        if self.cache.rules.shares(ask) and not private:
            private = self.writer.disclosure(prepared.call.dialogue, prepared.vector) >= Disclosure.NOTE
        made = NewAnswer(prepared.call.entry_id, body, prepared.vector, basis, sources, private, live=answer.live)
        valid_until = prepared.recall.valid_until
        if ask.controls.ttl is None and counts_from_today(ask.question):
            valid_until = min(valid_until, end_of_day(prepared.call.report.began, prepared.call.memory.zone))
        return self.cache.save(ask, miss, replace(made, valid_until=valid_until))

    def _tidy_up(self, prepared: PreparedCall, stored: bool) -> None:
        call = prepared.call
        if stored:
            if call.prompt.kind != "task":
                # The window for a regeneration runs from the answer, however long that took.
                self.regenerations.note(prepared.lookup.ask)
            if self.evicts:
                self.cache.capacity.make_room()
        if call.memory.mode != "off":
            # Each graph counts the memories that are its own.
            for owner in call.dialogue.owners:
                self.graphs.strengthen(owner.id, prepared.recall.basis.asked_for, self.clock())
            if self.evicts:
                self.upkeep.make_room(call.dialogue.owner)


def _exchange_of(prepared: PreparedCall, answer: Answer, complete: bool) -> Exchange:
    call, ask = prepared.call, prepared.lookup.ask
    return Exchange(
        dialogue=call.dialogue,
        memory_state=prepared.lookup.memory_state,
        recall=prepared.recall,
        vector=prepared.vector,
        answers=(*answer.messages, *answer.aliases),
        complete=complete,
        regenerated=not call.controls.cache.no_store and (ask.controls.no_cache or ask.resample),
        remember=call.memory.writes,
        handle=answer.handle,
    )


def _retired(prepared: PreparedCall) -> list[str]:
    """Return the earlier replies that the answer replaces."""
    return [] if prepared.call.controls.cache.no_store else prepared.lookup.replaced_replies


def _may_edit(call: Call) -> bool:
    return call.may_retract and not call.ask.first_turn
