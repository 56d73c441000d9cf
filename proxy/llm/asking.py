"""Sends the proxy's own questions to a model, with the key of the client on whose behalf they are asked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from graph_layer.model import Message
from proxy.protocols.base import Json, Tokens, WireApi, dumps, loads
from proxy.protocols.chat.api import ChatCompletions
from proxy.protocols.messages.api import Messages
from proxy.upstreams.base import Outbound
from proxy.upstreams.choice import Upstreams
from proxy.upstreams.endpoints import VERSION_HEADER

# The Messages API wants a limit.
LONGEST_ANSWER = 4_096


class NoAnswerError(Exception):
    """Says that a model gave no usable answer. Its message holds no text of the user's or the model's."""


@dataclass(frozen=True)
class Asker:
    """Asks a model one question and returns the text of its answer."""

    upstreams: Upstreams
    spend: Callable[[str, str, Tokens], None]
    """This is told the tenant, the model and the tokens of each answer."""

    async def ask(self, tenant: str, model: str, prompt: str, client_headers: Mapping[str, str]) -> str:
        upstreams = self.upstreams
        wire: WireApi = ChatCompletions()
        body: Json = {"model": model, "messages": [{"role": "user", "content": prompt}]}
        lends_key = upstreams.of(model) is upstreams.direct and upstreams.direct.endpoint.wants_client_key
        if VERSION_HEADER in client_headers and upstreams.are_separate and lends_key:
            # The key that is lent was meant for Anthropic's upstream alone.
            wire, body = Messages(), body | {"max_tokens": LONGEST_ANSWER}
        request = Outbound("POST", wire.route, upstreams.roles.on_behalf(client_headers), dumps(body))
        async with upstreams.of(model, wire.route).send(request) as reply:
            answer = wire.answer(loads(b"".join([chunk async for chunk in reply.body])))
        if reply.status != 200 or answer is None:
            raise NoAnswerError(f"its status was {reply.status}")
        self.spend(tenant, model, answer.tokens([Message("user", prompt)]))
        return answer.messages[0].text
