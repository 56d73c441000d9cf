"""Declares every setting with its default. `config.yaml` explains each, and a test holds it to this file."""

import ipaddress
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cache_policies.answers.controls import CacheMode, Share
from cache_policies.eviction import POLICIES
from graph_layer.short_term.window import ContextMode
from proxy.settings import plugins
from proxy.settings.controls import MemoryMode, Profile, Timezone

OPENAI = "https://api.openai.com/v1"
# This is the user of the base URL /me/v1.
PERSONAL_USER = "default"
# For each setting that names a server, these are its URL's schemes and an example for the error message.
SERVER_URLS = {
    "database_url": (("postgresql", "postgres"), "postgresql://user:password@host:5432/memoproxy"),
    "milvus_uri": (("http", "https", "tcp"), "http://user:password@host:19530"),
}


@lru_cache(256)
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _policy(name: str) -> str:
    if name not in POLICIES and not plugins.is_reference(name):
        raise ValueError(f"should be {', '.join(POLICIES)} or module:attribute")
    return name


def _reference(name: str) -> str:
    if not plugins.is_reference(name):
        raise ValueError("should be module:attribute")
    return name


Reference = Annotated[str, AfterValidator(_reference)]
Policy = Annotated[str, AfterValidator(_policy)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Section(BaseModel):
    """Makes a group of settings immutable, and refuses names that it does not have."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class ServerSettings(Section):
    """Sets where the proxy listens, which hosts and pages may reach it, its deadline, and what its processes do."""

    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=6366, ge=0, le=65535)
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    deadline: float = Field(default=2.0, gt=0)
    shadow: bool = False
    role: Literal["all", "api", "worker"] = "all"
    workers: int = Field(default=1, ge=1, le=256)


class Price(Section):
    """Gives a model's price in dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class ObservabilitySettings(Section):
    """Sets up the log, the traces, and the prices by which savings are counted."""

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning"] = "info"
    trace_ttl: float = Field(default=7 * 86_400, ge=600)
    max_traces: int | None = Field(default=None, ge=1)
    otlp_endpoint: str | None = Field(default=None, pattern=r"^https?://")
    prices: dict[str, Price] = {}


class UpstreamSettings(Section):
    """Sets where requests are forwarded, and with which keys."""

    base_url: str = OPENAI
    api_key: SecretStr | None = None
    anthropic_base_url: str | None = None
    anthropic_api_key: SecretStr | None = None
    timeout: float = Field(default=600.0, gt=0)
    neutral_headers: list[str] = []

    @field_validator("base_url", "anthropic_base_url")
    @classmethod
    def _base_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url := url.strip().rstrip("/"))
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("should be a base URL such as http://127.0.0.1:11434/v1")
        if parts.query or parts.fragment or parts.username:
            raise ValueError("should have no query and no credentials; a key goes in upstream.api_key")
        return url


class Key(Section):
    """Names the tenant, and optionally the profile, of one key that clients may use."""

    key: SecretStr = Field(min_length=1)
    tenant: str = Field(min_length=1)
    profile: str | None = None


class JwtSettings(Section):
    """Sets which signed tokens clients may use, and which of their claims name the tenant and the user."""

    issuer: str = Field(min_length=1)
    audience: Annotated[str, Field(min_length=1)] | Annotated[list[str], Field(min_length=1)]
    keys: str | None = None
    secret: SecretStr | None = Field(default=None, min_length=32)
    tenant_claim: str | None = Field(default=None, min_length=1)
    user_claim: str | None = Field(default="sub", min_length=1)

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if bool(self.keys) == bool(self.secret):
            raise ValueError("needs either keys, which is the URL or the file of the issuer's public keys, or secret")
        url = urlsplit(self.keys_url or "https://")
        if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname or "")):
            raise ValueError("keys should be fetched by https, or anyone on the way could replace them")
        return self

    @property
    def keys_url(self) -> str | None:
        return self.keys if self.keys and "://" in self.keys else None


