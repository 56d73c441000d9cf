"""Recognises an agent that is called as a tool: its "user" is another model, whose words the proxy has just relayed."""

from collections.abc import Iterator

from cachetools import TTLCache

from cache_policies.keys import digest
from cache_policies.ports import Clock
from proxy.call import Call
from proxy.protocols.base import Answer, loads

MOST, LONGEST_RUN = 10_000, 600


class Delegations:
    def __init__(self, clock: Clock) -> None:
        self._open: TTLCache[str, str] = TTLCache(MOST, LONGEST_RUN, clock)
        """The id of the tool call, by a hash of each text that it was given."""
        self._answered: TTLCache[str, bool] = TTLCache(MOST, LONGEST_RUN, clock)

    def note(self, call: Call, answer: Answer) -> None:
        for message in answer.messages:
            for call_id, (_, arguments) in zip(message.calls, message.arguments, strict=False):
                self._answered.pop(key := digest([call.caller.tenant, call_id]), None)
                self._open.update((digest([call.caller.tenant, text]), key) for text in _texts(arguments))

    def delegated(self, call: Call) -> bool:
        """Whether the request works on a tool call that has no result yet."""
        if not self._open:
            return False
        tenant, messages = call.caller.tenant, call.prompt.messages
        latest = next((each for each in reversed(messages) if each.calls), None)
        self._answered.update((digest([tenant, each]), True) for each in (latest.calls if latest else ()))
        opening = next((each.text.strip() for each in messages if each.role == "user"), "")
        key = self._open.get(digest([tenant, opening]))
        return key is not None and key not in self._answered


def _texts(arguments: str) -> Iterator[str]:
    given = loads(arguments)
    values = given.values() if isinstance(given, dict) else ()
    return (each.strip() for each in (arguments, *values) if isinstance(each, str) and each.strip())
