"""Separates a message's question from the material around it: retrieved context, pasted text, code."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Literal

from cache_policies.recent import recent
from cache_policies.text.language import COMMON, Span, fold, sentences, words

LONGEST_QUESTION = 400
# Shorter text beside a question is more likely the user's own words than something pasted.
SHORTEST_PASTE = 400
PLACE = "\ufffc"
MOST_TAGS = 200
# An instruction stands within so many characters of either end of a long text.
READ = 1_500

# People do not start lines with such tags: those of several words, or in capitals.
_APP_TAG = re.compile(
    r"^<([a-z]+(?:[_-][a-z]+)+|[A-Z][A-Z_]{4,30}|task|feedback|user(?:Request|Prompt|Query)"
    # Only as the result of an agent's question is an answer the user's.
    r"|(?<=\] Result:\n<)answer)(?: [^<>\n]{0,300})?>",
    re.MULTILINE,
)
# The header quotes the tool's argument, which may be a whole script.
RESULT_HEADER = re.compile(r"\s*+\[(?P<tool>\w++)(?: for '.*?'|[^\n]{0,2000}?)\] Result:", re.DOTALL)
_ELEMENT = re.compile(r"\s*+<(?P<tag>[A-Za-z][\w-]{2,40})(?: [^<>\n]{0,300})?>")
_HEADING = re.compile(r"\s*+(?:#[^\n]{0,300}+)?\s*+")


@dataclass(frozen=True)
class Split:
    """A message is split into its question and the material around it."""

    question: str
    material: str = ""
    """This is the rest of the message, with a mark where the question stood. It must match exactly.

    Where the question is itself the text to be worked on, it is repeated at the end.
    """


@recent
def split(text: str) -> Split:
    """Separate a message's question from its material. A message with no material is all question."""
    found = (_beside_tags(text) if "</" in text else None) or _split(text)
    if about_wording(found.material) and not about_wording(found.question):
        return Split(found.question, found.material + found.question)
    return found


@recent
def about_wording(text: str) -> bool:
    """Tell whether a text says to translate, correct or measure some words, for which no paraphrase can stand."""
    return COMMON.pattern("about_wording").search(fold(ends_of(without_context(text)))) is not None


def ends_of(text: str) -> str:
    """Return a text whole if it is short, and otherwise only its start and its end."""
    return text if len(text) <= 2 * READ else f"{text[:READ]}\n{text[-READ:]}"


@recent
def wrapper_of(text: str) -> Literal["own words", "context", ""]:
    """Say whether an app has marked the user's own words in a message, or has only put context beside the question."""
    blocks = _app_blocks(text) if "</" in text else []
    if any(_is_own(name) for name, *_ in blocks):
        return "own words"
    return "context" if blocks or _retrieved(text) else ""


def is_enclosure(text: str) -> bool:
    """Tell whether a text is wholly within one pair of tags, other than those that mark the user's own words."""
    if not (opening := _ELEMENT.match(text)):
        return False
    tag = opening["tag"]
    is_question = _is_own(tag) or COMMON.pattern("question_label").fullmatch(fold(tag))
    return not is_question and text.rstrip().endswith(f"</{tag}>")


