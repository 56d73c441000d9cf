"""Reads a request to a wire API into a `Call`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cache_policies.text.language import storable
from proxy.access.identity import Identity
from proxy.http.bodies import parse_body
from proxy.http.paths import Address
from proxy.llm.planner import Planner
from proxy.observing.report import Report
from proxy.pipeline.call import Call, bypass_of, plan_memory
from proxy.protocols.base import WireApi, dumps
from proxy.settings import Settings
from proxy.settings.controls import BODY_FIELDS, read_controls, without_controls
from proxy.upstreams.base import Outbound
from proxy.upstreams.choice import Upstreams


@dataclass(frozen=True)
class CallReader:
    """Works out who asks, with which controls, and which upstream is to answer."""

    settings: Settings
    identity: Identity
    upstreams: Upstreams
    planner: Planner

    def read(
        self, wire: WireApi, raw: bytes, headers: Mapping[str, str], address: Address, tenant: str, report: Report
    ) -> Call:
        """Raise `RequestError` if the body, a control or the user's name is at fault."""
        body, profile = parse_body(raw), self.identity.profile(address.profile, headers)
        controls = read_controls(headers, body, self.settings.cache.threshold_floor, profile)
        self.planner.require(controls.memory.strategy, "memory.strategy")
        routed = address.deployment and self.upstreams.of(address.deployment) is self.upstreams.router
        if routed or any(name in body for name in BODY_FIELDS):
            body = without_controls(address.with_model(body) if routed else body)
            raw = dumps(body)
        prompt = wire.parse(body)
        if address.deployment:
            prompt = replace(prompt, model=storable(address.deployment))
        caller = self.identity.caller(tenant, address, headers, prompt.identity)
        upstream = self.upstreams.of(prompt.model, wire.route, address.azure_root)
        return Call(
            wire=wire,
            prompt=prompt,
            caller=caller,
            controls=controls,
            memory=plan_memory(prompt, caller, controls, self.settings),
            bypass=bypass_of(prompt, self.settings),
            upstream=upstream,
            outbound=Outbound("POST", address.target, headers, raw),
            routing=self.upstreams.routing(upstream, headers),
            own_key=self.upstreams.judges_keys(upstream),
            report=report,
            verified_user=self.identity.verified_user(headers),
        )