class AuthSettings(Section):
    """Sets which keys and tokens clients may use."""

    keys: list[Key] = []
    jwt: JwtSettings | None = None
    passthrough: bool = False
    trial_mb: float = Field(default=64, ge=0)

    @field_validator("keys")
    @classmethod
    def _distinct(cls, keys: list[Key]) -> list[Key]:
        if len({entry.key for entry in keys}) < len(keys):
            raise ValueError("lists the same key twice")
        return keys

    @property
    def checks_clients(self) -> bool:
        """Return whether the proxy itself decides who may use it, and not the upstream."""
        return bool(self.keys or self.jwt)


class IdentitySettings(Section):
    """Sets which headers may name a request's user."""

    user_headers: list[str] = [
        "X-OpenWebUI-User-Id",
        "X-LiteLLM-End-User-Id",
        "X-LiteLLM-Customer-Id",
        "X-SM-User-Id",
    ]


class EmbedderSettings(Section):
    """Chooses the embedding model and how it runs."""

    model: str = Field(default="ibm-granite/granite-embedding-107m-multilingual", min_length=1)
    provider: str = "CPUExecutionProvider"
    threads: int = Field(default=2, ge=1)
    cache_dir: Folder = Field(default_factory=lambda: platformdirs.user_cache_path("memoproxy") / "models")

    @property
    def classifiers_dir(self) -> Path:
        """Return where the weights are kept that were fitted for a model that the package has none for."""
        return self.cache_dir / "classifiers"


class CacheSettings(Section):
    """Sets what the cache reuses, for whom, and for how long."""

    mode: CacheMode = "semantic"
    max_entries: int = Field(default=100_000, ge=1)
    ttl: float = Field(default=86_400, gt=0, le=1e10)
    eviction: Policy = "forgetting_curve"
    present_ttl: float = Field(default=300, ge=0)
    share: Share = "user"
    threshold: float | None = Field(default=None, ge=0, le=1)
    threshold_floor: float = Field(default=0.6, ge=0, le=1)
    max_temperature: float = Field(default=1.0, ge=0)
    regenerate_window: float = Field(default=0, ge=0)
    media: list[Literal["images", "speech", "transcriptions"]] = []
    max_blob_mb: float = Field(default=1_024, ge=0)
    judge: str | None = None
    audit_rate: float = Field(default=0.05, ge=0, le=1)
    max_error: float | None = Field(default=None, gt=0, lt=1)
    evaluator: Reference | None = None
    evaluator_threshold: float = Field(default=0.8, ge=0, le=1)
    pre_processor: Reference | None = None
    post_processor: Reference | None = None

    @field_validator("mode", mode="before")
    @classmethod
    def _yaml_off(cls, mode: object) -> object:
        """Undo YAML's reading of a bare `off` as false."""
        return "off" if mode is False else mode

    @model_validator(mode="after")
    def _has_judge(self) -> Self:
        if self.max_error and not self.judge:
            raise ValueError("max_error needs cache.judge, whose audits measure the errors")
        return self


class MemorySettings(Section):
    """Sets what is remembered, recalled and forgotten."""

    mode: MemoryMode = "auto"
    default_user: str | None = None
    max_memories: int = Field(default=100_000, ge=1)
    max_tokens: int = Field(default=1_000, ge=0)
    eviction: Policy = "forgetting_curve"
    context_tokens: int | None = Field(default=None, ge=0)
    context_mode: ContextMode = "recall"
    llm: str | None = None
    llm_deadline: float = Field(default=3.0, gt=0)
    llm_timeout: float = Field(default=30.0, gt=0)
    portrait: bool = True
    timezone: Timezone | None = None
    clarify: bool = False
    time_scale: float = Field(default=86_400, gt=0)
    forget_below: float = Field(default=0, ge=0, lt=1)
    forget_seed: int | None = None
    ranker: Folder | None = None
    reranker: str | None = None
    recogniser: str | None = None

    @field_validator("mode", mode="before")
    @classmethod
    def _yaml_on_off(cls, mode: object) -> object:
        """Undo YAML's reading of a bare `on` or `off` as a boolean."""
        return ("on" if mode else "off") if isinstance(mode, bool) else mode