def without_app_blocks(text: str) -> str:
    """Empty an app's own blocks. Their tags stay."""
    edges = [0, *(at for _, _, inner, end, _ in _app_blocks(text) for at in (inner, end)), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def without_context(text: str) -> str:
    """Remove a prompt's retrieved context, so that nothing in it is taken for an instruction."""
    start, end = _retrieved(text) or (0, 0)
    return text[:start] + text[end:]


def _split(text: str) -> Split:
    # Text to translate or correct may hold a `Question:` of its own.
    transforms = COMMON.pattern("transforms").search(fold(text[:100]))
    first = (_before_colon, _outside_blocks) if transforms else (_labelled, _outside_blocks, _after_context)
    for find in (*first, _before_colon, _beside_paste):
        span = find(text)
        if span and (question := text[slice(*span)].strip()) and question != text.strip():
            start = text.index(question, span[0])
            return Split(question, text[:start] + PLACE + text[start + len(question) :])
    return Split(text)


@cache
def _template() -> re.Pattern[str]:
    asks, context, answer = (COMMON.pattern(f"{name}_label").pattern for name in ("question", "context", "answer"))
    others = f"{context}|{answer}"
    start = r"(?:^[ \t#*]{0,8}|(?<=[.。] ))"
    return re.compile(
        rf"(?:{start}(?:{asks})\*{{0,2}}[:：]\*{{0,2}}|^#{{1,4}} (?:{asks})$|^【(?:{asks})】[:：]?)\s{{0,8}}"
        rf"(?P<a>(?:(?!\s{{1,8}}(?:{others})[:：]|\n\n|\n---|\n#|\n【).){{1,2000}})"
        rf"(?=(?P<context>\s{{1,8}}(?:{context})[:：])?)"
        # A tag that eight more follow closely is not the last, and is not worth the search for its end.
        rf"|<(?!q>)(?P<tag>(?:user_)?(?:{asks}))>(?!(?>.{{0,100}}?<(?P=tag)>){{8}})(?P<b>.{{1,2000}}?)</(?P=tag)>",
        re.IGNORECASE | re.MULTILINE | re.DOTALL,
    )


def _app_blocks(text: str) -> list[tuple[str, int, int, int, int]]:
    """Find an app's own blocks. Each is its tag's name, and where its two tags start and end."""
    blocks, reached = [], 0
    for opening in islice(_APP_TAG.finditer(text), MOST_TAGS):
        if opening.start() >= reached and (end := text.find(closing := f"</{opening[1]}>", opening.end())) >= 0:
            blocks.append((opening[1], opening.start(), opening.end(), end, reached := end + len(closing)))
    # Tags after a fence are pasted code, unless the fence is in a tool's result, which an agent heads with its name.
    return [] if blocks and "```" in text[: blocks[0][1]] and not RESULT_HEADER.match(text) else blocks


def _is_own(tag: str) -> bool:
    return tag == "answer" or COMMON.pattern("own_tag").fullmatch(fold(tag)) is not None


def _beside_tags(text: str) -> Split | None:
    """Find the question beside an app's own blocks, such as `<environment_details>`. It may be empty."""
    if not (blocks := _app_blocks(text)):
        return None
    own = [(inner, end) for name, _, inner, end, _ in blocks if _is_own(name)]
    edges = [0, *(at for _, start, _, _, end in blocks for at in (start, end)), len(text)]
    between = [span for span in zip(edges[::2], edges[1::2], strict=True) if not _HEADING.fullmatch(text, *span)]
    if not (spans := own or between):
        return Split("", text)
    start, end = spans[-1]
    inner = _split(said := text[start:end].strip())
    return Split(inner.question, text[:start] + text[start:end].replace(said, inner.material or PLACE, 1) + text[end:])


def _labelled(text: str) -> Span | None:
    """Find a template's last `Question:`. Any before it are examples, and any within its context were retrieved."""
    retrieved = range(*_retrieved(text) or (0, 0))
    if not (found := [label for label in _template().finditer(text) if label.start() not in retrieved]):
        return None
    last = ([label for label in found if label["context"]] or found)[-1]
    if last["a"] and last.end() >= len(text.rstrip()) and _leads_in(text[: last.start()]):
        return None
    return last.span("a" if last["a"] else "b")


def _leads_in(text: str) -> bool:
    """Tell whether a text reads like a person who tells something before writing "Question:"."""
    if len(text) >= SHORTEST_PASTE or re.search(r'[:：<【#`"]', text) or about_wording(text):
        return False
    return COMMON.pattern("first_person").match(fold(text)) is not None


def _retrieved(text: str) -> Span | None:
    """Find what stands in tags such as `<context>`, with the tags."""
    opening = re.search(rf"(?m)^<({COMMON.pattern('context_label').pattern})>", text) if "</" in text else None
    if opening and (end := text.rfind(closing := f"</{opening[1]}>", opening.end())) >= 0:
        return opening.start(), end + len(closing)
    return None


def _after_context(text: str) -> Span | None:
    """Find what the user wrote after a chat UI's template of retrieved context. It need not be a question."""
    if not (retrieved := _retrieved(text)) or len(rest := text[retrieved[1] :].strip()) > LONGEST_QUESTION:
        return None
    return None if rest.endswith((":", "：", ">")) else (retrieved[1], len(text))


def _outside_blocks(text: str) -> Span | None:
    """Find a question before or after fenced, triple-quoted or tagged text."""
    opening = re.search(r'```|"""|^<([a-z_]{3,30})(?: [^<>\n]{0,200})?>', text, re.MULTILINE)
    if not opening:
        return None
    closing = f"</{opening[1]}>" if opening[1] else opening[0]
    end = text.rfind(closing, opening.end())
    if end < 0:
        return None
    after = (end + len(closing), len(text))
    return next((span for span in (after, (0, opening.start())) if _asks(text[slice(*span)])), None)


def _before_colon(text: str) -> Span | None:
    """Find an instruction that its text follows, as in "Proofread: their going home"."""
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


def _beside_paste(text: str) -> Span | None:
    """Find a short question after or before a long text that is not about the user."""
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
    """Tell whether a short text asks for something. With `fully`, it must end in a question mark too."""
    if len(text := text.strip()) > LONGEST_QUESTION or (fully and not text.endswith(("?", "？"))):
        return False
    return any(COMMON.pattern("asks").search(sentence.rstrip(".。!")) for sentence in sentences(fold(text)))
