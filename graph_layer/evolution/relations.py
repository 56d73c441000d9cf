"""What each relation means: how its facts read, and when one takes the place of another."""

import re
from functools import lru_cache

from cache_policies.language import fold, is_chinese, sentences, words
from graph_layer.evolution import LISTS
from graph_layer.extraction.dates import periods
from graph_layer.extraction.entities import key
from graph_layer.model import Claim, Memory
from graph_layer.word_index import terms

SINGLE_VALUED = {
    "name",
    "age",
    "birthday",
    "lives_in",
    "works_at",
    "job",
    "studies_at",
    "status",
    "personality",
    "mood",
}
# These share a timeline with another relation.
FAMILIES = {"dislikes": "likes", "instruction": "prefers"}
DATE = "date"


def relations() -> list[str]:
    return list(LISTS.languages["en"]["says"])


def timeline(name: str | None, claim: Claim) -> list[str | None]:
    """What the facts of one timeline have in common."""
    return [name, key(claim.subject), _family(claim)]


def wording(claim: Claim, message: str, said_at: float) -> str:
    """In the message's language, and with the date that a "tomorrow" meant."""
    language = LISTS.languages["zh" if is_chinese(message) else "en"]
    text = language["says"][claim.relation].format(claim.object or language["unknown"])
    text = (language["subject"].format(claim.subject) if claim.subject else "") + text
    labels = [each.label for each in periods(claim.object, said_at) if each.relative]
    if claim.relation == "event" and not periods(claim.object, said_at):
        # Its time may have opened the sentence.
        opening = next((each.partition(claim.object)[0] for each in sentences(message) if claim.object in each), "")
        labels = [each.label for each in periods(opening, said_at)[-1:]]
    text += "".join(f" ({each})" for each in labels)
    return str(language["ended"].format(text) if claim.ended else text[:1].upper() + text[1:])


def reworded(claim: Claim, text: str) -> str | None:
    """The object of a text that reads as this claim's fact does."""
    for language in LISTS.languages.values():
        before, _, after = language["says"][claim.relation].partition("{}")
        lead = re.escape(language["subject"].format(claim.subject) if claim.subject else "") + re.escape(before)
        if found := re.fullmatch(f"{lead}(.+?){re.escape(after)}[.。]?", text, re.IGNORECASE):
            return found[1]
    return None


def restates(one: Memory, other: Memory) -> bool:
    first, second = one.fact, other.fact
    same = (first.relation, first.ended, _value(first.object)) == (second.relation, second.ended, _value(second.object))
    return same and _dates(one) == _dates(other)


def displaces(later: Memory, earlier: Memory) -> bool:
    """Of two facts of one timeline. In doubt both hold: a wrong change hides something that is true."""
    new, old = later.fact, earlier.fact
    alike = _alike(new.object, old.object) and _dates(later) == _dates(earlier)
    if new.ended or old.ended:
        ends_all = new.ended and not new.object and new.relation in SINGLE_VALUED
        return new.ended != old.ended and new.relation == old.relation and (alike or ends_all)
    if alike:
        return {new.relation, old.relation} == {"likes", "dislikes"}
    return _rivals(later, earlier) and (new.cue == "replaces" or not _may_be_another(new))


def disputes(later: Memory, earlier: Memory) -> bool:
    """Both hold, though it may be that only one can: "My cat is called Miso", "My cat is called Tofu"."""
    new, old = later.fact, earlier.fact
    about_one = not LISTS.pattern("one_of_many").search(fold(new.subject))
    return about_one and not _alike(new.object, old.object) and _rivals(later, earlier)


def _rivals(later: Memory, earlier: Memory) -> bool:
    new, old = later.fact, earlier.fact
    if new.cue == "adds":
        return False
    sorts = {_sort(new), _sort(old)}
    if new.relation in SINGLE_VALUED:
        # A town and its country are both true, until the user moves.
        return len(sorts) == 1 or (new.cue == "replaces" and "dwelling" not in sorts)
    if new.relation == "is" and LISTS.pattern("one_value").search(fold(new.subject)):
        return True
    # A flight that has been flown is not changed by the next one.
    over = any(each.end <= later.created_at for each in periods(old.object, earlier.first_said))
    return len(sorts) == 1 and "" not in sorts and not (over and old.relation == "event")


def _may_be_another(claim: Claim) -> bool:
    lists = ("one_of_many", "one_of_few") if claim.relation == "name" else ("one_of_many",)
    return any(LISTS.pattern(name).search(fold(claim.subject)) for name in lists)


def _family(claim: Claim) -> str:
    """ "My exam is on Friday" may be read as an event or as an attribute."""
    scheduled = claim.relation == "event" and claim.subject and _is_date(claim.object)
    return "is" if scheduled else FAMILIES.get(claim.relation, claim.relation)


@lru_cache(maxsize=4_096)
def _sort(claim: Claim) -> str:
    family, value = _family(claim), fold(claim.object)
    for language in LISTS.languages.values():
        for sort, pattern in language["sorts"].get(family, {}).items():
            if re.search(re.sub(r"\n *", "", pattern), value):
                return str(sort)
    if family != "is":
        return ""
    if _is_date(claim.object):
        return DATE
    # A number is of the sort of its unit.
    units = sorted({word for word in words(re.sub(r"\b[a-z]\W?\d+|\d+", " ", value)) if terms(word)})
    return " ".join(["#", *units]) if re.search(r"\d", value) else ""


def _is_date(text: str) -> bool:
    found = periods(text, 0)
    return bool(found) and len(terms(text[: found[0].span[0]] + " " + text[found[-1].span[1] :])) <= 2


def _dates(fact: Memory) -> set[str]:
    dated = fact.fact.relation in ("event", "is")
    return {each.label for each in periods(fact.text, fact.first_said)} if dated else set()


@lru_cache(maxsize=4_096)
def _value(text: str) -> frozenset[str]:
    """Signs count: C is not C++."""
    return frozenset([*(terms(key(text)) or words(text)), *re.findall(r"(?<=\w)[+#]+", text)])


def _alike(one: str, other: str) -> bool:
    """ "Porto" and "Porto, Portugal"."""
    first, second = sorted((_value(one), _value(other)), key=len)
    return bool(first) and first <= second
