"""Shows a user's portrait, adds to it, and turns it on or off."""

from dataclasses import dataclass
from datetime import UTC
from typing import Annotated, Self

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from cache_policies.ports import Clock
from graph_layer.editing.editor import Editor
from graph_layer.evolution.upkeep import Upkeep
from graph_layer.index.graphs import Graphs
from graph_layer.model import Owner
from graph_layer.recall.blocks import Draft
from graph_layer.recall.portrait import Line, portrait
from graph_layer.recall.quotations import LineWriter
from graph_layer.recall.wording import wording_for
from proxy.api.access import Results, Tenant, TenantRoute, seconds_of
from proxy.api.dependencies import provided
from proxy.api.memories import DefaultUser, owner_of
from proxy.api.models import EffectsView, MemoryView, NewText, Time
from proxy.api.selecting import NamedCompartment
from proxy.backends.sql.catalogue import Catalogue
from proxy.backends.sql.memories import SqlMemories
from proxy.settings.controls import Name

router = APIRouter(prefix="/api/portrait", route_class=TenantRoute, tags=["memory"])

LONGEST_NOTE = 300


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    memories: SqlMemories
    catalogue: Catalogue
    editor: Editor
    upkeep: Upkeep
    graphs: Graphs
    clock: Clock
    portraits_enabled: bool
    budget: int


Deps = Annotated[Dependencies, provided(Dependencies)]


class PortraitChange(BaseModel):
    """Turns a user's portrait on or off, or adds a line to it."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    user_id: Name | None = None
    enabled: bool | None = None
    add: Annotated[NewText, Field(max_length=LONGEST_NOTE)] | None = None
    dry_run: bool = False


class LineView(MemoryView):
    """Shows a fact of the portrait. Its `memory` is the words that a block quotes for it."""

    always: bool
    """It goes with every chat, and not only with personal requests."""

    @classmethod
    def of_line(cls, line: Line) -> Self:
        return cls(
            **dict(MemoryView.of(line.fact)) | {"memory": line.words.memory.text, "current": True}, always=line.always
        )


class Portrait(Results[LineView]):
    """Lists the lines of a user's portrait."""

    enabled: bool
    left_out: list[LineView]
    """The lines for which the portrait has no room."""


class ChangedPortrait(Portrait):
    """Shows the portrait after a change. After a dry run it is as it was, and only `effects` shows the change."""

    effects: EffectsView


@router.get("")
def get_portrait(
    deps: Deps,
    tenant: Tenant,
    default: DefaultUser,
    compartment: NamedCompartment,
    user_id: Name | None = None,
    as_of: Time | None = None,
) -> Portrait:
    owner = owner_of(tenant, user_id, None, default).within(compartment)
    return portrait_of(deps, owner, seconds_of(as_of))


@router.put("")
def change_portrait(
    body: PortraitChange, deps: Deps, tenant: Tenant, default: DefaultUser, dry_run: bool = False
) -> ChangedPortrait:
    owner, dry_run = owner_of(tenant, body.user_id, None, default), dry_run or body.dry_run
    vectors = deps.editor.embed(body.add) if body.add else {}

    def change() -> None:
        if body.enabled is not None:
            deps.catalogue.show_portrait(owner, body.enabled)
        if body.add:
            deps.editor.note(owner, body.add, vectors)

    effects = deps.catalogue.observe(owner, change, dry_run)
    if body.add and not dry_run:
        deps.upkeep.trim(owner)
    return ChangedPortrait(**dict(portrait_of(deps, owner)), effects=EffectsView.of(effects))


def portrait_of(deps: Dependencies, owner: Owner, as_of: float | None = None) -> Portrait:
    with deps.graphs.open(owner.id) as graph:
        lines = portrait(graph, as_of or deps.clock(), as_of=as_of)
    shown = Draft(LineWriter(wording_for(""), deps.clock(), UTC), {}, deps.budget).add_portrait(lines)
    return Portrait(
        enabled=deps.portraits_enabled and deps.memories.shows_portrait(owner.general.id),
        results=[LineView.of_line(line) for line in shown],
        left_out=[LineView.of_line(line) for line in lines if line not in shown],
    )
