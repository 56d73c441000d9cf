"""Gathers what goes into a prompt: the recalled memories, and the part of a long history that fits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from cache_policies.ports import Vector
from graph_layer.recall.reader import MemoryReader, Recall, RecallRequest, question_and_context
from graph_layer.retrieval.budgets import Budgets
from graph_layer.retrieval.planning import Planned
from graph_layer.short_term.window import Limit, ShortTerm, Window, plain_window
from proxy.llm.planner import Planner
from proxy.observing.report import Sent
from proxy.pipeline.call import Call
from proxy.pipeline.lookup import Lookup
from proxy.pipeline.steps import Steps


@dataclass(frozen=True)
class PreparedCall:
    """Holds a lookup with all that is to be added to its prompt, or left out of it."""

    lookup: Lookup
    vector: Vector | None
    recall: Recall
    window: Window = field(default_factory=Window)

    @classmethod
    def of(cls, lookup: Lookup, vector: Vector | None, recall: Recall | None) -> "PreparedCall":
        return cls(lookup, vector, recall or Recall())

    @property
    def call(self) -> Call:
        return self.lookup.call

    @property
    def sent(self) -> Sent:
        dialogue = self.call.dialogue
        return Sent(dialogue.owner, dialogue.spaces, self.lookup.memory_state, self.recall, self.window.dropped)

    def memory_blocks(self) -> dict[int, str]:
        """Return the blocks of long-term memories, the earlier turns' and the new one, by their message's place."""
        blocks = {at: block.text for at, block in self.lookup.memory_state.blocks.items()}
        new, position = self.recall.block, self.call.prompt.question_position
        return blocks | ({position: new.text} if new and position is not None else {})

    def blocks(self) -> dict[int, str]:
        """Return all the text to add to each message that is kept: recalled steps first, and then memories."""
        steps = self.window.blocks
        memories = {at: text for at, text in self.memory_blocks().items() if at not in self.window.dropped}
        return {at: steps.get(at, "") + memories.get(at, "") for at in {*steps, *memories}}


@dataclass(frozen=True)
class Prompter:
    """Has the work of recalling and trimming. `MemoryReader` builds the block itself."""

    reader: MemoryReader
    short_term: ShortTerm
    planner: Planner

    async def plan(self, lookup: Lookup, steps: Steps) -> Sequence[Planned]:
        """Have `memory.llm` plan the search, if the strategy takes a plan. That has a deadline of its own."""
        call, strategy = lookup.call, lookup.call.memory.strategy
        has_memories = call.memory.budget > 0 and any(lookup.memory_state.versions.values())
        if not has_memories or call.controls.cache.only_if_cached or not self.planner.serves(strategy):
            return ()
        with call.report.timer.step("plan"):
            question = question_and_context(call.dialogue)[1]
            plan = await self.planner.plan(call.caller.tenant, strategy, question, call.outbound.headers)
        steps.restart_deadline()
        return plan

    def recall(self, lookup: Lookup, vector: Vector, plan: Sequence[Planned]) -> Recall:
        memory = lookup.call.memory
        withheld = [*lookup.replaced_replies, *lookup.outdated]
        controls = lookup.call.controls.memory
        budgets = Budgets(controls.max_edges, controls.max_steps)
        wanted = RecallRequest(memory.budget, memory.strategy, plan, withheld, memory.zone, budgets)
        return self.reader.recall(lookup.call.dialogue, lookup.memory_state, vector, wanted)

    def trim(self, prepared: PreparedCall) -> Window:
        call, memory = prepared.call, prepared.call.memory
        wanted = RecallRequest(memory.budget, memory.strategy, zone=memory.zone)
        lost = partial(self.reader.portrait_after, call.dialogue, prepared.lookup.memory_state, wanted=wanted)
        scope = (call.caller.tenant, call.caller.user)
        limit = Limit(memory.context_tokens, memory.context_mode, scope, lost if memory.reads else None)
        return self.short_term.window(call.prompt.messages, prepared.memory_blocks(), limit, prepared.vector)

    def cut(self, prepared: PreparedCall) -> Window:
        """Trim with no recall, and so with no wait. It stands in for a `trim` that failed or was late."""
        call = prepared.call
        return plain_window(call.prompt.messages, prepared.memory_blocks(), call.memory.context_tokens)
