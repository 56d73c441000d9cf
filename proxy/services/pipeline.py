"""Builds the path of a request to `/v1`. This is where it learns whether it is a replica, or in shadow mode."""

from contextlib import ExitStack
from dataclasses import dataclass

from cache_policies.answers.cache import AnswerCache
from cache_policies.answers.controls import LONGEST_WINDOW
from cache_policies.answers.rules import LatestInRam, Regenerations
from graph_layer.retraction.edited_turns import EditedTurns
from graph_layer.short_term.steps import Vectors
from graph_layer.short_term.window import ShortTerm
from proxy.access.identity import Caller
from proxy.backends.sql import shared_state
from proxy.backends.sql.bars import SqlBars
from proxy.backends.sql.blobs import SqlBlobs
from proxy.backends.sql.model_names import SqlModelNames
from proxy.backends.sql.outages import is_outage
from proxy.blobs.cache import BlobCache, ShadowBlobCache
from proxy.blobs.reading import OrderReader
from proxy.pipeline.call_reader import CallReader
from proxy.pipeline.commits import Committer
from proxy.pipeline.delegations import Delegations
from proxy.pipeline.exchanges import ExchangeRecorder
from proxy.pipeline.feedback import FeedbackHandler
from proxy.pipeline.forwarding import Forwarder
from proxy.pipeline.hits import HitRecorder
from proxy.pipeline.late_retractions import LateRetractions, RetractionWriter
from proxy.pipeline.lookup import Lookups
from proxy.pipeline.lost_writes import drop_unsaved, note_unsaved
from proxy.pipeline.modes import Live, Mode, Shadow
from proxy.pipeline.objections import Objections
from proxy.pipeline.peers import Peers, SingleProcess
from proxy.pipeline.pending_writes import PendingWrites
from proxy.pipeline.pipeline import Pipeline
from proxy.pipeline.prompting import Prompter
from proxy.pipeline.purposes import Purposes, UndecidedError
from proxy.pipeline.read_ahead import ReadAhead
from proxy.pipeline.replica import Replica
from proxy.pipeline.resampling import Resampling
from proxy.pipeline.retractions import Retractions
from proxy.pipeline.reuse import Reuse
from proxy.pipeline.steps import StepRunner
from proxy.pipeline.write_queue import WriteQueue
from proxy.routes.reporting import Reporter
from proxy.routes.sockets import Sockets
from proxy.routes.turns import TurnRunner
from proxy.routes.v1 import V1
from proxy.services.memory import MemoryParts
from proxy.services.outside import OutsideParts
from proxy.services.stores import Stores, at_exit

# A replica's commit makes room at once only for a capacity below this. Any other may be exceeded for some seconds.
EXACT_CAPACITY = 100


@dataclass(frozen=True)
class PipelineParts:
    """Holds the app for `/v1`, and those of its parts that other routes and the periodic tasks use."""

    v1: V1
    sockets: Sockets
    reporter: Reporter
    calls: CallReader
    peers: Peers
    objections: Objections
    feedback: FeedbackHandler
    writes: WriteQueue
    late_retractions: LateRetractions
    blobs: BlobCache


