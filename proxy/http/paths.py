"""Reads the profile, the user and the route from a `/v1` or `/mcp` URL. Azure's paths count as `/v1`."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote

from starlette.types import Scope

from proxy.errors import RequestError, invalid
from proxy.protocols.base import Json
from proxy.protocols.registry import WIRE_APIS

PREFIXES = ("/v1/", "/openai/", "/me/", "/u/", "/p/")

# This is matched before percent-decoding, because a user's name may hold a slash.
_PATH = re.compile(
    r"(?:/p/(?P<profile>[^/]+))?(?:/u/(?P<user>[^/]+)|(?P<me>/me))?"
    r"(?:/v1|(?P<azure>/openai(?:/v1|/deployments/(?P<deployment>[^/]+))?))(?P<route>/.*)"
)
_MCP_PATH = re.compile(r"(?:/u/(?P<user>[^/]+)|(?P<me>/me))?/mcp/?")
# An MCP host that looks for OAuth puts the whole path after `/.well-known/{document}`.
_USER = re.compile(r"^((?:/\.well-known/[^/]*)?(?:/p/[^/]*)?/u/).*?(?=/v1(?:/|$)|/openai/|/mcp/?$|$)")


@dataclass(frozen=True)
class Address:
    """Holds the parts of a URL such as `/p/{profile}/u/{user}/v1/{route}?{query}`."""

    profile: str | None
    user: str | None
    route: str
    """The path after `/v1`, still percent-encoded."""
    query: str
    personal: bool = False
    """Whether it is under `/me`, the base URL of one person's own tools."""
    azure_root: str = ""
    """What one of Azure's paths has in place of `/v1`, such as `/openai/deployments/{name}`. It goes upstream too."""
    deployment: str | None = None
    """The deployment that such a path names. It is the request's model, whatever the body says."""

    def with_model(self, body: Json) -> Json:
        """Return a request's body with the model that it really asks for."""
        return body | {"model": self.deployment} if self.deployment else body

    @property
    def endpoint(self) -> str:
        """Return the route without a trailing slash."""
        return self.route.rstrip("/")

    @property
    def target(self) -> str:
        """Return the route with its query, as it is sent upstream."""
        return f"{self.route}?{self.query}" if self.query else self.route


def address_of(scope: Scope) -> Address | None:
    """Return the parts of a request's URL, or `None` if it is not a `/v1` URL."""
    return _address(scope["raw_path"], scope["query_string"])


def checked_address(scope: Scope) -> Address:
    """Return the parts of a request's URL. Refuse one that is not a `/v1` URL, or that would lead out of it."""
    if not (address := address_of(scope)):
        raise RequestError(404, "not_found", "There is no such route. A base URL ends in /v1.")
    if ".." in re.split(r"[/\\;]", unquote(address.azure_root + address.route)):
        raise invalid("path", "should stay within /v1")
    return address


@lru_cache(256)
def _address(raw_path: bytes, query: bytes) -> Address | None:
    if not (path := _PATH.fullmatch(raw_path.decode("latin-1"))):
        return None
    profile, user, deployment = (
        path[name] and unquote(path[name], errors="backslashreplace") for name in ("profile", "user", "deployment")
    )
    route, azure_root = "/" + path["route"].lstrip("/"), path["azure"] or ""
    return Address(profile, user, route, query.decode("latin-1"), bool(path["me"]), azure_root, deployment)


def mcp_address_of(scope: Scope) -> Address | None:
    """Return the parts of a request's URL, or `None` if it is not `/mcp`, `/me/mcp` or `/u/{user}/mcp`."""
    if not (path := _MCP_PATH.fullmatch(scope["raw_path"].decode("latin-1"))):
        return None
    user = path["user"] and unquote(path["user"], errors="backslashreplace")
    return Address(None, user, "/mcp", "", bool(path["me"]))


def route_label(scope: Scope) -> str:
    """Return a request's route for the metrics, whose labels must not grow with the paths that clients make up."""
    if address := address_of(scope):
        has_own_label = address.endpoint in WIRE_APIS or address.endpoint == "/embeddings"
        return f"/v1{address.endpoint}" if has_own_label else "/v1"
    if mcp_address_of(scope):
        return "/mcp"
    return "/api" if scope["path"].startswith("/api/") else "other"


@lru_cache(256)
def for_the_log(raw_path: bytes) -> str:
    """Return the path without the user's name, shortened and quoted for a log line."""
    return quote(_USER.sub(r"\1-", raw_path.decode("latin-1"))[:200], safe="/%")
