"""Describes a request once it has been read, and turns it into a cache key and a dialogue."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from uuid import uuid4
from zoneinfo import ZoneInfo

from cache_policies.answers.entries import Ask, Bypass, Outcome
from cache_policies.keys import checksum, digest, scope_of
from cache_policies.text.material import about_wording
from cache_policies.text.volatile import blanked, volatile_values
from graph_layer.basis import Basis
from graph_layer.model import SPEAKERS, Compartment, Dialogue, Owner
from graph_layer.short_term.window import ContextMode
from proxy.access.identity import Caller
from proxy.http.headers import SCOPE_HEADERS
from proxy.observing.report import Asked, MemoryUse, Report
from proxy.protocols.base import INSTRUCTING, Prompt, WireApi
from proxy.protocols.working_directory import working_directory
from proxy.settings import Settings
from proxy.settings.controls import Controls, zone_named
from proxy.upstreams.base import Outbound, Upstream

# In characters: about two million tokens. Looking for secrets in more would hold the GIL for many seconds.
LONGEST_READ = 8_000_000
# A system prompt this short is about one thing.
LONGEST_SYSTEM_PROMPT = 600
# These parts of the scope hold the system prompt. The second is a field of the Responses API.
INSTRUCTION_PARTS = ("system prompt", "instructions")


@dataclass(frozen=True)
class MemoryPlan:
    """Says how a request uses its user's memory, and why."""

    mode: str
    reason: str
    budget: int
    strategy: str
    portrait: bool = True
    zone: ZoneInfo | None = None
    context_tokens: int = 0
    context_mode: ContextMode = "recall"
    story: str | None = None
    """This names the role play that the request belongs to, which has a memory of its own."""
    automatic: bool = False
    """The mode was `auto`, so the request's kind decides."""

    @property
    def reads(self) -> bool:
        return self.mode in ("on", "read-only")

    @property
    def writes(self) -> bool:
        return self.mode in ("on", "write-only")

    def off(self, reason: str) -> "MemoryPlan":
        return replace(self, mode="off", reason=reason)

    def on_for(self, prompt: Prompt) -> "MemoryPlan":
        return replace(self, mode="on", reason="wrapped" if prompt.split.material else prompt.kind)


@dataclass(frozen=True)
class Call:
    """Holds a request to a wire API, with all that has been decided from the request alone."""

    wire: WireApi
    prompt: Prompt
    caller: Caller
    controls: Controls
    memory: MemoryPlan
    bypass: Bypass | None
    """The request itself rules the cache out, for this reason."""
    upstream: Upstream
    outbound: Outbound
    """This goes upstream if no block is injected."""
    routing: Mapping[str, str]
    """These forwarded headers are not known to be harmless, so they join the scope."""
    own_key: bool
    """The upstream sees the client's key, and so judges it."""
    report: Report
    verified_user: str | None = None
    """The request's token names this user, so it must not be used on behalf of another."""
    undecided: bool = False
    """It may yet prove to be a job or role play, so its commit must ask `Purposes` first."""

    @property
    def raw(self) -> bytes:
        """Return the client's body, less the controls."""
        assert isinstance(self.outbound.body, bytes)
        return self.outbound.body

    @property
    def recalls(self) -> bool:
        """Return whether memories are to be recalled: the user has said something new, and memory is read."""
        return self.prompt.question_position is not None and self.memory.reads

    @property
    def may_retract(self) -> bool:
        """Return whether the request can take memories back: it is a person's new message, and is really remembered."""
        is_new_chat_message = self.prompt.question_position is not None and self.prompt.kind != "task"
        return is_new_chat_message and self.memory.writes and not self.report.shadow

    @cached_property
    def entry_id(self) -> str:
        """Choose the entry's id early, because a stream's headers leave before its entry exists."""
        return uuid4().hex

    @cached_property
    def ask(self) -> Ask:
        return ask_of(self)

    @property
    def subject(self) -> str:
        """Return the material beside the question, or the last message of a request that asks nothing new."""
        prompt = self.prompt
        return (
            prompt.messages[-1].text if prompt.question_position is None and prompt.messages else prompt.split.material
        )

    def open_report(self, outcome: Outcome) -> None:
        """Say in the report who asks what."""
        prompt, memory = self.prompt, self.memory
        self.report.asked = Asked(
            self.caller,
            self.own_key,
            prompt.model,
            prompt.split.question,
            self.subject,
            memory.writes,
            self.dialogue.owner.compartment,
        )
        self.report.outcome, self.report.memory = outcome, MemoryUse(memory.mode, memory.reason)

    @cached_property
    def dialogue(self) -> Dialogue:
        tenant, wanted = self.caller.tenant, self.controls.memory
        compartment = Compartment()
        if self.memory.mode != "off":
            compartment = Compartment(wanted.project or working_directory(self.prompt.messages), wanted.agent)
        named = (Owner(tenant, name, "space", compartment) for name in wanted.spaces if self.memory.reads)
        spaces = tuple(visible for space in named for visible in space.visible)
        # No user has the empty name. It holds the blocks of those who only read spaces, and never a memory.
        owner = Owner(tenant, self.caller.user or "", "user", compartment)
        prompt = self.prompt
        return Dialogue(
            owner,
            wanted.conversation,
            prompt.messages,
            prompt.question_position,
            spaces,
            prompt.follows,
            self.report.shadow,
            self.memory.story,
        )