def open_pipeline(
    stack: ExitStack, stores: Stores, memory: MemoryParts, cache: AnswerCache, outside: OutsideParts
) -> PipelineParts:
    settings, db, clock, threads, traffic = stores.settings, stores.db, stores.clock, stores.threads, stores.traffic
    memories, entries, deadline = stores.memories, stores.entries, settings.server.deadline
    classifier, graphs, reader, writer = memory.classifier, memory.graphs, memory.reader, memory.writer
    identity, credentials, upstreams, observer = (
        outside.identity,
        outside.credentials,
        outside.upstreams,
        outside.observer,
    )

    blob_store = SqlBlobs(db, int(settings.cache.max_blob_mb * 2**20), clock)
    at_exit(stack, blob_store.flush)
    edits, retraction_writer = EditedTurns(memories, memory.retractor), RetractionWriter(db, memory.retractor)
    late_retractions = LateRetractions(classifier, retraction_writer, threads.embedding)
    at_exit(stack, late_retractions.close)
    writes = _open_write_queue(stack, stores)
    pending = PendingWrites(db, writer, threads.storage, deadline, clock)

    objections = Objections(SqlBars(db), SqlModelNames(db), outside.fingerprints, clock)
    window = settings.cache.regenerate_window
    latest = shared_state.SharedLatest(db) if db.shared else LatestInRam(max(window, LONGEST_WINDOW), clock)
    regenerations, resampling = Regenerations(window, latest, clock), Resampling(cache.rules, latest, clock)
    peers: Peers = SingleProcess(memories, Delegations(clock))
    if db.shared:
        keys = (identity, outside.aliases, credentials)
        peers = Replica(pending.replica, entries, stores.vectors, *keys, objections, resampling, clock)

    recorder = ExchangeRecorder(
        store=memories,
        pending=pending,
        peers=peers,
        cache=cache,
        reader=reader,
        edits=edits,
        eraser=stores.catalogue,
        writer=writer,
        graphs=graphs,
        upkeep=memory.upkeep,
        objections=objections,
        regenerations=regenerations,
        resampling=resampling,
        clock=clock,
        evicts=not db.shared or min(settings.cache.max_entries, settings.memory.max_memories) < EXACT_CAPACITY,
    )
    purposes = Purposes(classifier, None if db.shared else entries.by_key, threads.embedding, deadline / 4)
    forwarder = Forwarder(Committer(recorder, writes, peers, traffic, deadline, purposes), credentials)
    short_term = ShortTerm(Vectors(classifier, lambda work: threads.background.submit(traffic.behind, work)))
    prompter, runner = Prompter(reader, short_term, outside.planner), StepRunner(threads, db, traffic, deadline)
    mode: Mode = Shadow(forwarder) if settings.server.shadow else Live(prompter, forwarder, peers)
    hits = HitRecorder(db, cache, writer, graphs, memory.upkeep, clock)
    feedback = FeedbackHandler(
        observer,
        observer.traces.store,
        entries,
        objections,
        memory.reinforcement,
        graphs,
        cache.rules,
        classifier,
        clock,
    )
    pipeline = Pipeline(
        runner=runner,
        peers=peers,
        writes=writes,
        feedback=feedback,
        resampling=resampling,
        lookups=Lookups(cache, peers, reader, credentials, regenerations, resampling, objections, hits, classifier),
        embedder=stores.embedder,
        reuse=Reuse(classifier, purposes),
        retractions=Retractions(classifier, retraction_writer, late_retractions, edits, writes, peers, deadline),
        prompter=prompter,
        mode=mode,
        judge=outside.judge,
        reflector=outside.reflector,
        clock=clock,
        purposes=purposes,
        read_ahead=ReadAhead(memories, entries, stores.vectors, graphs, stores.index),
        pending=pending,
    )

    blob_cache = ShadowBlobCache if settings.server.shadow else BlobCache
    blobs = blob_cache(blob_store, objections.model_names, settings.cache, db.secret, credentials, runner, clock)
    calls = CallReader(settings, identity, upstreams, outside.planner)
    orders = OrderReader(settings.cache.threshold_floor, identity, upstreams)
    v1 = V1(identity, credentials, upstreams, peers, runner, calls, pipeline, orders, blobs)
    reporter = Reporter(mode, outside.observer, stores.traffic)
    sockets = Sockets(identity, credentials, upstreams, peers, runner, TurnRunner(calls, pipeline, reporter))
    return PipelineParts(v1, sockets, reporter, calls, peers, objections, feedback, writes, late_retractions, blobs)


def _open_write_queue(stack: ExitStack, stores: Stores) -> WriteQueue:
    """Open the queue, and finish its writes at the end. Only a data folder can note those that were lost."""
    storage, db = stores.settings.storage, stores.db

    def drop_answers(caller: Caller) -> None:
        stores.entries.delete(caller.tenant, user=caller.user)

    def may_pass(error: Exception) -> bool:
        return isinstance(error, UndecidedError) or is_outage(db, error)

    def finish_writes() -> None:
        lost = writes.close()
        if storage.uses_folder:
            note_unsaved(storage.data_dir, lost)

    if storage.uses_folder:
        drop_unsaved(storage.data_dir, drop_answers)
    writes = WriteQueue(may_pass, drop_answers, over_network=db.shared)
    at_exit(stack, finish_writes)
    return writes
