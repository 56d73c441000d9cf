"""Reads a request's controls from its headers and its body. The body wins."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic.fields import FieldInfo

from cache_policies.answers.controls import CacheControls
from graph_layer.retrieval import STRATEGIES
from graph_layer.short_term.window import ContextMode
from proxy.errors import invalid

MemoryMode = Literal["auto", "on", "off", "read-only", "write-only"]
Model = TypeVar("Model", bound=BaseModel)

CACHE_HEADERS = {
    "ttl": "X-Memo-Cache-TTL",
    "namespace": "X-Memo-Cache-Namespace",
    "mode": "X-Memo-Cache-Mode",
    "threshold": "X-Memo-Cache-Threshold",
}
MEMORY_HEADERS = {
    "mode": "X-Memo-Memory",
    "max_tokens": "X-Memo-Memory-Tokens",
    "spaces": "X-Memo-Spaces",
    "conversation": "X-Memo-Conversation",
    "strategy": "X-Memo-Strategy",
    "context_tokens": "X-Memo-Context-Tokens",
    "timezone": "X-Memo-Timezone",
    "project": "X-Memo-Project",
    "agent": "X-Memo-Agent",
}
BODY_FIELDS = ("cache", "memory")
_ALL_HEADERS = {name.lower() for name in ("Cache-Control", *CACHE_HEADERS.values(), *MEMORY_HEADERS.values())}
# Spaces are limited because each one is searched on the request's path.
MOST_SPACES = 16
# A graph search may be allowed so many edges, and as many steps.
MOST_LINKS = 1_000
# Open WebUI starts a chat's id with one of these if the user has asked that the chat not be kept.
TEMPORARY_CHAT_IDS = ("temporary:", "local:")


def _strategy(name: str) -> str:
    if name not in STRATEGIES:
        raise ValueError(f"should be one of {', '.join(STRATEGIES)}")
    return name


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _timezone(name: str) -> str:
    if not (known := _zones().get(name.strip().lower())):
        raise ValueError("should name a time zone, such as Asia/Tokyo or UTC")
    return known


def zone_named(name: str | None) -> ZoneInfo | None:
    return ZoneInfo(name) if name else None


def _as_list(names: object) -> object:
    if isinstance(names, str):
        return [name for item in names.split(",") if (name := item.strip())]
    if not isinstance(names, list):
        raise ValueError('should be a list of names, such as ["team"]')
    return names


def _spaces(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) > MOST_SPACES:
        raise ValueError(f"should name at most {MOST_SPACES} spaces")
    return tuple(sorted(set(names)))


Strategy = Annotated[str, AfterValidator(_strategy)]
GraphBudget = Annotated[int, Field(ge=0, le=MOST_LINKS)]
Timezone = Annotated[str, AfterValidator(_timezone)]
Name = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\x00]*$")]
Spaces = Annotated[tuple[Name, ...], BeforeValidator(_as_list), AfterValidator(_spaces)]


class MemoryControls(BaseModel):
    """Holds a request's choices about memory. `None` leaves a choice to the settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    mode: MemoryMode | None = None
    max_tokens: int | None = Field(default=None, ge=0, le=1_000_000)
    max_edges: GraphBudget | None = None
    max_steps: GraphBudget | None = None
    spaces: Spaces = ()
    conversation: Name | None = None
    strategy: Strategy = "auto"
    context_tokens: int | None = Field(default=None, ge=0)
    context_mode: ContextMode | None = None
    timezone: Timezone | None = None
    project: Name | None = None
    agent: Name | None = None


class Profile(BaseModel):
    """Holds controls for apps that cannot send any. A request's own controls win over them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cache: CacheControls = CacheControls()
    memory: MemoryControls = MemoryControls()

    @field_validator("cache", "memory", mode="before")
    @classmethod
    def _yaml_on_off(cls, section: object) -> object:
        """Undo YAML's reading of a bare `on` or `off` as a boolean."""
        if isinstance(section, dict) and isinstance(section.get("mode"), bool):
            return section | {"mode": "on" if section["mode"] else "off"}
        return section


