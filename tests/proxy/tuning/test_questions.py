from random import Random

import pytest

from proxy.tuning.notes import Note
from proxy.tuning.questions import LONGEST_ANSWER, Questions


@pytest.fixture
def drawn(embedder):
    def examples_of(*texts, epochs=4):
        questions = Questions([Note(str(number), text) for number, text in enumerate(texts)], embedder.embed)
        random = Random(0)
        return [example.turns for _ in range(epochs) for example in questions.draw(random)]

    return examples_of


def test_questions_vary_reach_beyond_their_notes_words_and_are_not_learned(drawn, monkeypatch):
    monkeypatch.setattr("proxy.tuning.associations.MOST_WORDS", 600)
    notes = "Bees live on the shed {roof}.", "We adopted a puppy.", "We adopted a puppy again."
    examples = drawn(*notes)
    asked = [question.content for question, answer in examples if "puppy" in answer.content]
    assert len(set(asked)) > 0.6 * len(asked) > 20
    assert any("dog" in question for question in asked) and not any("shed" in question for question in asked)
    assert len({answer.content.partition(".")[0] for _, answer in examples}) == len(notes)
    assert {(question.is_learned, answer.is_learned) for question, answer in examples} == {(False, True)}
    assert examples == drawn(*notes)


@pytest.mark.parametrize(
    ("note", "opening", "keyword"),
    [
        ("Meine Schwester wohnt seit drei Jahren in Graz.", "Du hast", "Schwester"),
        ("我的猫叫小米。", "你告诉过我", "小米"),
        ("私は毎朝コーヒーを飲みます。", "あなたは", "コーヒー"),
        ("Моя сестра живёт в Казани.", '"Моя', "Казани"),
    ],
)
def test_a_note_is_asked_about_in_its_own_language(drawn, note, opening, keyword):
    examples = drawn(note)
    assert all(opening in answer.content and note in answer.content for _, answer in examples)
    assert any(keyword in question.content and "___" not in question.content for question, _ in examples)
    assert not any("What" in question.content for question, _ in examples)


def test_a_long_note_is_cut_and_none_of_it_is_lost(drawn):
    said = [f"In {year} I planted another row of apple trees behind the barn." for year in range(2000, 2020)]
    answers = {answer.content for _, answer in drawn(" ".join(said), epochs=1)}
    assert max(map(len, answers)) < LONGEST_ANSWER + 40
    assert all(any(sentence in answer for answer in answers) for sentence in said)
