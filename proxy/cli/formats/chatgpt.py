"""This module reads ChatGPT's conversations.json. Edits and regenerations make each conversation a tree."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from cache_policies.text.language import storable
from proxy.api.models import Time
from proxy.archive.records import ArchivedMessage, ConversationRecord
from proxy.cli.formats.exports import checking, conversation_record, oldest_first, path_to

# The others are code for tools, their output, reasoning and custom instructions.
SHOWN_CONTENT_TYPES = ("text", "multimodal_text")
# Citations, images and links stand between private-use characters. Of an entity, the page shows its name.
_MARKUP = re.compile(r'\ue200(?:\w*entity\ue202\["[^"]*", ?"((?:[^"\\]|\\.)*)")?[^\ue200\ue201]*\ue201|[\ue203-\ue206]')


class Author(BaseModel):
    """An author is the user, the assistant, the system or a tool."""

    role: str


class Content(BaseModel):
    """Content is the body of a message, in parts."""

    content_type: str = "text"
    parts: list[Any] | None = None

    @property
    def text(self) -> str:
        """Return the text without markup. A part may be an object: speech has a transcript, and an image has none."""
        parts = (part.get("text") if isinstance(part, dict) else part for part in self.parts or ())
        return storable(_MARKUP.sub(r"\1", "\n".join(part for part in parts if isinstance(part, str)))).strip()


class Message(BaseModel):
    """A message is one turn, which ChatGPT may or may not have shown to the user."""

    author: Author
    content: Content | None = None
    create_time: Time | None = None
    recipient: str | None = None
    metadata: dict[str, Any] | None = None

    @property
    def shown(self) -> str:
        """Return the text that the user saw, which is empty for a hidden message or one to a tool."""
        for_a_tool = self.recipient not in (None, "all")
        hidden = for_a_tool or (self.metadata or {}).get("is_visually_hidden_from_conversation")
        return (
            self.content.text
            if self.content and self.content.content_type in SHOWN_CONTENT_TYPES and not hidden
            else ""
        )


class Node(BaseModel):
    """A node is one place in a conversation's tree of messages."""

    message: Message | None = None
    parent: str | None = None


class Conversation(BaseModel):
    """A conversation is a tree of messages, of which one branch was last on screen."""

    id: str | None = None
    conversation_id: str | None = None
    create_time: Time | None = None
    mapping: dict[str, Node]
    current_node: str | None = None
    is_do_not_remember: bool | None = None

    def branch(self) -> list[Message]:
        """Return the branch that was last on screen or, if the file does not say, the one that was added last."""
        parents = {node.parent for node in self.mapping.values()}
        key = self.current_node or next((node_id for node_id in reversed(self.mapping) if node_id not in parents), None)
        if key and key not in self.mapping:
            raise ValueError("current_node: there is no such message")
        path = path_to(key, {node_id: node.parent for node_id, node in self.mapping.items()})
        return [message for node_id in path if (message := self.mapping[node_id].message)]


def read(name: str, items: Sequence[object], counts: Counter[str]) -> Iterator[ConversationRecord]:
    """Yield the conversations, oldest first. Those that the user kept out of ChatGPT's memory are only counted."""
    found = []
    for number, item in enumerate(items, 1):
        with checking(f"{name}, conversation {number}"):
            conversation = Conversation.model_validate(item)
            if conversation.is_do_not_remember:
                counts["do_not_remember"] += 1
                continue
            messages = list(_shown_messages(conversation))
        if messages:
            found.append(conversation_record("chatgpt", conversation.conversation_id or conversation.id, messages))
        else:
            counts["empty"] += 1
    yield from oldest_first(found)


def _shown_messages(conversation: Conversation) -> Iterator[ArchivedMessage]:
    moment = conversation.create_time
    for message in conversation.branch():
        moment = message.create_time if message.create_time and message.create_time.timestamp() else moment
        if message.author.role in ("user", "assistant") and message.shown:
            at = moment.timestamp() if moment else None
            yield ArchivedMessage(
                role="user" if message.author.role == "user" else "assistant", text=message.shown, created_at=at
            )
