import pytest

FACT = "My cat is called Miso."
QUESTION = "What should I feed my cat?"
PASSAGE = "I work at the Zanzibar shelter. Adult cats there get two meals of wet food a day, and never onions."


@pytest.mark.parametrize(
    ("script", "variable"), [("langchain_app.py", "OPENAI_BASE_URL"), ("llama_index_app.py", "OPENAI_API_BASE")]
)
def test_the_question_is_cached_and_remembered_and_its_context_is_not_remembered(
    start, proxy, upstream, script, variable
):
    app = start(script, variable=variable)
    proxy.remember(FACT)

    assert app("rag", QUESTION, [PASSAGE]) == "Reply 1."
    assert "Miso" in upstream.last.prompt
    assert PASSAGE in upstream.last.prompt
    assert app("rag", QUESTION, [PASSAGE]) == "Reply 1."
    assert app("rag", "What should I be feeding my cat?", [PASSAGE]) == "Reply 1."
    assert len(upstream.requests) == 1

    assert app("rag", QUESTION, ["Kittens need four small meals a day."]) == "Reply 2."

    proxy.consolidate()
    assert QUESTION in proxy.memories().values()
    assert not [each["memory"] for each in proxy.listed() if "Zanzibar" in each["memory"]]
