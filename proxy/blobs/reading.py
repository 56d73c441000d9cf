"""Makes an order of a request. Reading its body blocks."""

from collections.abc import Mapping
from dataclasses import dataclass

from proxy.access.identity import Identity
from proxy.blobs.embeddings import ROUTE
from proxy.blobs.forms import read_form
from proxy.blobs.order import Order, model_of
from proxy.errors import RequestError
from proxy.http.bodies import parse_body
from proxy.http.paths import Address
from proxy.observing.report import Report
from proxy.protocols.base import Json, dumps
from proxy.protocols.chat.api import IDENTITY
from proxy.settings.controls import read_controls, without_controls
from proxy.upstreams.base import Outbound
from proxy.upstreams.choice import Upstreams


@dataclass(frozen=True)
class Body:
    """Holds a request's body, both read and as it is to be forwarded."""

    fields: Json
    """These include the controls. There are none if the body is not understood."""
    forwarded: bytes
    """This lacks the controls."""


def read_json(raw: bytes) -> Body:
    fields = parse_body(raw)
    kept = without_controls(fields)
    return Body(fields, raw if len(kept) == len(fields) else dumps(kept))


def read_media(raw: bytes, content_type: str) -> Body:
    try:
        return Body(*read_form(raw, content_type)) if content_type.lower().startswith("multipart/") else read_json(raw)
    except (ValueError, RequestError):
        return Body({}, raw)


@dataclass(frozen=True)
class OrderReader:
    """Works out who asks for blobs, with which controls, and which upstream is to answer."""

    threshold_floor: float
    identity: Identity
    upstreams: Upstreams

    def read(self, body: Body, headers: Mapping[str, str], address: Address, tenant: str, report: Report) -> Order:
        profile = self.identity.profile(address.profile, headers)
        # A body that is not understood has no fields, and is not cached.
        fields = without_controls(body.fields and address.with_model(body.fields))
        upstream = self.upstreams.of(model_of(fields), address.endpoint, address.azure_root)
        if address.endpoint == ROUTE:
            forwarded = dumps(fields) if upstream is self.upstreams.router else body.forwarded
            outbound = Outbound("POST", address.target, headers, forwarded)
        else:
            # It is opaque, so that a form keeps its content type. A compressed reply would not suit every later client.
            framing = {"content-length": str(len(body.forwarded)), "accept-encoding": "identity"}
            plain = {name: value for name, value in headers.items() if name != "content-encoding"} | framing
            outbound = Outbound("POST", address.target, plain, body.forwarded, opaque=True)
        return Order(
            fields=fields,
            caller=self.identity.caller(tenant, address, headers, {name: body.fields.get(name) for name in IDENTITY}),
            controls=read_controls(headers, body.fields, self.threshold_floor, profile).cache,
            upstream=upstream,
            outbound=outbound,
            routing=self.upstreams.routing(upstream, headers),
            own_key=self.upstreams.judges_keys(upstream),
            report=report,
        )
