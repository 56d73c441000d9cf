"""Whether an answer keeps to the JSON schemas of its request."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graph_layer.model import Message
from proxy.protocols.base import Answer


def keeps_to(schemas: Mapping[str, object], answer: Answer) -> bool:
    """A client that finds it does not will ask again, and must not get the same."""
    checked = [(name, text) for name, text in _outputs(answer.messages) if name in schemas]
    return all(_valid(text, schemas[name]) and (name or not answer.prefaced) for name, text in checked)


def _outputs(choices: Sequence[Message]) -> Iterator[tuple[str, str]]:
    for message in choices:
        yield from ((name, arguments or "{}") for name, arguments in message.arguments)
        if message.text and not message.calls:
            yield "", message.text


def _valid(text: str, schema: Any) -> bool:
    # Imported late, because it would add a tenth of a second to every start.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    try:
        # With an empty registry, a `$ref` to a URL is not fetched.
        validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        return bool(validator.is_valid(json.loads(text)))
    except Exception:
        # It is not JSON, or the schema is one that cannot vouch for it.
        return False
