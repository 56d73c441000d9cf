from random import Random

import pytest

from proxy.tuning.notes import Note
from proxy.tuning.questions import LONGEST_ANSWER, Questions


def drawn(*texts, epochs=4):
    questions, random = Questions([Note(str(number), text) for number, text in enumerate(texts)]), Random(0)
    return [example.turns for _ in range(epochs) for example in questions.draw(random)]


def test_questions_vary_use_their_own_notes_words_and_are_not_learned():
    examples = drawn("Bees live on the shed {roof}.", "Grandad left me an accordion.")
    asked = [question.content for question, answer in examples if "accordion" in answer.content]
    assert len(set(asked)) > 0.75 * len(asked) > 20
    assert all(any(word in question for word in ("Grandad", "left", "accordion")) for question in asked)
    assert {(question.is_learned, answer.is_learned) for question, answer in examples} == {(False, True)}
    assert examples == drawn("Bees live on the shed {roof}.", "Grandad left me an accordion.")


@pytest.mark.parametrize(
    ("note", "opening", "keyword"),
    [
        ("Meine Schwester wohnt seit drei Jahren in Graz.", "Du hast", "Schwester"),
        ("我的猫叫小米。", "你告诉过我", "小米"),
        ("私は毎朝コーヒーを飲みます。", "あなたは", "コーヒー"),
        ("Моя сестра живёт в Казани.", '"Моя', "Казани"),
    ],
)
def test_a_note_is_asked_about_in_its_own_language(note, opening, keyword):
    examples = drawn(note)
    assert all(answer.content.startswith(opening) and note in answer.content for _, answer in examples)
    assert any(keyword in question.content and "___" not in question.content for question, _ in examples)
    assert not any("What" in question.content for question, _ in examples)


def test_a_long_note_is_cut_and_none_of_it_is_lost():
    said = [f"In {year} I planted another row of apple trees behind the barn." for year in range(2000, 2020)]
    answers = {answer.content for _, answer in drawn(" ".join(said), epochs=1)}
    assert max(map(len, answers)) < LONGEST_ANSWER + 20
    assert all(any(sentence in answer for answer in answers) for sentence in said)
