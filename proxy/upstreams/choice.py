"""Which upstream serves a model."""

from dataclasses import dataclass

from proxy.upstreams.base import Upstream
from proxy.upstreams.direct import DirectUpstream
from proxy.upstreams.litellm import LiteLlmUpstream


@dataclass(frozen=True)
class Upstreams:
    direct: DirectUpstream
    router: LiteLlmUpstream | None

    def of(self, model: str, route: str = "/chat/completions") -> Upstream:
        return self.router if self.router and self.router.serves(model) else self.direct
