"""Finds the names in a message, by their shape and by the words that introduce them."""

import re
from itertools import islice

from cache_policies.language import COMMON, fold
from graph_layer.extraction import LISTS

MOST = 16
LONGEST_READ = 4_000

_CAPITALISED = re.compile(r"(?<![A-Za-z\d-])[A-ZÀ-Þ][A-Za-zÀ-ÿ]+(?: [A-ZÀ-Þ][A-Za-zÀ-ÿ]+){0,3}(?![A-Za-z\d'-]*\d)")
_IDENTIFIER = re.compile(r"(?<![\w.-])(?=[\w.-]{0,40}\d)[a-z][\w.-]{1,40}\w", re.ASCII)


def entities(text: str) -> list[str]:
    """Each in one spelling, so that two mentions meet. `db-eu-01` and `db-eu-02` stay apart."""
    text = text[:LONGEST_READ]
    folded = fold(text)
    introduced = [name for found in LISTS.pattern("named").finditer(folded) for name in found.groups() if name]
    names = [*map(fold, _CAPITALISED.findall(text)), *_IDENTIFIER.findall(folded), *introduced]
    return list(islice(filter(None, dict.fromkeys(map(_without_common_words, names))), MOST))


def _without_common_words(name: str) -> str:
    """Any word is capitalised at the start of a sentence."""
    kept = name.split()
    while kept and (
        kept[0] in COMMON.words("stop")
        or LISTS.pattern("filler").fullmatch(kept[0])
        or COMMON.pattern("asks").search(kept[0])
    ):
        del kept[0]
    return " ".join(kept)
