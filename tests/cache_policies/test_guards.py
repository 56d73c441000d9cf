import pytest

from cache_policies.guards import veto


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ("What is 17% of 240?", "What is 19% of 240?", "numbers"),
        ("Is sixteen even?", "Is sixty even?", "numbers"),
        ("Where is order A-7731?", "Where is order A-7713?", "numbers"),
        ("三加五等于几", "三加六等于几", "numbers"),
        ("A cake with nuts", "A cake without nuts", "negation"),
        ("Why does it start?", "Why doesn't it start?", "negation"),
        ("How do I lock my card?", "How do I unlock my card?", "negation"),
        ("猫能吃葡萄吗", "猫不能吃葡萄吗", "negation"),
        ("Is a < b?", "Is a > b?", "symbols"),
        ("What is the capital of France?", "¿Cuál es la capital de Francia?", "language"),
        ("A train from Graz to Linz", "A train from Linz to Graz", "direction"),
        ("How do I lock my card?", "How can I lock my card?", None),
        ("如何重置密码？", "怎么重置密码？", None),
    ],
)
def test_vetoes(a, b, reason):
    assert veto(a, b) == veto(b, a) == reason
