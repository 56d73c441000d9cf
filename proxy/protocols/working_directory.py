"""Reads the working directory that a coding agent states in its prompt, which is the project of its memories."""

import re
from collections.abc import Sequence

from cache_policies.keys import digest
from cache_policies.recent import recent
from graph_layer.model import ENCLOSURE, LONGEST_LABEL, Compartment, Message
from proxy.protocols.base import INSTRUCTING

_PATH = r"(?P<path>(?:[/~]|[A-Za-z]:[\\/]|\\\\)[^\r\n]{0,4096}?)"
# Claude Code and Continue's CLI send the first two labels, Cline the third and Roo Code the last.
_LABELS = "Working directory|Primary working directory|Current Working Directory|Current Workspace Directory"
_IN_INSTRUCTIONS = re.compile(rf"^[ \t-]{{0,8}}(?:{_LABELS}): {_PATH}\r?$", re.MULTILINE)
# A person may write or paste such a line too, so in a user's message it counts only within the agent's own tags.
_IN_TAGS = {
    "environment_context": re.compile(rf"<cwd>{_PATH}</cwd>"),
    "environment_details": re.compile(rf"# Current Work(?:ing|space) Directory \({_PATH}\) Files"),
    "system-reminder": re.compile(rf"# Environment\n.{{0,200}}\n ?- Primary working directory: {_PATH}\r?\n"),
}


def working_directory(messages: Sequence[Message]) -> str | None:
    """Return the directory that the system prompt states, or else the one in the agent's latest tags."""
    instructed = (_instructed(message.text) for message in messages if message.role in INSTRUCTING)
    roles = ("user", ENCLOSURE, *INSTRUCTING)
    tagged = (_tagged(message.text) for message in reversed(messages) if message.role in roles)
    return next(filter(None, instructed), None) or next(filter(None, tagged), None)


@recent
def _instructed(text: str) -> str | None:
    found = _IN_INSTRUCTIONS.search(text) if "irectory: " in text else None
    return _normalised(found["path"]) if found else None


def _tagged(text: str) -> str | None:
    for tag, pattern in _IN_TAGS.items() if "</" in text else ():
        for opened in text.split(f"<{tag}>")[1:]:
            inside, closed, _ = opened.partition(f"</{tag}>")
            if closed and (found := pattern.search(inside)):
                return _normalised(found["path"])
    return None


def _normalised(path: str) -> str:
    """Return the project that a path names. One that is too long for a label is hashed."""
    path = Compartment(path.strip()).project or "/"
    return path if len(path) <= LONGEST_LABEL else digest(path)
