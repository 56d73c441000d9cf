"""Chooses which upstream serves a request."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from proxy.http.headers import HeaderRoles
from proxy.upstreams.base import Upstream, route_of
from proxy.upstreams.direct import DirectUpstream
from proxy.upstreams.endpoints import VERSION_HEADER
from proxy.upstreams.litellm import LiteLlmUpstream


@dataclass(frozen=True)
class Upstreams:
    """Holds the direct upstreams for OpenAI's API and Anthropic's, and LiteLLM's if there is a `model_list`."""

    direct: DirectUpstream
    router: LiteLlmUpstream | None

    @cached_property
    def anthropic(self) -> DirectUpstream:
        return self.direct.for_anthropic()

    @property
    def roles(self) -> HeaderRoles:
        return self.direct.roles

    @property
    def are_separate(self) -> bool:
        """Return whether the two APIs have different upstreams, so that a key for one must not go to the other."""
        return self.anthropic.endpoint.url != self.direct.endpoint.url

    def of(self, model: str, route: str = "/chat/completions", azure_root: str = "") -> Upstream:
        """Return LiteLLM for a model in `model_list`, and otherwise the direct upstream for this route."""
        if self.router and self.router.serves(model):
            return self.router
        return self.direct_for(route, {}, azure_root)

    def direct_for(self, target: str, headers: Mapping[str, str], azure_root: str = "") -> DirectUpstream:
        """Return the direct upstream for a request by its path and headers alone, whatever model it names."""
        if azure_root:
            return self.direct.under(azure_root)
        anthropic = VERSION_HEADER in headers or f"{route_of(target)}/".startswith("/messages/")
        return self.anthropic if anthropic else self.direct

    def routing(self, upstream: Upstream, headers: Mapping[str, str]) -> dict[str, str]:
        """Return the client's headers that may change this upstream's answer. LiteLLM forwards none of them."""
        return {} if upstream is self.router else self.roles.routing(headers)

    def judges_keys(self, upstream: Upstream) -> bool:
        """Return whether this upstream is sent each client's own key, so that its replies show if the key is good."""
        return isinstance(upstream, DirectUpstream) and upstream.endpoint.forwards_keys

    async def close(self) -> None:
        await self.direct.close()
        await self.anthropic.close()
