"""Works out who is asking: the tenant from the credentials, and the user from wherever the client names one."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from cache_policies.keys import digest
from cache_policies.ports import Clock
from proxy.access.aliases import Aliases
from proxy.access.tokens import Bearer, Tokens, is_token
from proxy.errors import RequestError, invalid
from proxy.http.headers import KEY_HEADERS, HeaderRoles, key_in
from proxy.http.paths import Address
from proxy.settings import PERSONAL_USER, Settings
from proxy.settings.controls import Name, Profile

SIGN_IN_LASTS = 86_400
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
_SIGN_IN = re.compile(r"mp-sign-in-([0-9]{1,12})-[0-9a-f]{32}")
_NAME = TypeAdapter[str](Name)
_NO_PROFILE = Profile()


@dataclass(frozen=True)
class Caller:
    """Names whose request it is. The user is `None` if the request names nobody."""

    tenant: str
    user: str | None


class Identity:
    """Turns a request's credentials and names into its tenant, its user and its profile."""

    def __init__(
        self, settings: Settings, roles: HeaderRoles, secret: bytes, operator_key: str, clock: Clock, aliases: Aliases
    ) -> None:
        self._roles = roles
        self._aliases = aliases
        self._operator_key = operator_key
        self._clock = clock
        self._secret = secret
        # Looked up by keyed hash, so that the time taken says nothing of a key.
        self._tenants = {self._hash(listed.key.get_secret_value()): listed.tenant for listed in settings.auth.keys}
        self._keys_profiles = {
            self._hash(listed.key.get_secret_value()): listed.profile for listed in settings.auth.keys
        }
        self._tokens = Tokens(settings.auth.jwt, clock) if settings.auth.jwt else None
        self._profiles = settings.all_profiles
        self._operator = self._hash(operator_key)
        self._user_headers = ["X-Memo-User", *settings.identity.user_headers]
        self._default_user = settings.memory.default_user or None
        self._api_user = settings.api_user

    def is_operator(self, headers: Mapping[str, str]) -> bool:
        """Return whether a request has the operator's key, or a sign-in key that has not expired."""
        keys = _keys(headers)
        if len(keys) == 1 and (signed := _SIGN_IN.fullmatch(keys[0])):
            made = sign_in_key(self._operator_key, int(signed[1]))
            return hmac.compare_digest(keys[0], made) and self._clock() < int(signed[1]) + SIGN_IN_LASTS
        return self._hash(*keys) == self._operator

    def sign_in_link(self, url: str) -> str:
        return sign_in_link(url, self._operator_key, self._clock())

    def tenant(self, headers: Mapping[str, str]) -> str:
        keys = _keys(headers)
        if any(map(_SIGN_IN.fullmatch, keys)):
            message = "A sign-in link opens /api only, and for a day. `memoproxy dashboard` prints a new one."
            raise RequestError(401, "invalid_api_key", message, "Authorization")
        hashed = self._hash(*keys)
        if self._operator in ([hashed] if len(keys) == 1 else map(self._hash, keys)):
            raise RequestError(401, "invalid_api_key", "The operator's key opens /api only.", "Authorization")
        if bearer := self._bearer(headers):
            return bearer.tenant
        if self._tokens and hashed not in self._tenants:
            raise RequestError(401, "invalid_api_key", "Use one token that auth.jwt accepts.", "Authorization")
        if self._tenants and hashed not in self._tenants:
            raise RequestError(401, "invalid_api_key", "Use one of the keys in auth.keys.", "Authorization")
        if others := self._roles.credentials(headers):
            hashed = self._hash(*keys, *others)
        return self._tenants.get(hashed) or self._aliases.tenant(hashed)

    async def prepare(self, headers: Mapping[str, str]) -> None:
        """Fetch whatever is needed to verify the request's token, so that no other method has to wait."""
        if self._tokens and (token := self._token(headers)):
            await self._tokens.fetch_keys_for(token)

    def verified_user(self, headers: Mapping[str, str]) -> str | None:
        """Return the user that the request's token names. The request can act as no other."""
        return bearer.user if (bearer := self._bearer(headers)) else None

    def key_of(self, headers: Mapping[str, str]) -> str:
        """Return a keyed hash of all the credentials that a request carries."""
        return self._hash(*_keys(headers), *self._roles.credentials(headers))

    def move(self, tenant: str, headers: Mapping[str, str]) -> str:
        """Give the tenant to these credentials. The old ones get an empty tenant, whose id is returned."""
        return self._aliases.move(tenant, self.key_of(headers))

    def profile(self, in_path: str | None, headers: Mapping[str, str]) -> Profile:
        """Return the profile that the URL names, or else the key's."""
        name = in_path or (self._keys_profiles.get(self.key_of(headers)) if self._keys_profiles else None)
        if name and name not in self._profiles:
            raise invalid("/p/{profile}", f"there is no such profile; there are {', '.join(self._profiles)}")
        return self._profiles[name] if name else _NO_PROFILE

    def caller(
        self, tenant: str, address: Address, headers: Mapping[str, str], in_body: Mapping[str, object]
    ) -> Caller:
        """Say whose request this is. `in_body` has the body's identity fields, in order of preference."""
        if named := self._named_user(address.user, headers, in_body):
            return Caller(tenant, named)
        if address.personal:
            return Caller(tenant, PERSONAL_USER)
        # A request that came through another proxy could be anyone's.
        return Caller(tenant, None if is_forwarded(headers) else self._default_user)

    def api_user(self, headers: Mapping[str, str]) -> str | None:
        """Return the user that an `/api` request means if its parameters name none."""
        return self._named_user(None, headers, {}) or (None if is_forwarded(headers) else self._api_user)

    def addressed_user(self, address: Address, headers: Mapping[str, str]) -> str | None:
        """Return the user that a request's URL or headers name, if any. `/me` names one too."""
        return self._named_user(address.user, headers, {}) or (PERSONAL_USER if address.personal else None)

    def user_in_headers(self, headers: Mapping[str, str]) -> str | None:
        return self._named_user(None, headers, {})

    def _named_user(self, in_path: str | None, headers: Mapping[str, str], in_body: Mapping[str, object]) -> str | None:
        if verified := self.verified_user(headers):
            return verified
        in_headers = {name: headers.get(name.lower()) for name in self._user_headers}
        places = {"/u/{user}": in_path, **in_headers, **in_body}
        return next((_name(field, value) for field, value in places.items() if value not in (None, "")), None)

    def _bearer(self, headers: Mapping[str, str]) -> Bearer | None:
        return self._tokens.bearer(token) if self._tokens and (token := self._token(headers)) else None

    def _token(self, headers: Mapping[str, str]) -> str | None:
        """Return the request's token, if it has just one. A key in `auth.keys` is none, whatever it looks like."""
        tokens = [key for key in _keys(headers) if is_token(key) and self._hash(key) not in self._tenants]
        return tokens[0] if len(tokens) == 1 else None

    def _hash(self, *keys: str | tuple[str, str]) -> str:
        return digest(["key", *keys], self._secret)


