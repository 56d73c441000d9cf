"""Separates a message's question from the material around it: retrieved context, pasted text, code."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import islice

from cache_policies.language import COMMON, fold, sentences, words

LONGEST_QUESTION = 400
# Shorter text beside a question is more likely the user's own words than something pasted.
SHORTEST_PASTE = 400
PLACE = "\ufffc"
MOST_TAGS = 200

# People do not start lines with such tags: those of several words, or in capitals.
_APP_TAG = re.compile(r"^<([a-z]+(?:[_-][a-z]+)+|[A-Z][A-Z_]{4,30}|task|feedback)(?: [^<>\n]{0,300})?>", re.MULTILINE)
_HEADING = re.compile(r"\s*(?:#[^\n]{0,300})?\s*")


@dataclass(frozen=True)
class Split:
    question: str
    material: str = ""
    """The rest of the message, with a mark where the question stood. It must match exactly."""


def split(text: str) -> Split:
    if "</" in text and (outside := _beside_tags(text)):
        return outside
    return _split(text)


def _split(text: str) -> Split:
    # Text to translate or correct may hold a `Question:` of its own.
    transforms = COMMON.pattern("transforms").search(fold(text[:100]))
    for find in (_before_colon if transforms else _labelled, _outside_blocks, _before_colon, _beside_paste):
        span = find(text)
        if span and (question := text[slice(*span)].strip()) and question != text.strip():
            start = text.index(question, span[0])
            return Split(question, text[:start] + PLACE + text[start + len(question) :])
    return Split(text)


Span = tuple[int, int] | None


@cache
def _template() -> re.Pattern[str]:
    asks, others = (COMMON.pattern(name).pattern for name in ("question_label", "template_label"))
    start = r"(?:^[ \t#*]{0,8}|(?<=[.。] ))"
    return re.compile(
        rf"{start}(?:{asks})\*{{0,2}}[:：]\*{{0,2}}\s{{0,8}}(?P<a>(?:(?!\s{{1,8}}(?:{others})[:：]|\n\n|\n---).){{1,2000}})"
        rf"|<(?P<tag>(?:user_)?(?:question|query))>(?P<b>.{{1,2000}}?)</(?P=tag)>",
        re.IGNORECASE | re.MULTILINE | re.DOTALL,
    )


def _beside_tags(text: str) -> Split | None:
    """An app's own blocks, such as `<environment_details>`, are never the user's words. There may be none of those."""
    blocks, reached = [], 0
    for opening in islice(_APP_TAG.finditer(text), MOST_TAGS):
        if opening.start() >= reached and (end := text.find(closing := f"</{opening[1]}>", opening.end())) >= 0:
            blocks.append((opening[1], opening.start(), opening.end(), end, reached := end + len(closing)))
    if not blocks or "```" in text[: blocks[0][1]]:
        return None
    own = [(inner, end) for name, _, inner, end, _ in blocks if COMMON.pattern("own_tag").fullmatch(name)]
    edges = [0, *(at for _, start, _, _, end in blocks for at in (start, end)), len(text)]
    between = [span for span in zip(edges[::2], edges[1::2], strict=True) if not _HEADING.fullmatch(text, *span)]
    if not (spans := own or between):
        return Split("", text)
    start, end = spans[-1]
    inner = _split(said := text[start:end].strip())
    return Split(inner.question, text[:start] + text[start:end].replace(said, inner.material or PLACE, 1) + text[end:])


def _labelled(text: str) -> Span:
    """A template's last `Question:`. Any before it are examples."""
    found = list(_template().finditer(text))
    return found[-1].span("a" if found[-1]["a"] else "b") if found else None


def _outside_blocks(text: str) -> Span:
    """The words before or after fenced, triple-quoted or tagged text."""
    opening = re.search(r'```|"""|^<([a-z_]{3,30})(?: [^<>\n]{0,200})?>', text, re.MULTILINE)
    if not opening:
        return None
    closing = f"</{opening[1]}>" if opening[1] else opening[0]
    end = text.rfind(closing, opening.end())
    if end < 0:
        return None
    after = (end + len(closing), len(text))
    return next((span for span in (after, (0, opening.start())) if _asks(text[slice(*span)])), None)


def _before_colon(text: str) -> Span:
    """An instruction and then its text: "Proofread: their going home"."""
    found = re.match(rf"([^\n]{{1,{LONGEST_QUESTION}}}?)(?::(?=\s)|：|\n)\s*\S", text)
    if not found:
        return None
    head = fold(found[1])
    rest, colon = text[found.end(1) + 1 :], text[found.end(1)] != "\n"
    if COMMON.pattern("to_remember").search(head):
        return None
    if COMMON.pattern("points_at_material").search(head) or COMMON.pattern("transforms").search(head):
        return found.span(1) if colon or _asks(head) else None
    own_words = _asks(rest, fully=True) or COMMON.pattern("first_person").search(fold(rest[:LONGEST_QUESTION]))
    return found.span(1) if colon and _asks(sentences(head)[-1] if sentences(head) else "") and not own_words else None


def _beside_paste(text: str) -> Span:
    """A short question after or before a long text that is not about the user."""
    if len(text) <= SHORTEST_PASTE:
        return None
    end, tail = len(text.rstrip()), text.rstrip()[-LONGEST_QUESTION:]
    last = tail.rpartition("\n")[2] if "\n" in tail else (sentences(tail) or [""])[-1]
    for span in ((end - len(last), end), (0, text.find("\n", 0, LONGEST_QUESTION))):
        rest = (text[: span[0]] + text[span[1] :])[:4_000]
        if span[1] > 0 and len(rest) >= SHORTEST_PASTE and _asks(text[slice(*span)]):
            personal = len(COMMON.pattern("first_person").findall(fold(rest))) > len(words(rest)) / 30
            return None if personal and len(rest) < 4_000 else span
    return None


def _asks(text: str, fully: bool = False) -> bool:
    """`fully` wants a question mark too."""
    if len(text := text.strip()) > LONGEST_QUESTION or (fully and not text.endswith(("?", "？"))):
        return False
    return any(COMMON.pattern("asks").search(sentence.rstrip(".。!")) for sentence in sentences(fold(text)))
