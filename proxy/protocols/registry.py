"""The wire APIs that go through the pipeline, by their route."""

from proxy.protocols.base import WireApi
from proxy.protocols.chat import ChatCompletions

_WIRES: tuple[WireApi, ...] = (ChatCompletions(),)
WIRE_APIS = {wire.route: wire for wire in _WIRES}
