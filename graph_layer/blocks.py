"""Writes the block, within a budget, and names the place in a conversation at which it is kept."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from cache_policies.keys import digest
from cache_policies.language import Lexicon, is_chinese, sentences
from graph_layer.extraction.statements import standing
from graph_layer.model import Block, Dialogue, Memory, Message
from graph_layer.word_index import LONGEST_TEXT, terms

WORDING = Lexicon("graph_layer")
OPEN, CLOSE = "<memory>", "</memory>"
SPEAKERS = ("user", "assistant")
PORTRAIT_TOKENS = 150
LONGEST_QUOTE = 600


def estimate_tokens(text: str) -> int:
    """Cautious for any common tokeniser: four letters to a token, one for a digit or sign, more for the rest."""
    plain = text.encode("ascii", errors="ignore")
    signs = len(re.sub(rb"[A-Za-z ]+", b"", plain))
    return math.ceil((len(plain) - signs) / 4 + signs + 1.5 * (len(text) - len(plain)))


def compose(question: str, portrait: Iterable[Memory], ranked: Iterable[Memory], budget: int) -> Block | None:
    """The portrait and then the best memories that fit, as dated quotations in the order they were said."""
    wording = WORDING.languages["zh" if is_chinese(question) else "en"]
    head, foot = f"{OPEN}\n{wording['heading']}\n", f"{CLOSE}\n{wording['lead_in']}\n\n"
    left = budget - estimate_tokens(head + foot)
    lines: dict[Memory, str] = {}

    def fill(quotes: Iterable[tuple[Memory, str]], room: int) -> int:
        spent = 0
        for memory, quote in quotes:
            line = _line(memory, quote, wording)
            cost = estimate_tokens(line) - estimate_tokens(lines.get(memory, ""))
            if spent + cost <= room:
                lines[memory] = line
                spent += cost
        return spent

    asked = set(terms(question))
    left -= fill(((each, " ".join(standing(each.text))) for each in portrait), min(left, PORTRAIT_TOKENS))
    fill(((each, _excerpt(each.text, asked)) for each in ranked), left)
    if not lines:
        return None
    said = sorted(lines, key=lambda memory: (memory.created_at, memory.order))
    return Block(head + "".join(lines[memory] for memory in said) + foot, tuple(memory.id for memory in said))


def from_space(memory: Memory) -> Memory:
    """As it is to be quoted: a space's speakers are not the "I" and "you" of this chat."""
    return replace(memory, role=f"space_{memory.role}") if memory.role in SPEAKERS else memory


def without_blocks(text: str) -> str:
    """A model may repeat its prompt. Remembering that would fill the memory with its own echo."""
    framing = (each[part] for each in WORDING.languages.values() for part in ("heading", "lead_in"))
    line = "|".join([*map(re.escape, framing), r'- \d{4}-\d\d-\d\d, [^"\n]{1,80}".*"'])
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
    return f"- {datetime.fromtimestamp(memory.created_at, UTC).date()}, {speaker}{_quoted(quote)}\n"


def _quoted(text: str) -> str:
    """On one line and inside its quotation marks, with no way to close the block."""
    one_line = json.dumps(" ".join(text.split()), ensure_ascii=False)
    return re.sub(r"<(?=\s?/?\s?memory)", r"\\u003c", one_line, flags=re.IGNORECASE)


def _excerpt(text: str, asked: set[str]) -> str:
    """A long text from the sentence that shares most with the question."""
    if len(text) <= LONGEST_QUOTE:
        return text
    best = max(sentences(text[:LONGEST_TEXT]), key=lambda each: len(asked.intersection(terms(each))), default="")
    start = min(text.index(best), len(text) - LONGEST_QUOTE)
    end = start + LONGEST_QUOTE
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
