import pytest

from cache_policies.material import split

LEASE = "The tenant shall keep the flat in good order. " * 40


@pytest.mark.parametrize(
    ("template", "question"),
    [
        ("Use the context.\n\nContext: Owls hunt.\n\nQuestion: {}\nHelpful Answer:", "When do owls hunt?"),
        ("Context is below.\n-----\nOwls hunt.\n-----\nQuery: {}\nAnswer: ", "When do owls hunt?"),
        ("Q: What is 1+1?\nA: 2\nQ: {}\nA:", "What is 2+2?"),
        ("<context>\nOwls hunt.\n</context>\n\n{}", "When do owls hunt?"),
        ("资料：猫头鹰夜间捕猎。\n问题：{}\n回答：", "猫头鹰什么时候捕猎？"),
        ("{}\n```python\nprint(a<b)\n```", "Why does this fail?"),
        ("{}:\nQ: How do I resets it?\nA: Click.", "Proofread the following"),
        ("{}: their going home", "Proofread"),
        ("{}：我们明天在见", "改错别字"),
        ("{}\n\nI'm diabetic, always write to me in French.", "Summarise this email."),
        (LEASE + "{}", "Who pays for water?"),
        ("{}\n" + LEASE, "Who pays for water?"),
    ],
)
def test_the_question_is_found_and_the_rest_is_material(template, question):
    found = split(template.format(question))
    assert (found.question, found.material.replace("\ufffc", question)) == (question, template.format(question))


@pytest.mark.parametrize(
    "text",
    [
        "How do I lock my card?",
        "Quick question: how do I lock my card?",
        "What happens at 10:30?",
        "Suggest a snack: I'm allergic to nuts",
        "Remember the following: the locker is 418",
        "I moved to Porto and I miss my friends. " * 15 + "What should I do?",
        "```\nprint(1)\n```",
        "",
    ],
)
def test_a_persons_own_words_stay_whole(text):
    assert (split(text).question, split(text).material) == (text, "")
