"""Works out from the settings where each provider's API is, and whose key goes there."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from pydantic import SecretStr
from yarl import URL

from proxy.settings import OPENAI, Settings

ANTHROPIC = "https://api.anthropic.com/v1"
VERSION_HEADER, VERSION = "anthropic-version", "2023-06-01"


@dataclass(frozen=True)
class Endpoint:
    """Describes a provider's base URL and the key, if any, that the proxy uses there."""

    url: str
    setting: str
    """The setting to name when the URL cannot be reached."""
    key: SecretStr | None
    forwards_keys: bool
    """Whether it is sent each client's own key, and so decides if that key is good."""
    anthropic: bool = False
    forwards_tokens: bool = False
    """Whether it is sent the tokens that `auth.jwt` has verified. Its refusal of one says nothing of the tenant."""
    azure: bool = False

    @property
    def wants_client_key(self) -> bool:
        return self.forwards_keys or self.forwards_tokens

    def under(self, azure_root: str) -> "Endpoint":
        """Return the endpoint for one of Azure's paths on the same host, behind any gateway's prefix to `/openai`."""
        url = URL(self.url)
        prefix, has_openai, _ = f"{url.raw_path}/".partition("/openai/")
        return replace(self, url=f"{url.origin()}{prefix if has_openai else ''}{azure_root}", azure=True)

    def key_headers(self, key: str, client_headers: Collection[str]) -> dict[str, str]:
        """Return the headers that carry this key, following those that the client used for its own.

        A server that imitates Anthropic may read either `Authorization` or `x-api-key`, so it gets both.
        """
        bearer, named = {"authorization": f"Bearer {key}"}, {"x-api-key": key}
        if self.url == ANTHROPIC and self.anthropic:
            return named if "x-api-key" in client_headers else bearer
        if self.azure:
            return {"api-key": key}
        return (
            bearer
            | (named if self.anthropic else {})
            | {name: key for name in ("x-api-key", "api-key") if name in client_headers}
        )


def openai_endpoint(settings: Settings) -> Endpoint:
    upstream = settings.upstream
    return _endpoint(settings, upstream.base_url, "upstream.base_url", upstream.api_key)


def anthropic_endpoint(settings: Settings) -> Endpoint:
    """Return where Anthropic's API is served. `upstream.api_key` goes there only if it is the same server."""
    upstream = settings.upstream
    url = upstream.anthropic_base_url or (ANTHROPIC if upstream.base_url == OPENAI else upstream.base_url)
    same_server = len({(parsed.scheme, parsed.host, parsed.port) for parsed in map(URL, (url, upstream.base_url))}) == 1
    key = upstream.anthropic_api_key or (upstream.api_key if same_server else None)
    setting = "upstream.base_url" if url == upstream.base_url else "upstream.anthropic_base_url"
    # Anthropic's SDKs add /v1 to a base URL themselves, so its providers document theirs without.
    return replace(_endpoint(settings, url if URL(url).path != "/" else f"{url}/v1", setting, key), anthropic=True)


def _endpoint(settings: Settings, url: str, setting: str, key: SecretStr | None) -> Endpoint:
    auth = settings.auth
    # A token opens its user's memory, so it goes only to a server that the operator has named.
    forwards_tokens = bool(auth.jwt) and not key and url not in (OPENAI, ANTHROPIC)
    return Endpoint(url, setting, key, not (auth.checks_clients or key), forwards_tokens=forwards_tokens)
