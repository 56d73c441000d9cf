"""This module reads dialogues in the JSON Lines that OpenAI's fine-tuning takes. One bad line refuses the file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from cache_policies.text.language import storable
from proxy.cli.tables import read_text
from proxy.errors import StartupError
from proxy.tuning.examples import Example, Turn

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
SHAPE = '{"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}'

# Besides white space, files have commas, a chatbot's code fence, the marks of joined files and DOS's end of file.
_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a]|```\w*)*")
_ARRAY_START = re.compile(r'\[(?=\s*(?:\{\s*"(?!role"|content")|\]))')


def read_dialogues(file: Path, encoding: str | None) -> list[Example]:
    examples = []
    for line, record in _records(file, re.sub(r"\r\n?", "\n", read_text(file, encoding))):
        origin = f"{file}, line {line}"
        try:
            examples.append(Example(_turns(record), origin))
        except ValueError as error:
            raise StartupError(f"{origin}: {error}") from error
    if not examples:
        raise StartupError(f"{file} has no dialogues; each line should be like {SHAPE}")
    return examples


def _records(file: Path, text: str) -> Iterator[tuple[int, object]]:
    """Yield each JSON value with the line that it starts on. It may run over several lines, or be in an array."""
    decoder, line, start, end, in_array = json.JSONDecoder(), 1, 0, 0, False
    while True:
        previous, start = start, next(_BETWEEN.finditer(text, end)).end()
        line += text.count("\n", previous, start)
        if start == len(text):
            break
        if text.startswith("]", start) if in_array else _ARRAY_START.match(text, start):
            in_array, end = not in_array, start + 1
            continue
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            noticed = getattr(error, "lineno", line)
            cause = getattr(error, "msg", "too large") + (f", on line {noticed}" if noticed != line else "")
            raise StartupError(f"{file}, line {line}: it is not JSON ({cause})") from error
        yield line, record
    if in_array:
        raise StartupError(f"{file}, line {line}: the array is cut short")


def _turns(record: object) -> tuple[Turn, ...]:
    messages = record.get("messages") if isinstance(record, dict) else None
    if not isinstance(messages, list):
        raise ValueError(f"it should be like {SHAPE}")
    turns = list[Turn]()
    for number, message in enumerate(messages, 1):
        try:
            turns.append(_turn(message))
        except ValueError as error:
            raise ValueError(f"message {number} {error}") from error
    # An opening greeting answers nothing, so it is only read.
    asked = next((position for position, turn in enumerate(turns) if turn.role == "user"), len(turns))
    turns[:asked] = [Turn(turn.role, turn.content) for turn in turns[:asked]]
    if not any(turn.is_learned for turn in turns):
        raise ValueError("it has nothing to learn: no user's message is followed by an assistant's of weight 1")
    return tuple(turns)


def _turn(message: object) -> Turn:
    if not isinstance(message, dict):
        raise ValueError("should be an object with a role and a content")
    role, content, weight = str(message.get("role")).strip().lower(), message.get("content"), message.get("weight")
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise ValueError("is a tool's call or result, which cannot be trained on")
    if role not in ROLES:
        raise ValueError("should have the role system, user or assistant")
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else None for part in content]
        if not all(isinstance(part, str) for part in parts):
            raise ValueError("has a part that is not text")
        content = "\n".join(map(str, parts))
    if not (isinstance(content, str) and (content.strip() or ROLES[role] == "system")):
        raise ValueError("should have text as its content")
    if weight not in (None, 0, 1):
        raise ValueError("should have the weight 0 or 1")
    return Turn(ROLES[role], storable(content), role == "assistant" and weight != 0)
