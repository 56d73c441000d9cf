"""LangChain's two ways to get an object: a response format, and a forced tool."""

import json

import pytest

from tests.upstream import completion, tool_call

TEXT = "My cat Tofu is three years old."
VALID = {"name": "Tofu", "age": 3}
BREAKS_SCHEMA = {"name": "Tofu", "age": "three"}
BREAKS_VALIDATOR = {"name": "tofu", "age": 3}


def calling(call_id, pet):
    return completion({"tool_calls": [tool_call(call_id, "Pet", json.dumps(pet))]}, finish="tool_calls")


@pytest.fixture
def app(start, proxy, upstream):
    """Also checks that memory stays out of the task."""
    proxy.remember("My name is Ada. My cat is called Miso.")
    before = proxy.memories()
    yield start("langchain_app.py")
    assert {each.body["messages"][0]["content"] for each in upstream.requests} == {TEXT}
    assert not any(b"Miso" in each.raw for each in upstream.requests)
    assert proxy.memories() == before


def test_output_that_breaks_the_schema_is_not_served_to_the_retry(app, upstream):
    upstream.will(json.dumps(BREAKS_SCHEMA), json.dumps(VALID))
    assert app("extract", TEXT) == VALID
    assert app("extract", TEXT) == VALID
    assert len(upstream.requests) == 2


@pytest.mark.parametrize("wrong", [BREAKS_SCHEMA, BREAKS_VALIDATOR], ids=["schema", "validator"])
def test_an_answer_that_drew_a_retry_is_not_served_again(app, upstream, wrong):
    upstream.will(calling("call_1", wrong), calling("call_2", VALID), calling("call_3", VALID))
    assert app("extract_by_agent", TEXT) == VALID
    assert "validation error" in upstream.last.prompt

    assert app("extract_by_agent", TEXT) == VALID
    first, _, again = upstream.requests
    assert again.body == first.body

    assert app("extract_by_agent", TEXT) == VALID
    assert len(upstream.requests) == 3
