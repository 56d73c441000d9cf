"""Finds each subject in a sentence, and marks what is said of it."""

import re
from dataclasses import dataclass

from graph_layer.extraction.facts.grammar import Grammar, plain

_BEFORE = 120


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    low: str
    rules: Grammar

    def before(self, position: int) -> str:
        return self.low[max(0, position - _BEFORE) : position]

    def opener(self, position: int) -> str:
        return found[0] if (found := self.rules["opener"].search(self.low, max(0, position - 20), position)) else ""

    def clause_end(self, start: int) -> int:
        return found.start() if (found := self.rules["clause_end"].search(self.low, start)) else len(self.low)

    def doubts(self, position: int) -> bool:
        """What starts here is asked, wished, supposed or reported."""
        before = self.before(position)
        if self.rules["subordinate"].search(before[-40:]) and not self.rules["vital"].match(self.low, position):
            return True
        return self.rules["doubt"].search(before) is not None


@dataclass(frozen=True, slots=True)
class Clause:
    subject: str
    marks: frozenset[str]
    start: int
    lead: int
    verb: int
    end: int


def clause(sentence: Sentence, found: re.Match[str], previous: Clause | None, other: str) -> Clause | None:
    """`found` is a subject or the gap for one, which continues `previous`. `other` is whom "she" would mean."""
    rules, low = sentence.rules, sentence.low
    role = next(name for name in ("speaker", "being", "thing", "pronoun", "gap") if found[name] is not None)
    subject = sentence.text[slice(*found.span(role))].lower().strip() if role in ("being", "thing") else ""
    marks = {role}
    if role == "gap" and previous:
        subject, marks = previous.subject, {"gap", *(previous.marks & {"speaker", "being", "thing"})}
    elif role == "gap":
        if not rules["headless"].match(low, found.end()):
            return None
        marks = {"speaker", "gap", "headless"}
    elif role == "pronoun":
        if not other or rules["mismatch"].match(f"{found[role].strip()} {other}"):
            return None
        subject, marks = other, {"being"}
    if (role != "gap" or not previous) and sentence.doubts(found.end() if role == "gap" else found.start()):
        return None
    owned = role in ("being", "thing") and not found["relative"]
    if owned and not rules["clause_opening"].search(sentence.before(found.start())):
        return None

    lead = rules["lead"].match(low, found.end())
    verb = lead.end() if lead else found.end()
    end = sentence.clause_end(verb)
    if verb >= end or rules["asking"].search(low, found.end(), end + 1):
        return None
    closer = rules["closer"].search(low, verb, end)
    around = f"{sentence.opener(found.start())} {low[found.end() : verb]} {closer[0] if closer else ''}"
    if around.strip():
        marks.update(name for name, pattern in rules.marks.items() if pattern.search(around))
    if role == "gap" and "be" not in marks and rules["complement"].match(low, verb):
        # "I'm 34, married and a nurse" has one verb.
        if previous and previous.marks & {"be"}:
            marks |= {"be", *(previous.marks & {"once", "over"} if not around.strip() else ())}
        elif not previous:
            marks.add("be")
    if "thing" in marks:
        marks.update(
            name for name in ("attribute", "occasion", "task") if rules[f"{name}_subject"].search(plain(subject))
        )
    if marks & {"not", "over", "once"}:
        marks.add("ended")
    if "not" in marks and "over" not in marks:
        marks.add("denied")
    return Clause(subject, frozenset(marks), found.start(), found.end(), verb, end)
