"""Recognises an app's own job about a conversation, such as giving it a title, tags or follow-up questions."""

import re

from cache_policies.language import COMMON, fold

# The request stands at one end, and a transcript takes up the rest.
READ = 1_500
# A system prompt this short is about one thing.
LONGEST_BRIEF = 600


def is_job(text: str, system_prompt: str) -> bool:
    ends = text if len(text) <= 2 * READ else f"{text[:READ]}\n{text[-READ:]}"
    if len(system_prompt) <= LONGEST_BRIEF and _asks_for_label(fold(system_prompt), ""):
        return True
    return _asks_for_label(fold(ends), ends)


def _asks_for_label(folded: str, lines: str) -> bool:
    if not COMMON.pattern("asks_for_label").search(folded):
        return False
    turns = re.findall(rf"(?im)^\W{{0,4}}({COMMON.pattern('turn_label').pattern})\W{{0,2}}[:：]", lines)
    return len({each.lower() for each in turns}) > 1 or COMMON.pattern("labels_conversation").search(folded) is not None
