"""Writes the block, within a budget, and names the place in a conversation at which it is kept."""

import json
import math
import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from cache_policies.keys import digest
from cache_policies.language import Lexicon, is_chinese
from graph_layer.extraction.statements import only_instructs, standing
from graph_layer.model import Block, Dialogue, Memory, Message
from graph_layer.retrieval.curator import curate
from graph_layer.retrieval.found import Found

WORDING = Lexicon("graph_layer")
OPEN, CLOSE = "<memory>", "</memory>"
SPEAKERS = ("user", "assistant")
PORTRAIT_TOKENS = 150
# What a quotation's date, speaker and marks take at the least.
LINE_TOKENS = 17

_LETTERS = f"{string.ascii_letters} ".encode()
_AS_JSON = json.JSONEncoder(ensure_ascii=False).encode
_TAG = re.compile(r"<(?=\s?/?\s?memory)", re.IGNORECASE)


def estimate_tokens(text: str) -> int:
    """Cautious for any common tokeniser: four letters to a token, one for a digit or sign, more for the rest."""
    plain = text.encode("ascii", errors="ignore")
    signs = len(plain.translate(None, _LETTERS))
    return math.ceil((len(plain) - signs) / 4 + signs + 1.5 * (len(text) - len(plain)))


def compose(
    question: str, portrait: Iterable[Memory], ranked: Sequence[Found], budget: int, now: float
) -> Block | None:
    """The portrait and then what the curator picks, as dated quotations in the order they were said."""
    wording = WORDING.languages["zh" if is_chinese(question) else "en"]
    head, foot = f"{OPEN}\n{wording['heading']}\n", f"{CLOSE}\n{wording['lead_in']}\n\n"
    left = budget - estimate_tokens(head + foot)
    lines: dict[str, tuple[Memory, str]] = {}
    room = min(left, PORTRAIT_TOKENS)
    # If it cannot all fit, an allergy comes before an instruction, and what bears on the question before the rest.
    scores = {each.memory.id: each.score for each in ranked}
    for memory in sorted(portrait, key=lambda each: (only_instructs(each.text), -scores.get(each.id, 0))):
        line = _line(memory, " ".join(standing(memory.text)), wording) + "\n"
        if (tokens := estimate_tokens(line)) <= room:
            lines[memory.id], room, left = (memory, line), room - tokens, left - tokens
    written: dict[tuple[str, int], str] = {}

    def cost(found: Found) -> int:
        line = _line(found.memory, excerpt(found), wording) + _dates(found, now, wording) + "\n"
        written[found.memory.id, len(found.passages)] = line
        return estimate_tokens(line) - (estimate_tokens(lines[found.memory.id][1]) if found.memory.id in lines else 0)

    for each in curate(ranked, left, cost, LINE_TOKENS):
        lines[each.memory.id] = (each.memory, written[each.memory.id, len(each.passages)])
    if not lines:
        return None
    said = sorted(lines.values(), key=lambda each: (each[0].created_at, each[0].order))
    return Block(head + "".join(line for _, line in said) + foot, tuple(memory.id for memory, _ in said))


def excerpt(found: Found) -> str:
    """Its passages in their order, with an ellipsis for what is left out."""
    text, parts, reached = found.memory.text, [], 0
    for start, end in sorted(found.passages):
        gap = text[reached:start]
        parts += [" … " if gap.strip() else gap, text[start:end]]
        reached = end
    return ("".join(parts) + (" …" if reached < len(text) else "")).strip()


def from_space(found: Found) -> Found:
    """As it is to be quoted: a space's speakers are not the "I" and "you" of this chat."""
    role = found.memory.role
    return replace(found, memory=replace(found.memory, role=f"space_{role}")) if role in SPEAKERS else found


def without_blocks(text: str) -> str:
    """A model may repeat its prompt. Remembering that would fill the memory with its own echo."""
    framing = (each[part] for each in WORDING.languages.values() for part in ("heading", "lead_in"))
    line = "|".join([*map(re.escape, framing), r'- \d{4}-\d\d-\d\d, [^"\n]{1,80}".*"(?: \[[^\n\]]{1,160}\])?'])
    # The tags go only beside the block's own lines: a reply about C++ may well hold "<memory>".
    return re.sub(rf"(?:{OPEN}\s?)?(?:{line})\s?(?:{CLOSE})?", "", text).strip()


def places(dialogue: Dialogue, answer: Sequence[Message] = ()) -> dict[int, str]:
    """For each user message that was answered, a hash of the conversation up to and including that answer.

    System prompts and tool results are left out, because clients rewrite them between turns.
    """
    chain = digest([dialogue.owner.id, dialogue.conversation])
    found: dict[int, str] = {}
    waiting: int | None = None
    for index, message in enumerate((*dialogue.messages, *answer)):
        if message.role in SPEAKERS:
            chain = digest([chain, message.role, message.text.strip(), message.calls])
            if message.role == "assistant" and waiting is not None:
                found[waiting] = chain
            waiting = index if message.role == "user" else None
    return found


def _line(memory: Memory, quote: str, wording: dict[str, str]) -> str:
    named = wording["titled" if memory.kind == "document" else "named"]
    speaker = named.format(_quoted(memory.name)[1:-1]) if memory.name else wording[memory.role]
    return f"- {datetime.fromtimestamp(memory.created_at, UTC).date()}, {speaker}{_quoted(quote)}"


def _dates(found: Found, now: float, wording: dict[str, str]) -> str:
    """What "tomorrow" meant then. Models are poor at working that out, and do not know today's date."""
    notes = [
        wording["past" if period.end <= now and period.start > found.memory.created_at else "date"].format(period.label)
        for period in found.periods
        if period.relative
        and not period.start <= found.memory.created_at < period.end
        and any(start <= period.span[0] < end for start, end in found.passages)
    ]
    return f" [{'; '.join(notes)}]" if notes else ""


def _quoted(text: str) -> str:
    """On one line and inside its quotation marks, with no way to close the block."""
    return _TAG.sub(r"\\u003c", _AS_JSON(" ".join(text.split())))
