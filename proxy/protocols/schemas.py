"""Whether an answer keeps to the JSON schemas of its request.

A schema is a program of the client's. Its `$ref`s can double at each step and its patterns can backtrack for years, so
one that takes too long vouches for nothing.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graph_layer.model import Message
from proxy.protocols.base import Answer

# In seconds: of CPU time for all of an answer's outputs, and for trying a schema's patterns.
LONGEST_CHECK, LONGEST_SEARCH = 1.0, 0.25

# Its watchdog needs neither the GIL nor a proxy that is still alive.
_REHEARSAL = """
import faulthandler, json, re, sys
seconds, patterns, texts = json.load(sys.stdin)
faulthandler.dump_traceback_later(seconds, exit=True)
for pattern in patterns:
    try:
        any(list(map(re.compile(pattern).search, texts)))
    except re.error:
        pass
"""


def keeps_to(schemas: Mapping[str, object], answer: Answer) -> bool:
    """A client that finds it does not will ask again, and must not get the same."""
    checked: dict[str, list[str]] = {}
    for name, text in _outputs(answer.messages):
        if name in schemas:
            checked.setdefault(name, []).append(text)
    due = time.thread_time() + LONGEST_CHECK
    return all(_valid(texts, schemas[name], due) and (name or not answer.prefaced) for name, texts in checked.items())


def _outputs(choices: Sequence[Message]) -> Iterator[tuple[str, str]]:
    for message in choices:
        yield from ((name, arguments or "{}") for name, arguments in message.arguments)
        if message.text and not message.calls:
            yield "", message.text


def _valid(texts: Sequence[str], schema: Any, due: float) -> bool:
    # Imported late, because it would add a tenth of a second to every start.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    try:
        values = [*map(json.loads, texts)]
        _rehearse(schema, values)
        # With an empty registry, a `$ref` to a URL is not fetched.
        validator = validators.validator_for(schema, Draft202012Validator)(_timed(schema, due), registry=Registry())
        return all(validator.is_valid(_timed(each, due)) for each in values)
    except Exception:
        # It is not JSON, or the schema is one that cannot vouch for it.
        return False


def _rehearse(schema: Any, values: list[Any]) -> None:
    """Raises unless each pattern is quick on each text. `re` holds the GIL, and only a process can be stopped."""
    patterns: set[str] = set()
    for each in _within(schema):
        if isinstance(each, dict):
            patterns.update([each["pattern"]] if isinstance(each.get("pattern"), str) else ())
            # jsonschema also tries them all as one.
            names = [*map(str, each.get("patternProperties") or ())]
            patterns.update([*names, "|".join(names)] if names else ())
    if patterns:
        given = json.dumps(
            [LONGEST_SEARCH, [*patterns], [*{each for each in _within(values) if isinstance(each, str)}]]
        )
        command = [sys.executable, "-I", "-S", "-c", _REHEARSAL]
        subprocess.run(command, input=given.encode(), capture_output=True, check=True)


def _within(value: Any) -> Iterator[Any]:
    """It, and all its keys and values at any depth."""
    waiting = [value]
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, dict | list):
            waiting += [*value, *value.values()] if isinstance(value, dict) else value


def _timed(value: Any, due: float) -> Any:
    """A copy that raises when it is read after `due`. jsonschema has no hook that outlasts a nested `$schema`."""
    _check(due)
    copy: _Object | _Array
    if isinstance(value, dict):
        copy = _Object({name: _timed(each, due) for name, each in value.items()})
    elif isinstance(value, list):
        copy = _Array([_timed(each, due) for each in value])
    else:
        return value
    copy.due = due
    return copy


def _check(due: float) -> None:
    if time.thread_time() > due:
        raise TimeoutError


class _Timed:
    due: float

    def __iter__(self) -> Iterator[Any]:
        for each in super().__iter__():  # type: ignore[misc]
            _check(self.due)
            yield each


class _Array(_Timed, list[Any]):
    pass


class _Object(_Timed, dict[str, Any]):
    def get(self, *arguments: Any) -> Any:
        _check(self.due)
        return super().get(*arguments)
