import asyncio
import json
from codecs import BOM_UTF8

import pytest

from proxy.protocols import chat_stream, sse
from proxy.protocols.chat import ChatCompletions
from tests.upstream import completion, frames_of, tool_call


def assembled(*deltas):
    assembler = ChatCompletions().assembler({})
    for choice in (*({"delta": delta} for delta in deltas), {"finish_reason": "stop"}):
        assembler.feed(json.dumps({"choices": [choice]}))
    return assembler.answer().body["choices"][0]["message"]


def test_a_stream_split_at_any_byte_assembles_to_the_same_answer():
    body = completion({"content": "é\u2028🌤", "tool_calls": [tool_call("a", arguments="{}")]}, finish="tool_calls")

    async def read(*packets):
        async def arriving():
            for packet in packets:
                yield packet

        assembler = ChatCompletions().assembler({})
        async for frame in sse.frames(arriving()):
            assembler.feed(sse.data_of(frame))
        return assembler.answer().body

    async def check(stream):
        for cut in range(len(stream)):
            assert await read(stream[:cut], stream[cut:]) == body

    for newline in (b"\n", b"\r\n"):
        asyncio.run(check(b"".join(frames_of(body, with_usage=True)).replace(b"\n", newline)))


def test_a_repeated_role_id_or_name_is_not_doubled():
    deltas = [{"role": "assistant", "tool_calls": [tool_call("a", arguments=part) | {"index": 0}]} for part in "{}"]
    assert assembled(*deltas) == {"role": "assistant", "content": None, "tool_calls": [tool_call("a", arguments="{}")]}


@pytest.mark.parametrize("ids", [("a", "b"), ("", "")])
@pytest.mark.parametrize("place", [{}, {"index": 0}])
def test_tool_calls_without_an_index_of_their_own_stay_apart(ids, place):
    calls = [tool_call(each, arguments="{}") for each in ids]
    assert assembled(*({"tool_calls": [call | place]} for call in calls))["tool_calls"] == calls


def test_a_byte_order_mark_does_not_hide_the_first_chunk():
    assert sse.data_of(BOM_UTF8 + b"data: {}\n\n") == "{}"


def test_each_fragment_of_a_choice_is_kept_and_replayed_once():
    assembler, again = ChatCompletions().assembler({}), ChatCompletions().assembler({})
    for choice in ({"token_ids": [1]}, {"token_ids": [2], "finish_reason": "stop"}):
        assembler.feed(json.dumps({"choices": [choice | {"delta": {"content": "Ha"}}]}))
    (choice,) = assembler.answer().body["choices"]
    for chunk in chat_stream.chunks({"choices": [choice | {"delta": choice["message"]}]}, with_usage=False):
        again.feed(json.dumps(chunk))
    assert again.answer().body["choices"] == [choice] and choice["token_ids"] == [1, 2]


def test_a_stream_with_a_chunk_that_cannot_be_read_gives_no_answer():
    for junk in ("{", "7", '{"choices": [7]}', '{"choices": [{"delta": "x"}]}'):
        assembler = ChatCompletions().assembler({})
        for data in (junk, *map(sse.data_of, frames_of(completion("Hi")))):
            assembler.feed(data)
        assert assembler.answer() is None


def test_content_may_switch_between_parts_and_text():
    deltas = [{"content": each} for each in ("", [{"type": "text", "text": "Do not"}], " eat", " it.")]
    assert assembled(*deltas)["content"] == [{"type": "text", "text": "Do not eat it."}]


def test_a_stream_that_stops_before_its_last_choice_is_unfinished():
    assembler = ChatCompletions().assembler({"n": 2})
    for frame in frames_of(completion("Heads."))[:-1]:
        assembler.feed(sse.data_of(frame))
    assert (assembler.finishing, assembler.answer()) == (False, None)
