"""Sorts a request's headers by what they say: who asks, what answers, or neither."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from fnmatch import translate
from functools import lru_cache
from importlib.resources import files
from itertools import chain
from typing import Literal

from proxy.settings import Settings

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
# These headers of the providers' own can change an answer. Each has a fixed place in a scope, sent or not.
SCOPE_HEADERS = (
    "openai-organization",
    "openai-project",
    "openai-beta",
    "anthropic-beta",
    "anthropic-version",
    "anthropic-workspace-id",
    "anthropic-user-profile-id",
)
HOP_BY_HOP = {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer",
              "transfer-encoding", "upgrade"}  # fmt: skip
NOT_FORWARDED = {*HOP_BY_HOP, "host", "expect", "cache-control"}
OWN_PREFIX = "x-memo-"

Role = Literal["standard", "credential", "routing", "neutral"]
"""What a header is to the proxy.

A standard header is one of `KEY_HEADERS` or `SCOPE_HEADERS`. Of the others, a credential counts towards the tenant,
a routing header may change the answer and so joins the scope, and a neutral one does neither.
"""

_SAYS_CREDENTIAL = re.compile("key|token|secret|auth")


class HeaderRoles:
    """Knows what each header is to the proxy. Every method takes headers by lower-case name."""

    def __init__(self, settings: Settings) -> None:
        shipped = tomllib.loads(files("proxy.http").joinpath("headers.toml").read_text("utf-8"))
        chosen = [*settings.upstream.neutral_headers, *settings.identity.user_headers]
        self._ignored = _any_of([*NOT_FORWARDED, f"{OWN_PREFIX}*", *shipped["not_credentials"]["neutral"], *chosen])
        parts = "|".join(map(re.escape, shipped["not_credentials"]["parts"]))
        self._harmless_part = re.compile(rf"(?:{parts})s?(?![a-z])")
        self._neutral = _any_of(chain(*shipped["neutral"].values()))
        # A listed key or a verified token alone decides the tenant, so another credential only picks an upstream.
        self._keys_name_tenants = settings.auth.checks_clients
        self.role = lru_cache(1_024)(self._role)

    def credentials(self, headers: Mapping[str, str]) -> list[tuple[str, str]]:
        """Return the headers that count towards the tenant beside the usual three, in order of name."""
        return sorted(
            (name, value.strip())
            for name, value in headers.items()
            if self.role(name) == "credential" and value.strip()
        )

    def routing(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Return the forwarded headers that may change the answer, beside `SCOPE_HEADERS`, in order of name."""
        return dict(sorted((name, value) for name, value in headers.items() if self.role(name) == "routing"))

    def on_behalf(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Return the headers with which a call of the proxy's own goes to the same place, as the same client."""
        return {name: value for name, value in headers.items() if self.role(name) != "neutral"}

    def _role(self, name: str) -> Role:
        if name in KEY_HEADERS or name in SCOPE_HEADERS:
            return "standard"
        if self._ignored.match(name):
            return "neutral"
        if _SAYS_CREDENTIAL.search(self._harmless_part.sub("", name)):
            return "routing" if self._keys_name_tenants else "credential"
        return "neutral" if self._neutral.match(name) else "routing"


def key_in(value: str) -> str:
    """Return the key in the value of one of `KEY_HEADERS`."""
    value = value.strip()
    return value[6:].strip() if value.lower().split(" ")[0] == "bearer" else value


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(translate(pattern.lower()) for pattern in patterns))
