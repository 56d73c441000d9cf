"""Differences that an embedding barely registers, and that change the answer."""

import re

from cache_policies.language import COMMON, Lexicon, fold, is_chinese, stem, words

LISTS = Lexicon("cache_policies.guards")


def numbers(a: str, b: str) -> bool:
    def found(text: str) -> list[str]:
        return [word for word in words(text) if word in LISTS.words("numbers") or re.search(r"\d", word)]

    return found(a) != found(b)


def negation(a: str, b: str) -> bool:
    def count(text: str) -> int:
        return sum(word in LISTS.words("negations") or word.endswith("n't") for word in words(text))

    prefixed = any(
        prefix + word in other
        for one, other in ((set(words(a)), set(words(b))), (set(words(b)), set(words(a))))
        for word in one - other
        for prefix in LISTS.words("negative_prefixes")
    )
    return prefixed or count(a) != count(b)


def symbols(a: str, b: str) -> bool:
    def found(text: str) -> list[str]:
        return re.findall(r"""[^\w\s.,;:!?'"¿¡。、“”-]|[.,-](?=\d)""", fold(text))

    return found(a) != found(b)


def language(a: str, b: str) -> bool:
    """The embedder is multilingual, so a translation scores as high as a rewording. It shares few words."""
    ours, theirs = set(words(a)), set(words(b))
    return is_chinese(a) != is_chinese(b) or 2 * len(ours & theirs) < min(len(ours), len(theirs))


def direction(a: str, b: str) -> bool:
    def subjects(text: str) -> list[str]:
        return [stem(word) for word in words(text) if word not in COMMON.words("stop")]

    ours, theirs = subjects(a), subjects(b)
    shared = set(ours) & set(theirs)
    return [word for word in ours if word in shared] != [word for word in theirs if word in shared]