def is_forwarded(headers: Mapping[str, str]) -> bool:
    return "forwarded" in headers or "x-forwarded-for" in headers


def sign_in_key(operator_key: str, now: float) -> str:
    """Make a key that stands for the operator's where that would outlive its use: in a log or a browser's history."""
    return f"mp-sign-in-{int(now)}-{hmac.digest(operator_key.encode(), b'%d' % now, 'sha256').hex()[:32]}"


def sign_in_link(url: str, operator_key: str, now: float) -> str:
    """Make a link to the dashboard. The key is in its fragment, which a browser sends to no server."""
    return f"{url}/dashboard#key={sign_in_key(operator_key, now)}"


def _keys(headers: Mapping[str, str]) -> list[str]:
    """Return every key in the usual three headers, because the upstream may judge a request by any one of them."""
    return sorted({key_in(headers[name]) for name in KEY_HEADERS if name in headers} - {""})


def _name(field: str, value: object) -> str:
    if isinstance(value, str):
        # Spelled out, so that two names stay two.
        value = _UNSTORABLE.sub(lambda found: f"\ufffd{ord(found[0]):04x}", value)
    try:
        return _NAME.validate_python(str(value) if type(value) is int else value)
    except ValidationError as error:
        raise invalid(field, "a user's name should be text of at most 512 characters") from error
