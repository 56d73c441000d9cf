"""What the wire APIs have in common: how a request's messages join the scope, and what an attachment is called."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from cache_policies.language import storable
from proxy.protocols.base import Json
from proxy.protocols.kinds import INSTRUCTING

LONGEST_NAME = 100


def fields_of(body: Json, but: set[str]) -> Json:
    """For the scope. A body's own names have their spaces doubled, so that none can pass for one of ours."""
    return {name.replace(" ", "  "): value for name, value in body.items() if name not in but}


def messages_of(listed: Sequence[Json], asked: int | None, without_text: Json | None) -> Json:
    """For the scope, under the names by which a miss will call them. `without_text` stands for the asked one."""
    parts: Json = {"system prompt": [], "earlier messages": [], "last message": []}
    roles = [message.get("role") for message in listed]
    for at, message in enumerate(listed):
        name = "system prompt" if roles[at] in INSTRUCTING else "earlier messages"
        if at == asked:
            name, message = "last message", without_text or {}
        parts[name].append(sorted(message.items()))
    return parts | {"message order": roles}


def attachment(kind: str, filename: object, url: object) -> tuple[str, str]:
    """A URL's query is left out, since that is often a credential."""
    url = url[:2_000] if isinstance(url, str) and url.startswith(("http://", "https://")) else ""
    linked = unquote(re.split("[?#]", url)[0].partition("//")[2].partition("/")[2].rpartition("/")[2])
    return kind, storable(str(filename or linked))[:LONGEST_NAME]
