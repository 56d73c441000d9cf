"""This module reads claude.ai's data export, whose conversations, memories, projects and users are separate files."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from pydantic import AliasPath, BaseModel, Field

from cache_policies.text.language import storable
from graph_layer.model import LONGEST_LABEL, Compartment
from proxy.api.models import Time
from proxy.archive.records import ArchivedMessage, ConversationRecord, OwnerRecord, Record
from proxy.cli.formats.claude_memory import Memories
from proxy.cli.formats.exports import checking, conversation_record, oldest_first, path_to
from proxy.errors import StartupError
from proxy.settings.controls import Name

SENDERS = ("human", "user", "assistant")
# Older replies have their reasoning and artifacts between tags, and a notice may stand in for a tool call.
_NOT_SAID = re.compile(
    r"<(antThinking|antArtifact)\b[^<>]*>.*?(?:</\1>|\Z)"
    r"|```\s*This block is not supported on your current device yet\.\s*```",
    re.DOTALL,
)


class Block(BaseModel):
    """A block is a part of a message. Any type but `text` is reasoning, a tool's work, a file or an added prompt."""

    type: str
    text: str | None = None


class Message(BaseModel):
    """A message is one turn. An edit or a retry adds another with the same parent."""

    uuid: str | None = None
    parent_message_uuid: str | None = None
    sender: str
    text: str | None = None
    content: list[Block] | None = None
    attachments: list[object] | None = None
    created_at: Time | None = None

    @property
    def said(self) -> str:
        """Return the sender's own words. `text` may have reasoning mixed in, so it serves only if no block does."""
        texts = [block.text for block in self.content if block.type == "text"] if self.content else [self.text]
        text = "\n\n".join(filter(None, texts))
        return storable(_NOT_SAID.sub("", text) if self.sender == "assistant" else text).strip()


class Conversation(BaseModel):
    """A conversation lists the messages of all its branches."""

    uuid: str | None = None
    account: Name | None = Field(None, validation_alias=AliasPath("account", "uuid"))
    created_at: Time | None = None
    chat_messages: list[Message] | None

    def branch(self) -> list[Message]:
        """Return the branch that was written to last, or every message if the export is too old to link them."""
        messages = self.chat_messages or []
        if not any(message.parent_message_uuid for message in messages):
            return messages
        by_id = {message.uuid: message for message in messages if message.uuid}
        if len(by_id) < len(messages):
            raise ValueError("each of its messages should have a uuid of its own")
        parents = {key: message.parent_message_uuid for key, message in by_id.items()}
        answered = set(parents.values())
        times = {key: message.created_at.timestamp() if message.created_at else 0 for key, message in by_id.items()}
        last = max(reversed(by_id), key=lambda key: (key not in answered, times[key]))
        return [by_id[key] for key in path_to(last, parents)]


class Project(BaseModel):
    """A project is read only for its name, under which Claude's memory of it is kept."""

    uuid: str
    name: str | None = None


class User(BaseModel):
    """A user is read only to learn whether the export is one person's or a team's."""

    uuid: Name


class Export:
    """An export gathers Claude's files, since whose a conversation is, and which project a note is in, take several."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._accounts: set[str] = set()
        self._conversations = defaultdict[str | None, list[ConversationRecord]](list)
        self._memories = defaultdict[str | None, list[Memories]](list)
        self._projects: dict[str, str] = {}

    def add(self, name: str, items: Sequence[object], fields: Collection[str]) -> bool:
        """Read a file whose items have these fields, and return whether it is one of Claude's."""
        if "chat_messages" in fields:
            noun, add = "conversation", self._add_conversation
        elif any(field in fields for field in Memories.model_fields):
            noun, add = "account", self._add_memories
        elif "uuid" in fields and ("prompt_template" in fields or "docs" in fields):
            noun, add = "project", self._add_project
        elif "uuid" in fields and ("email_address" in fields or "full_name" in fields):
            noun, add = "user", self._add_user
        else:
            return False
        for number, item in enumerate(items, 1):
            with checking(f"{name}, {noun} {number}"):
                add(item)
        return True

    def records(self, name: str) -> Iterator[Record]:
        """Yield what was read. In a team's export, each account becomes the user who is named by its id."""
        owners = dict.fromkeys([*self._conversations, *self._memories])
        is_team = len(self._accounts) > 1
        if is_team and None in owners:
            raise StartupError(f"{name} has several accounts, and a conversation or a memory that names none of them")
        self._counts["accounts"] += len(owners) if is_team else 0
        for account in owners:
            user = account if is_team else None
            yield OwnerRecord(kind="user", name=user)
            yield from oldest_first(self._conversations[account])
            for project, notes in self._notes(account).items():
                yield OwnerRecord(kind="user", name=user, compartment=Compartment(project=project))
                yield ConversationRecord(id="claude-memory", messages=notes, reported=True)

    def _notes(self, account: str | None) -> dict[str | None, list[ArchivedMessage]]:
        """Return an account's notes by the name of their project."""
        by_project = defaultdict[str | None, list[ArchivedMessage]](list)
        for memories in self._memories[account]:
            for project, note in memories.notes(self._counts):
                if project is None or project in self._projects:
                    by_project[project and self._projects[project]].append(note)
                else:
                    self._counts["without_project"] += 1
        return by_project

    def _add_conversation(self, item: object) -> None:
        conversation = Conversation.model_validate(item)
        self._accounts.update(filter(None, [conversation.account]))
        branch, moment, messages = conversation.branch(), conversation.created_at, []
        self._counts["other_branches"] += len(conversation.chat_messages or ()) - len(branch)
        for message in branch:
            moment = message.created_at or moment
            self._counts["attachments"] += len(message.attachments or ())
            if message.sender in SENDERS and (text := message.said):
                at, is_reply = moment.timestamp() if moment else None, message.sender == "assistant"
                messages.append(ArchivedMessage(role="assistant" if is_reply else "user", text=text, created_at=at))
        if messages:
            self._conversations[conversation.account].append(conversation_record("claude", conversation.uuid, messages))
        else:
            self._counts["empty"] += 1

    def _add_memories(self, item: object) -> None:
        memories = Memories.model_validate(item)
        self._accounts.update(filter(None, [memories.account_uuid]))
        self._memories[memories.account_uuid].append(memories)

    def _add_project(self, item: object) -> None:
        project = Project.model_validate(item)
        self._projects[project.uuid] = storable(project.name or "").strip()[:LONGEST_LABEL] or project.uuid

    def _add_user(self, item: object) -> None:
        self._accounts.add(User.model_validate(item).uuid)
