"""Finds credentials in text, so that they are neither cached nor remembered."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import chain

from cache_policies.language import COMMON
from cache_policies.recent import recent

MASK = "[secret]"
MOST_SEEN = 500

_FORMATS = (
    r"(?<![\w-])(?:sk|rk|gsk|xai|pplx|glpat|xox[abprs])[-_][\w-]{16,}",
    r"\b(?:gh[pousr]|github_pat|hf|npm)_\w{20,}",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"\bAIza[\w-]{30,}",
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
    r"(?<=Bearer )[\w.~+/-]{20,}=*",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    r"(?<=://)[^\s:/@]{1,100}:[^\s/@]{1,200}(?=@)",
)
# A digit or a sign tells a password from prose, as in "my password is too short".
_PASSWORD = r"(?=[!-~]{0,40}[\d!@#%^&*+][!-~]|[!-~]{3,40}\d)[!-~]{4,}"


@cache
def _secret() -> re.Pattern[str]:
    label = f"(?i:(?:{COMMON.pattern('password').pattern})(?:{COMMON.pattern('password_link').pattern}))"
    return re.compile("|".join([*_FORMATS, f"(?P<label>{label}){_PASSWORD}"]), re.ASCII)


@recent
def _secrets(text: str) -> tuple[str, ...]:
    return tuple(found[0].removeprefix(found["label"] or "").strip("\"'.,;?!") for found in _secret().finditer(text))


def holds_secret(text: str) -> bool:
    return bool(_secrets(text))


def mask(text: str, seen_in: Iterable[str] = ()) -> str:
    """Also masks the secrets of the texts `seen_in`, which a reply may repeat without saying what they are.

    If those are too many to look for, nothing is left of the text.
    """
    if seen := dict.fromkeys(filter(None, chain.from_iterable(map(_secrets, seen_in)))):
        if len(seen) > MOST_SEEN:
            return ""
        # Not with the mask itself, in which a short secret would be found again.
        for secret in seen:
            text = text.replace(secret, "\0")
        text = text.replace("\0", MASK)
    return _secret().sub(lambda found: (found["label"] or "") + MASK, text) if _secrets(text) else text
