"""This module reads what Mem0's `get_all` returns. Its Python and JavaScript fields differ only in their case."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)
from pydantic.alias_generators import to_camel

from cache_policies.text.language import storable
from graph_layer.model import Compartment, Tags
from graph_layer.recording.metadata import stored_metadata
from proxy.api.models import Time
from proxy.archive.records import ArchivedMessage, ConversationRecord, OwnerRecord, Record
from proxy.cli.formats.exports import checking
from proxy.settings.controls import Name

# The open-source JavaScript library gives the date among the metadata.
_EXPIRATION = AliasChoices("expiration_date", "expirationDate", AliasPath("metadata", "expiration_date"))

_Whose = tuple[Literal["user", "space"], str | None]


class Memory(BaseModel):
    """This is one memory as Mem0 lists it."""

    model_config = ConfigDict(coerce_numbers_to_str=True, alias_generator=to_camel, validate_by_name=True)

    memory: str
    user_id: Name | None = None
    agent_id: Name | None = None
    run_id: Name | None = None
    app_id: Name | None = None
    actor_id: Name | None = None
    metadata: Any = None
    role: str | None = None
    attributed_to: str | None = None
    created_at: Time | None = None
    updated_at: Time | None = None
    expiration_date: datetime | None = Field(None, validation_alias=_EXPIRATION)

    @field_validator("*", mode="before")
    @classmethod
    def _blank_is_absent(cls, value: object, field: ValidationInfo) -> object:
        return None if value == "" and field.field_name != "memory" else value

    def owner(self) -> _Whose:
        """Return whose it is. One without a user goes to a space, so that no person is given another's memories."""
        if self.user_id:
            return "user", self.user_id
        if self.agent_id:
            return "space", self.agent_id
        if self.run_id:
            return "space", f"run:{self.run_id}"
        return ("space", f"app:{self.app_id}") if self.app_id else ("user", None)

    def has_expired(self, today: date) -> bool:
        """Say whether the memory has expired. Mem0 keeps it through the whole of its last day."""
        return self.expiration_date is not None and self.expiration_date.date() < today

    def as_message(self, metadata_json: str) -> ArchivedMessage:
        """Return the memory as a message. It is dated by its last update, which is when its text became true."""
        moment = self.updated_at or self.created_at
        return ArchivedMessage(
            role="assistant" if "assistant" in (self.role, self.attributed_to) else "user",
            name=self.actor_id if self.actor_id != self.user_id else None,
            text=storable(self.memory),
            created_at=moment.timestamp() if moment else None,
            tags=Tags(agent_id=self.agent_id, run_id=self.run_id, metadata_json=metadata_json),
        )


def read(name: str, items: Sequence[object], today: date, counts: Counter[str]) -> Iterator[Record]:
    """Yield each owner's unexpired memories, and add to `counts` what the command should report."""
    unexpired = []
    for number, item in enumerate(items, 1):
        with checking(f"{name}, memory {number}"):
            memory = Memory.model_validate(item)
        if memory.has_expired(today):
            counts["expired"] += 1
            continue
        counts["expiring"] += memory.expiration_date is not None
        unexpired.append(memory)
    yield from as_records("mem0", unexpired, counts)


def as_records(program: str, memories: Iterable[Memory], counts: Counter[str]) -> Iterator[Record]:
    """Yield each owner, and then their memories as one conversation that is named for the program."""
    owned: dict[_Whose, dict[str | None, list[ArchivedMessage]]] = defaultdict(lambda: defaultdict(list))
    for memory in memories:
        counts["without_user"] += memory.owner()[0] == "space"
        try:
            metadata_json = stored_metadata(memory.metadata)
        except ValueError:
            metadata_json = ""
            counts["without_metadata"] += 1
        # A space that is named for its agent is all the agent's, and so needs no compartment for it.
        owned[memory.owner()][memory.agent_id if memory.user_id else None].append(memory.as_message(metadata_json))
    sections = ((owner, agent, notes) for owner, by_agent in owned.items() for agent, notes in by_agent.items())
    for (kind, owner), agent, notes in sections:
        yield OwnerRecord(kind=kind, name=owner, compartment=Compartment(agent=agent))
        yield ConversationRecord(
            id=program, messages=sorted(notes, key=lambda note: note.created_at or 0), reported=True
        )


def lacks_pages(pages: Sequence[dict[str, Any]]) -> bool:
    """Say whether these pages of results are only a part of their listing, or of one of their listings."""
    # The pages of one listing all give its size, as `count` or, in some versions, `total`.
    held = Counter[int]()
    for page in pages:
        if isinstance(size := page.get("count", page.get("total")), int):
            held[size] += len(page["results"])
    return any(page.get("next") for page in pages[-1:]) or any(rows < size for size, rows in held.items())