@dataclass(frozen=True)
class Controls:
    """Holds all of a request's choices about the cache and the memory."""

    cache: CacheControls
    memory: MemoryControls


def read_controls(
    headers: Mapping[str, str], body: Mapping[str, Any], threshold_floor: float, profile: Profile
) -> Controls:
    """Return the profile's controls, overridden by the headers (by lower-case name) and then by the body."""
    if headers.get("x-openwebui-chat-id", "").startswith(TEMPORARY_CHAT_IDS):
        profile = _keeping_nothing(profile)
    if _ALL_HEADERS.isdisjoint(headers) and body.keys().isdisjoint(BODY_FIELDS):
        return Controls(profile.cache, profile.memory)
    cache = _read_section("cache", CACHE_HEADERS, headers, body)
    cache = _directives(headers.get("cache-control", "")) | _in_our_names(cache)
    controls = Controls(
        _override(profile.cache, _validate(CacheControls, cache)),
        _override(profile.memory, _validate(MemoryControls, _read_section("memory", MEMORY_HEADERS, headers, body))),
    )
    if "threshold" in cache and controls.cache.threshold is not None and controls.cache.threshold < threshold_floor:
        raise invalid(cache["threshold"].field, f"should be at least {threshold_floor} (cache.threshold_floor)")
    return controls


def without_controls(body: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name not in BODY_FIELDS}


def _keeping_nothing(profile: Profile) -> Profile:
    """Return a profile like this one, but with no memory and with no answer stored."""
    return Profile(
        cache=profile.cache.model_copy(update={"no_store": True}),
        memory=profile.memory.model_copy(update={"mode": "off"}),
    )


def _override(base: Model, given: Model) -> Model:
    if not base.model_fields_set:
        return given
    return base.model_copy(update={name: getattr(given, name) for name in given.model_fields_set})


@dataclass(frozen=True)
class _Given:
    """Holds a control's value as the client sent it."""

    value: object
    field: str
    """The name by which the client gave it, for error messages."""


def _directives(header: str) -> dict[str, _Given]:
    """Read the `Cache-Control` directives that the proxy honours. Others are ignored (RFC 9111, 5.2.3)."""
    given = {}
    for directive in header.lower().split(","):
        name, _, value = (part.strip(' \t"') for part in directive.partition("="))
        if name in ("no-cache", "no-store", "only-if-cached"):
            given[name] = _Given(True, "Cache-Control")
        elif name in ("max-age", "s-maxage"):
            given["s-maxage"] = _Given(value, f"Cache-Control: {name}")
    return given


def _in_our_names(cache: dict[str, _Given]) -> dict[str, _Given]:
    """Read LiteLLM's second spelling of `s-maxage`."""
    return {"s-maxage" if name == "s-max-age" else name: control for name, control in cache.items()}


def _read_section(
    section: str, names: Mapping[str, str], headers: Mapping[str, str], body: Mapping[str, Any]
) -> dict[str, _Given]:
    in_body = body.get(section)
    if not isinstance(in_body, dict | None):
        raise invalid(section, 'should be an object, such as {"mode": "off"}')
    given = {key: _Given(headers[name.lower()], name) for key, name in names.items() if headers.get(name.lower())}
    return given | {
        key: _Given(value, f"{section}.{key}") for key, value in (in_body or {}).items() if value is not None
    }


@cache
def _fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _validate(model: type[Model], given: Mapping[str, _Given]) -> Model:
    known = _fields(model)
    for key, control in given.items():
        if key not in known:
            raise invalid(control.field, f"unknown control; there are {', '.join(known)}")
        if isinstance(control.value, bool) and known[key].annotation not in (bool, bool | None):
            raise invalid(control.field, "should not be true or false")
    try:
        return model.model_validate({key: control.value for key, control in given.items()})
    except ValidationError as error:
        first = error.errors()[0]
        raise invalid(given[str(first["loc"][0])].field, first["msg"].removeprefix("Value error, ")) from error
