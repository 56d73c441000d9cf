"""Reads what Mem0's `get_all` gives. Its Python and JavaScript libraries differ only in the case of these fields."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from cache_policies.language import storable
from proxy.api.models import Time
from proxy.archive.records import ConversationRecord, OwnerRecord, Record, Said, cause
from proxy.controls import Name
from proxy.errors import StartupError


class Memory(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, alias_generator=to_camel, validate_by_name=True)

    memory: str
    user_id: Name | None = None
    agent_id: Name | None = None
    actor_id: Name | None = None
    role: str | None = None
    attributed_to: str | None = None
    created_at: Time | None = None
    updated_at: Time | None = None

    def said(self) -> Said:
        """An update rewrites the text, so that is when it became true."""
        moment = self.updated_at or self.created_at
        return Said(
            role="assistant" if "assistant" in (self.role, self.attributed_to) else "user",
            name=self.actor_id if self.actor_id != self.user_id else None,
            text=storable(self.memory),
            created_at=moment.timestamp() if moment else None,
        )


def read(name: str, items: Sequence[object]) -> Iterator[Record]:
    """A memory that has an agent and no user goes to a space of the agent's name."""
    owned = defaultdict(list)
    for number, item in enumerate(items, 1):
        try:
            memory = Memory.model_validate(item)
        except ValidationError as error:
            raise StartupError(f"{name}, memory {number}: {cause(error)}; nothing was changed") from error
        owned[memory.user_id, None if memory.user_id else memory.agent_id].append(memory.said())
    for (user, agent), notes in owned.items():
        yield OwnerRecord(kind="space" if agent else "user", name=user or agent)
        yield ConversationRecord(
            id="mem0", messages=sorted(notes, key=lambda each: each.created_at or 0), reported=True
        )