class StorageSettings(Section):
    """Sets where data is kept: in a folder, or in PostgreSQL and a Milvus server."""

    data_dir: Folder = Field(default_factory=lambda: platformdirs.user_data_path("memoproxy"))
    database_url: SecretStr | None = None
    milvus_uri: SecretStr | None = None
    ram_mb: float = Field(default=2_048, ge=0)

    @field_validator("database_url", "milvus_uri")
    @classmethod
    def _server(cls, address: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        schemes, example = SERVER_URLS[str(info.field_name)]
        if not address:
            return None
        with suppress(ValueError):
            parts = urlsplit(given := address.get_secret_value().strip())
            # With a stray @, part of a password would be taken for the host, and be shown in errors.
            unambiguous = given.partition("?")[0].count("@") == parts.netloc.count("@") <= 1
            if parts.scheme.partition("+")[0] in schemes and "://" in given and parts.port != 0 and unambiguous:
                return SecretStr(given)
        raise ValueError(f"should be like {example}, with any @, / or # in the password percent-encoded")

    @property
    def uses_folder(self) -> bool:
        return not (self.database_url and self.milvus_uri)


class Deployment(BaseModel):
    """Describes one entry of `model_list`, in LiteLLM's format. LiteLLM checks the fields that are not here."""

    model_config = ConfigDict(extra="allow")

    model_name: str
    litellm_params: dict[str, Any]

    @field_validator("litellm_params")
    @classmethod
    def _names_a_model(cls, params: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(params.get("model"), str):
            raise ValueError("needs a model, such as anthropic/claude-sonnet-4-5")
        return params


class Settings(Section):
    """Holds all the settings, with one field for each section of `config.yaml`."""

    server: ServerSettings = ServerSettings()
    upstream: UpstreamSettings = UpstreamSettings()
    model_list: list[Deployment] = []
    router_settings: dict[str, Any] = {}
    auth: AuthSettings = AuthSettings()
    identity: IdentitySettings = IdentitySettings()
    embedder: EmbedderSettings = Field(default_factory=EmbedderSettings)
    cache: CacheSettings = CacheSettings()
    memory: MemorySettings = MemorySettings()
    storage: StorageSettings = Field(default_factory=StorageSettings)
    observability: ObservabilitySettings = ObservabilitySettings()
    profiles: dict[str, Profile] = {}

    @model_validator(mode="after")
    def _profiles_exist(self) -> Self:
        for name in {entry.profile for entry in self.auth.keys if entry.profile} - self.all_profiles.keys():
            raise ValueError(f"auth.keys: there is no profile {name!r}; there are {', '.join(self.all_profiles)}")
        return self

    @model_validator(mode="after")
    def _stores_can_be_shared(self) -> Self:
        if self.server.role != "all" and not self.storage.database_url:
            raise ValueError(
                f"server.role: {self.server.role} needs storage.database_url, since one process holds a data folder"
            )
        if self.server.workers > 1 and self.storage.uses_folder:
            raise ValueError(
                "server.workers: more than one needs storage.database_url and storage.milvus_uri, "
                "since one process holds a data folder"
            )
        return self

    @property
    def max_traces(self) -> int:
        """Return how many traces are kept. By default that follows the cache's size, so a small proxy stays small."""
        return self.observability.max_traces or max(10 * self.cache.max_entries, 300)

    @cached_property
    def all_profiles(self) -> dict[str, Profile]:
        """Return the shipped profiles and the configured ones, which win where the names are the same."""
        shipped = yaml.safe_load(files("proxy.settings").joinpath("profiles.yaml").read_bytes())
        return {name: Profile.model_validate(profile) for name, profile in shipped.items()} | self.profiles

    @model_validator(mode="after")
    def _not_open_to_all(self) -> Self:
        if self.on_loopback or self.auth.checks_clients:
            return self
        if not self.auth.passthrough:
            raise ValueError(
                f"server.host: other machines can reach {self.server.host}, so set auth.keys or auth.jwt, "
                "or auth.passthrough: true to forward each client's own key"
            )
        if self.upstream.api_key or self.upstream.anthropic_api_key or self.model_list:
            raise ValueError(
                "auth.passthrough: anyone could spend the keys in upstream.api_key or model_list; set auth.keys"
            )
        return self

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.server.host)

    @property
    def api_user(self) -> str | None:
        """Return the user that `/api` means if it is given none.

        Unless `memory.default_user` is set, only a local proxy without keys has one.
        """
        if self.memory.default_user is not None:
            return self.memory.default_user or None
        return PERSONAL_USER if self.on_loopback and not self.auth.checks_clients else None
