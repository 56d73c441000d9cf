"""Verifies the short-lived tokens that `auth.jwt` takes in place of fixed keys."""

import re
import threading
from dataclasses import dataclass
from typing import Any

import jwt
from cachetools import TTLCache

from cache_policies.ports import Clock
from proxy.access.signing_keys import SigningKeys
from proxy.errors import RequestError
from proxy.settings import JwtSettings

# A tenant's name starts with this, so that no claim can name a tenant of `auth.keys` by chance.
TENANT = "jwt"
# The issuer's clock may differ from ours by so many seconds.
LEEWAY = 60
LONGEST_CLAIM = 512
_SHAPE = re.compile(r"[\w-]{10,}\.[\w-]+\.[\w-]*", re.ASCII)
# The times are checked against the proxy's own clock.
_OPTIONS: Any = {"require": ["exp"], "verify_exp": False, "verify_nbf": False, "verify_iat": False}


@dataclass(frozen=True)
class Bearer:
    """Holds what a verified token says. The user is `None` if `auth.jwt.user_claim` is."""

    tenant: str
    user: str | None
    valid_from: float
    valid_until: float


def is_token(key: str) -> bool:
    return bool(_SHAPE.fullmatch(key))


class Tokens:
    """Turns a token into its tenant and its user. No claim is read before the signature has been verified."""

    def __init__(self, settings: JwtSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._keys = SigningKeys(settings, clock)
        # A request asks several times. A token is verified anew every minute, in case its key has been withdrawn.
        self._verified: TTLCache[str, Bearer] = TTLCache(1_000, 60, clock)
        self._lock = threading.Lock()

    async def fetch_keys_for(self, token: str) -> None:
        """Fetch the issuer's keys if that is due, so that `bearer` never has to wait."""
        await self._keys.refresh(_key_id(token))

    def bearer(self, token: str) -> Bearer:
        """Raise `RequestError` unless the token is the issuer's, is meant for this audience, and is valid now."""
        with self._lock:
            if not (bearer := self._verified.get(token)):
                bearer = self._verified[token] = self._verify(token)
        if self._clock() >= bearer.valid_until + LEEWAY:
            raise _refusal("it has expired")
        if self._clock() < bearer.valid_from - LEEWAY:
            raise _refusal("it is not valid yet")
        return bearer

    def _verify(self, token: str) -> Bearer:
        settings, problem = self._settings, "none of the issuer's keys has signed it"
        for key, algorithms in self._keys.candidates(_key_id(token)):
            try:
                claims = jwt.decode(
                    token, key, algorithms, _OPTIONS, audience=settings.audience, issuer=[settings.issuer]
                )
            except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError, jwt.InvalidKeyError):
                continue
            except jwt.PyJWTError as error:
                problem = str(error)
                break
            tenant = f"{TENANT}:{_name(claims, settings.tenant_claim)}" if settings.tenant_claim else TENANT
            user = _name(claims, settings.user_claim) if settings.user_claim else None
            return Bearer(tenant, user, _time(claims, "nbf"), _time(claims, "exp"))
        raise _refusal(problem)


def _key_id(token: str) -> str | None:
    """Return the id of the key that the token says has signed it. It only chooses among keys that are trusted."""
    try:
        return jwt.get_unverified_header(token).get("kid")
    except jwt.PyJWTError as error:
        raise _refusal("its header cannot be read") from error


def _name(claims: dict[str, Any], claim: str) -> str:
    name = str(value) if type(value := claims.get(claim)) is int else value
    if not (isinstance(name, str) and 0 < len(name) <= LONGEST_CLAIM and name.isprintable()):
        raise _refusal(f"its claim {claim} should be a name of at most {LONGEST_CLAIM} characters")
    return name


def _time(claims: dict[str, Any], claim: str) -> float:
    if type(value := claims.get(claim, 0)) not in (int, float) or not abs(value) < 1e15:
        raise _refusal(f"its claim {claim} should be a time in seconds")
    return float(value)


def _refusal(problem: str) -> RequestError:
    return RequestError(401, "invalid_api_key", f"auth.jwt refuses the token: {problem}.", "Authorization")