def plan_memory(prompt: Prompt, caller: Caller, controls: Controls, settings: Settings) -> MemoryPlan:
    wanted = controls.memory
    mode, reason = (wanted.mode, "requested") if wanted.mode else (settings.memory.mode, "configured")
    budget = settings.memory.max_tokens if wanted.max_tokens is None else wanted.max_tokens
    zone = zone_named(wanted.timezone or settings.memory.timezone)
    plan = MemoryPlan(mode, reason, budget, wanted.strategy, settings.memory.portrait, zone, automatic=mode == "auto")
    if mode == "off":
        return plan
    if prompt.characters > LONGEST_READ:
        return plan.off("too-large")
    tokens = settings.memory.context_tokens if wanted.context_tokens is None else wanted.context_tokens
    plan = replace(plan, context_tokens=tokens or 0, context_mode=wanted.context_mode or settings.memory.context_mode)
    if caller.user is None and (not wanted.spaces or mode == "write-only"):
        return plan.off("no-user")
    if prompt.kind == "unknown" or (prompt.kind == "task" and mode == "auto"):
        return plan.off(prompt.kind)
    if caller.user is None:
        return replace(plan, mode="read-only", reason="no-user")
    return plan.on_for(prompt) if mode == "auto" else plan


def bypass_of(prompt: Prompt, settings: Settings) -> Bypass | None:
    if prompt.kind == "unknown":
        return Bypass("not-understood")
    if prompt.characters > LONGEST_READ:
        return Bypass("too-large")
    if prompt.temperature is not None and prompt.temperature > settings.cache.max_temperature:
        return Bypass("temperature")
    return Bypass(prompt.uncacheable) if prompt.uncacheable else None


def _compartment_parts(call: Call) -> dict[str, str]:
    """Return what the memory's compartment adds to the scope. A project that the history states is in it already."""
    if call.memory.mode == "off" or not (part := call.dialogue.owner.compartment):
        return {}
    in_history = working_directory(call.prompt.messages[: call.prompt.question_position])
    labels = {"project": None if part.project == in_history else part.project, "agent": part.agent, "story": part.story}
    return {f"memory {name}": label for name, label in labels.items() if label}


def ask_of(call: Call) -> Ask:
    """Make a request's cache keys. The lookup later adds the conversation's earlier blocks to the scope."""
    prompt, caller, namespace = call.prompt, call.caller, call.controls.cache.namespace
    parts = {
        **prompt.context,
        "pasted material": prompt.split.material,
        "request target": call.outbound.target,
        "request headers": [call.outbound.headers.get(name) for name in SCOPE_HEADERS],
        **{f"header {name}": value for name, value in call.routing.items()},
        "the upstream": call.upstream.identity(prompt.model),
        "cache namespace": namespace,
        **_compartment_parts(call),
    }
    if call.memory.context_tokens:
        parts["context limit"] = [call.memory.context_tokens, call.memory.context_mode]
    shared = {name: checksum(value) for name, value in parts.items()}
    own = shared | ({"memory mode": digest([call.memory.budget, call.memory.strategy])} if call.memory.reads else {})
    graph_budgets = [call.controls.memory.max_edges, call.controls.memory.max_steps]
    if call.memory.reads and graph_budgets != [None, None]:
        own["memory budgets"] = digest(graph_budgets)
    if call.memory.reads and not call.memory.portrait:
        own["memory portrait"] = digest(False)
    if call.memory.reads and call.memory.zone:
        own["time zone"] = digest(call.memory.zone.key)
    if call.memory.reads and call.dialogue.shadow:
        # Its answer is made without the memories that its basis lists.
        own["shadow mode"] = digest(True)
    if call.memory.reads and call.memory.story:
        own["story"] = digest(call.memory.story)
    if call.dialogue.spaces:
        own["memory spaces"] = digest(call.controls.memory.spaces)
    intact = prompt.question_position is not None and prompt.messages[prompt.question_position].text == "\n".join(
        prompt.wording
    )
    briefs = (
        message.text
        for message in prompt.messages[:2]
        if message.role in INSTRUCTING and len(message.text) <= LONGEST_SYSTEM_PROMPT
    )
    verbatim = prompt.verbatim or any(map(about_wording, briefs))
    left_out = tuple(value for text in prompt.instructions for value in volatile_values(text))
    steady = _steady_instructions(prompt) if left_out else {}
    ask = Ask(
        tenant=caller.tenant,
        user=caller.user,
        model=prompt.model,
        scope=scope_of(caller.tenant, caller.user, own | steady),
        shared_scope=scope_of(caller.tenant, None, shared | steady),
        fields={name: value[:8] for name, value in (own | steady).items()},
        question=prompt.split.question,
        wording=digest(prompt.wording),
        # Text that had to be changed to be stored is not the text that was sent.
        rewordable=intact and not verbatim and bool(prompt.split.question.strip()),
        first_turn=not prompt.follows and sum(message.role in SPEAKERS for message in prompt.messages) <= 1,
        controls=call.controls.cache,
        blank_basis=Basis({owner.id: 0 for owner in call.dialogue.owners}).dump() if call.memory.reads else None,
    )
    if not left_out:
        return ask
    full_scope, full_shared_scope = scope_of(caller.tenant, caller.user, own), scope_of(caller.tenant, None, shared)
    return replace(ask, left_out=left_out, full_scope=full_scope, full_shared_scope=full_shared_scope)


def _steady_instructions(prompt: Prompt) -> dict[str, str]:
    """Hash the system prompt's parts of the scope without their volatile values."""

    def steady(value: object) -> object:
        if isinstance(value, dict):
            return {name: steady(inner) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return [steady(inner) for inner in value]
        return blanked(value) if isinstance(value, str) else value

    return {name: checksum(steady(prompt.context[name])) for name in INSTRUCTION_PARTS if name in prompt.context}
