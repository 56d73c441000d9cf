"""The wire APIs that go through the pipeline, by their route."""

from proxy.protocols.base import WireApi
from proxy.protocols.chat import ChatCompletions
from proxy.protocols.responses import Responses

_WIRES: tuple[WireApi, ...] = (ChatCompletions(), Responses())
WIRE_APIS = {wire.route: wire for wire in _WIRES}
