import pytest

from cache_policies.masking import holds_secret, mask


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("use sk-" + "a1B2" * 8 + " today", "use [secret] today"),
        ("密钥是sk-" + "a1B2" * 8 + "。", "密钥是[secret]。"),
        ("token ghp_" + "a1B2" * 9, "token [secret]"),
        ("Authorization: Bearer " + "a1B2" * 8, "Authorization: Bearer [secret]"),
        ("postgres://me:hunter2@db/app", "postgres://[secret]@db/app"),
        ("SERVICE_API_KEY=abcd1234efgh", "SERVICE_API_KEY=[secret]"),
        ("pwd: Xy7!abcd", "pwd: [secret]"),
        ("my PIN is 4821", "my PIN is [secret]"),
        ("My Password is hunter2 now", "My Password is [secret] now"),
        ("my password for the router is tr0ub4dor", "my password for the router is [secret]"),
        ("我的密码是abc123，别忘了", "我的密码是[secret]，别忘了"),
        ("-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----!", "[secret]!"),
    ],
)
def test_secrets_are_masked(text, masked):
    assert holds_secret(text)
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "My password is too short!",
        "My password is wrong!",
        "密码是什么？",
        "a task-based-approach-to-learning",
        "http://host:80/a",
    ],
)
def test_prose_is_not(text):
    assert not holds_secret(text)
