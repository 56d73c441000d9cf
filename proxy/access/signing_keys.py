"""Keeps the keys with which an issuer signs its tokens: a shared secret, a file, or a key set at a URL."""

import asyncio
import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import jwt
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from cache_policies.ports import Clock
from proxy.errors import RequestError, StartupError, one_line
from proxy.settings import JwtSettings

log = logging.getLogger("memoproxy")

# In seconds. The keys are fetched every hour, and for an unknown key id too, but no more often than the pause allows.
FRESH_FOR, PAUSE, LONGEST_FETCH = 3_600, 10, 5
# While the issuer cannot be reached, its keys are trusted for this long.
KEPT_FOR = 86_400


class SigningKey(NamedTuple):
    """Holds a key with the algorithms that suit its type. A token never chooses another."""

    key: Any
    algorithms: list[str]


class SigningKeys:
    """Gives the keys that may have signed a token."""

    def __init__(self, settings: JwtSettings, clock: Clock) -> None:
        self._clock = clock
        self._url = settings.keys_url
        self._keys: list[tuple[str | None, SigningKey]] = []
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()
        if settings.secret:
            self._keys = [(None, SigningKey(settings.secret.get_secret_value(), ["HS256", "HS384", "HS512"]))]
        elif settings.keys and not self._url:
            self._keys = _read_file(Path(settings.keys).expanduser())

    def candidates(self, key_id: str | None) -> list[SigningKey]:
        if self._url and self._clock() - self._fetched >= KEPT_FOR:
            raise RequestError(503, "upstream_keys_unavailable", "The keys at auth.jwt.keys cannot be fetched.")
        return self._named(key_id)

    async def refresh(self, key_id: str | None) -> None:
        """Fetch the key set if it is old or lacks this key. A request whose key is known waits for no other's fetch."""
        known = bool(self._named(key_id)) and self._clock() - self._fetched < KEPT_FOR
        if not self._url or (known and (self._clock() - self._fetched < FRESH_FOR or self._fetching.locked())):
            return
        async with self._fetching:
            if self._clock() - self._tried < PAUSE:
                return
            client = jwt.PyJWKClient(self._url, cache_jwk_set=False, timeout=LONGEST_FETCH)
            try:
                self._keys = _in_set(await asyncio.to_thread(client.get_jwk_set))
                self._fetched = self._clock()
            except Exception as error:
                log.warning("The keys at auth.jwt.keys cannot be fetched: %s", one_line(error))
            self._tried = self._clock()

    def _named(self, key_id: str | None) -> list[SigningKey]:
        return [key for own_id, key in self._keys if own_id == key_id or None in (own_id, key_id)]


def _read_file(file: Path) -> list[tuple[str | None, SigningKey]]:
    try:
        if (content := file.read_bytes()).lstrip().startswith(b"-----"):
            return [(None, _public(load_pem_public_key(content)))]
        return _in_set(jwt.PyJWKSet.from_json(content.decode("utf-8-sig")))
    except (OSError, ValueError, AttributeError, jwt.PyJWTError) as error:
        message = f"auth.jwt.keys: {file} should hold a JSON Web Key Set or a public key in PEM: {one_line(error)}"
        raise StartupError(message) from error


def _in_set(keys: jwt.PyJWKSet) -> list[tuple[str | None, SigningKey]]:
    """Return a set's public keys for signatures. A symmetric key that is published would let anyone sign."""
    return [
        (key.key_id, _public(key.key)) for key in keys.keys if key.key_type != "oct" and key.public_key_use != "enc"
    ]


def _public(key: Any) -> SigningKey:
    if isinstance(key, RSAPublicKey):
        return SigningKey(key, ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"])
    return SigningKey(key, ["ES256", "ES384", "ES512"] if isinstance(key, EllipticCurvePublicKey) else ["EdDSA"])
