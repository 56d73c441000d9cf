"""Who is asking: the tenant from the key, and the user from wherever the client names one."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from cachetools import LRUCache
from pydantic import TypeAdapter, ValidationError

from cache_policies.keys import digest
from proxy.controls import Name, Profile
from proxy.errors import RequestError, invalid
from proxy.settings import Settings

log = logging.getLogger("memoproxy")

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_NAME = TypeAdapter[str](Name)
_NO_PROFILE = Profile()


@dataclass(frozen=True)
class Caller:
    tenant: str
    user: str | None


class Identity:
    def __init__(self, settings: Settings, secret: bytes, operator_key: str) -> None:
        self._secret = secret
        # Looked up by keyed hash, so that the time taken says nothing of a key.
        self._tenants = {self._hash(each.key.get_secret_value()): each.tenant for each in settings.auth.keys}
        self._keys_profiles = {self._hash(each.key.get_secret_value()): each.profile for each in settings.auth.keys}
        self._profiles = settings.all_profiles
        self._operator = self._hash(operator_key)
        self._user_headers = ["X-Memo-User", *settings.identity.user_headers]
        self._default_user = settings.default_user
        self._naming: LRUCache[str, frozenset[bool]] = LRUCache(10_000)

    def is_operator(self, headers: Mapping[str, str]) -> bool:
        return self._hash(*_keys(headers)) == self._operator

    def tenant(self, headers: Mapping[str, str]) -> str:
        hashed = self._hash(*_keys(headers))
        if hashed == self._operator:
            raise RequestError(401, "invalid_api_key", "The operator's key opens /api only.", "Authorization")
        if self._tenants and hashed not in self._tenants:
            raise RequestError(401, "invalid_api_key", "Use one of the keys in auth.keys.", "Authorization")
        return self._tenants.get(hashed, hashed)

    def profile(self, in_path: str | None, headers: Mapping[str, str]) -> Profile:
        """The URL's, or else the key's."""
        name = in_path or (self._keys_profiles.get(self._hash(*_keys(headers))) if self._keys_profiles else None)
        if name and name not in self._profiles:
            raise invalid("/p/{profile}", f"there is no such profile; there are {', '.join(self._profiles)}")
        return self._profiles[name] if name else _NO_PROFILE

    def caller(
        self, tenant: str, in_path: str | None, headers: Mapping[str, str], in_body: Mapping[str, object]
    ) -> Caller:
        """`in_body` has the body's identity fields, in order of preference."""
        named = self.named_user(in_path, headers, in_body)
        user = named or self.default_user(headers)
        if user and self._default_user:
            self._warn_of_pooling(tenant, named is not None)
        return Caller(tenant, user)

    def named_user(self, in_path: str | None, headers: Mapping[str, str], in_body: Mapping[str, object]) -> str | None:
        in_headers = {name: headers.get(name.lower()) for name in self._user_headers}
        places = {"/u/{user}": in_path, **in_headers, **in_body}
        return next((_name(field, value) for field, value in places.items() if value not in (None, "")), None)

    def default_user(self, headers: Mapping[str, str]) -> str | None:
        """A request that came through another proxy could be anyone's."""
        return None if "forwarded" in headers or "x-forwarded-for" in headers else self._default_user

    def _warn_of_pooling(self, tenant: str, named: bool) -> None:
        seen = self._naming.get(tenant, frozenset())
        if named not in seen:
            self._naming[tenant] = seen | {named}
            if seen:
                log.warning(
                    "One key sends both named and nameless requests. The nameless ones share the memory of "
                    "the user %r; if they are different people's, set memory.default_user to empty.",
                    self._default_user,
                )

    def _hash(self, *keys: str) -> str:
        return digest(["key", *keys], self._secret)


def _keys(headers: Mapping[str, str]) -> list[str]:
    """All that were sent, because the upstream may judge a request by any one of them."""
    values = (headers.get(name, "").strip() for name in KEY_HEADERS)
    return sorted({value[6:].strip() if value.lower().split(" ")[0] == "bearer" else value for value in values} - {""})


def _name(field: str, value: object) -> str:
    try:
        return _NAME.validate_python(str(value) if type(value) is int else value)
    except ValidationError as error:
        raise invalid(field, "a user's name should be text of at most 512 characters") from error
