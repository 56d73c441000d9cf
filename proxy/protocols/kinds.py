"""Decides from a request's structure whether it is a chat, a program's task or a continuation, for every wire API."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from cache_policies.recent import recent
from cache_policies.text.language import COMMON, fold
from cache_policies.text.material import READ, RESULT_HEADER, ends_of, is_enclosure, without_app_blocks, without_context
from graph_layer.model import ENCLOSURE, Message
from proxy.protocols.base import INSTRUCTING, Kind
from proxy.protocols.wrappers import typed_after_action

# An agent without tool calls ends its turn with an action in tags, or in ReAct's labelled lines.
_ACTION = re.compile(r"</(?P<tag>[a-z]+(?:_[a-z]+)+|tool_?call|invoke)>\s*\Z|^Action(?: Input)?: .*\s*\Z", re.MULTILINE)
_RESULT = re.compile(r"\s*(?:\[[^\]\n]{1,300}\](?: Result)?:?|<\w*(?:result|response|output)\w*>|Observation:|Result:)")
_JSON = re.compile(r'\s*(?:```json|\{|\[\s*+(?:[\[{"]|-?\d+\s*,|\]?\s*\Z))')
_SCHEMA = re.compile(r'"(?:properties|\$defs|\$schema)"\s*:')
# Each pair of marks, both found in a message, shows that a program wrote it. A person may ask about either alone.
_JOB_MARKS = [
    (re.compile(first), re.compile(second))
    for first, second in (
        # Open WebUI's jobs. Its template for retrieval opens alike, but has no history.
        (r"\A### Task:", r"(?m)^<chat_history>"),
        # A transcript that ends in the assistant's turn, and so leaves nothing to answer.
        (r"(?im)^\W{0,4}(?:user|human|用户)[:：]", r"(?im)^\W{0,4}(?:assistant|ai|助手)[:：] ?\S[^\n]*+\s*+\Z"),
        # The tokens with which code completion asks a model to fill in the middle.
        (r"\A<[|｜]?(?:fim[_▁](?:prefix|begin|suffix)|repo_name|file_sep)", r"<[|｜]?fim[_▁](?:middle|end)[|｜]?>"),
        (r"\A ?<PRE>", r"<MID>"),
        (r"\A\[SUFFIX\]", r"\[PREFIX\]"),
        (r"\{\{FILL_HERE\}\}", r"<COMPLETION>"),
        # Claude Code's suggestions and compaction, and a scheduled agent's heartbeat.
        (r"(?m)^\[SUGGESTION MODE:", r"\]"),
        (r"(?m)^<analysis>$", r"(?m)^<summary>$"),
        (r"\bHEARTBEAT\.md\b", r"\bHEARTBEAT_OK\b"),
    )
]


def mark_roles(messages: Sequence[Message], parts_at: Callable[[int], Sequence[str]]) -> tuple[Message, ...]:
    """Give the role `tool` to each user message that is the result of an action that the model wrote as text.

    One in which a person has typed something too stays theirs. `parts_at` gives a message's text parts by its index.
    A message that is all in tags, and comes straight after the same user's, gets the role `ENCLOSURE`.
    """
    marked = list(messages)
    for index, (before, message) in enumerate(pairwise(messages), 1):
        follows = message.role == "user" and before.role == "assistant"
        answers = follows and (_RESULT.match(message.text) or RESULT_HEADER.match(message.text))
        if answers and _ACTION.search(before.text[-READ:]) and not typed_after_action(message.text, parts_at(index)):
            marked[index] = replace(message, role="tool")
        elif message.role == before.role == "user" and message.name == before.name and is_enclosure(message.text):
            marked[index] = replace(message, role=ENCLOSURE)
    return tuple(marked)


def find_question(messages: Sequence[Message]) -> int | None:
    """Return the index of the last message, instructions and enclosures aside, if it is a user's."""
    aside = (*INSTRUCTING, ENCLOSURE)
    last = next((index for index in reversed(range(len(messages))) if messages[index].role not in aside), None)
    return last if last is not None and messages[last].role == "user" else None


def kind_of(messages: Sequence[Message], forces_format: bool) -> Kind:
    """Classify a request. `forces_format` says that its own fields ask for JSON or force a tool.

    A chat is a person's message, a task is a program's call, and a continuation has no new message from the user.
    Where a user's memory is at stake, `pipeline/purposes.py` goes on to judge the request by its meaning.
    """
    # A client may also force JSON by writing the start of the reply itself.
    if forces_format or is_output(messages[-1]):
        return "task"
    if (position := find_question(messages)) is None:
        # Some programs put the whole of a job into the system prompt.
        is_job = len(messages) == 1 and messages[0].role in INSTRUCTING and has_job_marks(messages[0].text)
        return "task" if is_job else "continuation"
    text = messages[position].text
    retries = position > 0 and is_output(messages[position - 1]) and complains(text)
    return "task" if retries or has_job_marks(text) or _wants_json(without_context(text)) else "chat"


@recent
def has_job_marks(text: str) -> bool:
    """Return whether a message has the syntax of a known client's job. What it only quotes does not count."""
    own = without_app_blocks(without_context(text)) if "</" in text else text
    return any(first.search(own) and second.search(own) for first, second in _JOB_MARKS)


def rejects_output(messages: Sequence[Message]) -> bool:
    """Return whether a message since the model last spoke rejects its output."""
    latest = takewhile(lambda message: message.role != "assistant", reversed(messages[-8:]))
    return any(message.role in ("user", "tool") and complains(message.text) for message in latest)


@recent
def complains(text: str) -> bool:
    """Return whether a text reads like a validator's complaint about a model's output."""
    return COMMON.pattern("complains").search(fold(ends_of(text))) is not None


def is_output(message: Message) -> bool:
    """Return whether a message is the assistant's and begins as JSON."""
    return message.role == "assistant" and _JSON.match(message.text) is not None


def _wants_json(text: str) -> bool:
    """Return whether a text demands a reply of nothing but JSON, as a program does. A person may only ask about it."""
    if "json" not in (ends := ends_of(text).lower()):
        return False
    folded = fold(ends)
    with_schema = _SCHEMA.search(ends) and COMMON.pattern("output_in_json").search(folded)
    return bool(with_schema or COMMON.pattern("only_json").search(folded))
