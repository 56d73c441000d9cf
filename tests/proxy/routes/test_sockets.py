import json

import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from proxy.server import in_background
from tests.harness import eventually, user
from tests.responses_upstream import events_of, message, response
from tests.socket_upstream import SocketUpstream

ENDINGS = ("response.completed", "response.incomplete", "error")


@pytest.fixture(scope="module")
def running_upstream():
    upstream = SocketUpstream()
    with in_background(upstream) as url:
        upstream.url = f"{url}/v1"
        yield upstream


def until_end(connection):
    events = [connection.recv()]
    while events[-1].type not in ENDINGS:
        events.append(connection.recv())
    return events


def turn(connection, text, **fields):
    connection.send({"type": "response.create", "model": "m", "input": text, "store": False} | fields)
    return until_end(connection)


def raw(proxy, path, key="key", **options):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return connect(proxy.url.replace("http", "ws") + path, additional_headers=headers, proxy=None, **options)


def test_turns_have_memory_and_are_recorded_but_never_hit(proxy, upstream):
    proxy.remember("My cat is called Miso.")
    with proxy.sdk.responses.connect() as connection:
        first = turn(connection, "What is my cat called?")
        assert "Miso" in upstream.last.body["input"] and upstream.last.body["type"] == "response.create"
        assert [event.sequence_number for event in first] == list(range(len(first)))
        turn(connection, "I keep bees.", previous_response_id=first[-1].response.id)
        assert {"I keep bees.", "Reply 2."} <= set(proxy.memories().values())
        assert turn(connection, "What is my cat called?")[-1].response.output_text == "Reply 3."
        turn(connection, "My PIN is private.", memory={"mode": "off"})
        assert "memory" not in upstream.last.body and "My PIN is private." not in proxy.memories().values()
    eventually(lambda: upstream.close_codes == [1000])
    assert len(upstream.handshakes) == 1
    assert [each["reason"] for each in proxy.api("GET", "/requests")["results"]] == ["websocket"] * 4


def test_each_lane_has_its_own_user_and_answer(proxy, upstream):
    with proxy.sdk.with_options(base_url=f"{proxy.url}/v1").responses.connect() as connection:
        for name, text in (("ada", "I keep bees."), ("bob", "I row on Sundays."), ("ada", "I also keep hens.")):
            connection.send({"type": "response.create", "model": "m", "input": text, "stream_id": name, "user": name})
        ends = [until_end(connection)[-1] for _ in range(3)]
    for name, count in (("ada", 2), ("bob", 1)):
        replies = [end.response.output_text for end in ends if end.stream_id == name]
        assert list(proxy.memories(user_id=name).values())[1::2] == replies and len(replies) == count


def test_a_project_lasts_through_turns_that_send_only_what_is_new(proxy, upstream):
    place = user("<environment_context>\n  <cwd>/home/ada/shop</cwd>\n</environment_context>")
    with proxy.sdk.responses.connect() as connection:
        warm = turn(connection, [place], generate=False)
        assert not proxy.memories()
        turn(connection, "We deploy on Fridays.", previous_response_id=warm[-1].response.id)
    assert {each["project"] for each in proxy.listed(kind="message")} == {proxy.listed()[0]["project"]} != {None}


def test_what_follows_a_turn_is_relayed_in_order_and_not_recorded(proxy, upstream):
    successor = {"id": "resp_next", "status": "completed", "output": [{"id": "msg"} | message("Steered.")]}
    upstream.will(response("First.", edit=lambda events: [*events, *events_of(successor)]), [{"type": "noted"}])
    with proxy.sdk.responses.connect() as connection:
        ends = [turn(connection, "I keep bees.")[-1], until_end(connection)[-1]]
        connection.send({"type": "response.steer", "previous_response_id": "resp_next", "input": "Shorter."})
        assert json.loads(connection.recv_bytes()) == {"type": "noted"}
    assert [end.response.output[0].content[0].text for end in ends] == ["First.", "Steered."]
    assert list(proxy.memories().values()) == ["I keep bees.", "First."]


def test_an_error_ends_one_turn_and_a_refused_block_is_taken_out(proxy, upstream):
    def error(code):
        return [{"type": "error", "status": 400, "error": {"type": "invalid_request_error", "code": code}}]

    proxy.remember("My cat is called Miso.")
    upstream.will(error("previous_response_not_found"), error("context_length_exceeded"))
    with proxy.sdk.responses.connect() as connection:
        assert turn(connection, "Hello", previous_response_id="gone")[-1].error.code == "previous_response_not_found"
        (refusal,) = turn(connection, "Hello", memory={"mode": "sideways"}, stream_id="a")
        assert (refusal.status, refusal.error.param, refusal.stream_id) == (400, "memory.mode", "a")
        assert turn(connection, "What is my cat called?")[-1].type == "response.completed"
    assert ["Miso" in request.body["input"] for request in upstream.requests[1:]] == [True, False]


ERROR = {"type": "error", "status": 400, "error": {"type": "invalid_request_error", "code": "bad"}}


def answer(text):
    return events_of({"id": text, "status": "completed", "output": [{"id": "msg"} | message(text)]})


def test_the_response_that_follows_steering_is_no_answer_to_the_next_turn(proxy, upstream, monkeypatch):
    monkeypatch.setattr("proxy.routes.turns.LONGEST_HOLD", 0.3)
    *opening, end = answer("First.")
    upstream.will([*opening, {"type": "response.steer.accepted"}, end], answer("Steered."), "Second.")
    with proxy.sdk.responses.connect() as connection:
        turn(connection, "I keep bees.")
        connection.send({"type": "response.create", "model": "m", "input": "I row on Sundays."})
        connection.send({"type": "wake the upstream"})
        assert [until_end(connection)[-1].response.output_text for _ in range(2)] == ["Steered.", "Second."]
    assert list(proxy.memories().values()) == ["I keep bees.", "First.", "I row on Sundays.", "Second."]


def test_after_an_error_that_may_be_another_messages_no_answer_is_recorded(proxy, upstream):
    upstream.will([], [ERROR], [*answer("For Ada."), *answer("For Bob.")])
    with proxy.sdk.with_options(base_url=f"{proxy.url}/v1").responses.connect() as connection:
        connection.send({"type": "response.cancel"})
        turn(connection, "I keep bees.", user="ada")
        turn(connection, "I row on Sundays.", user="bob")
        assert until_end(connection)[-1].response.output_text == "For Bob."
    assert not proxy.memories(user_id="bob")


ACCEPTED, FAILED = ({"type": f"response.steer.{name}", "steer": {"id": name}} for name in ("accepted", "failed"))
STEERED = answer("Steered.")


@pytest.mark.parametrize(
    ("after_the_first", "before_the_second"),
    [([STEERED[0], ERROR], STEERED[1:]), ([FAILED], STEERED), ([ERROR], [])],
    ids=["an error in the successor", "another steer fails", "no successor"],
)
def test_steering_that_goes_wrong_neither_hangs_nor_lends_its_answer(
    stopped, upstream, after_the_first, before_the_second
):
    proxy, (*opening, end) = stopped.start(upstream={"timeout": 1}), answer("First.")
    upstream.will([*opening, ACCEPTED, end, *after_the_first], [*before_the_second, *answer("Second.")])
    with proxy.sdk.responses.connect() as connection:
        turn(connection, "I keep bees.")
        connection.send({"type": "response.create", "model": "m", "input": "I row on Sundays."})
        while getattr(getattr(until_end(connection)[-1], "response", None), "id", None) != "Second.":
            pass
    assert "Steered." not in proxy.memories().values()


def test_a_late_failure_does_not_end_the_next_turn_and_no_message_overtakes_a_turn(proxy, upstream):
    upstream.will([ERROR], [{"type": "response.failed", "response": {"id": "old"}}, *answer("Noted.")], [])
    with proxy.sdk.responses.connect() as connection:
        turn(connection, "I keep bees.")
        connection.send({"type": "response.create", "model": "m", "input": "I keep bees."})
        connection.send({"type": "response.cancel"})
        until_end(connection)
        eventually(lambda: len(upstream.requests) == 3)
    assert upstream.last.body["type"] == "response.cancel"
    assert list(proxy.memories().values()) == ["I keep bees.", "Noted."]


def test_an_upstream_that_closes_midway_gives_an_error_and_its_close_code(proxy, upstream):
    upstream.will(response("Cut short.", edit=lambda events: [*events[:5], 1011]))
    with raw(proxy, "/me/v1/responses") as socket:
        socket.send(json.dumps({"type": "response.create", "model": "m", "input": "I keep bees."}))
        assert json.loads([socket.recv() for _ in range(6)][-1])["error"]["code"] == "upstream_broke_off"
        with pytest.raises(ConnectionClosed, match=r"1011.*scripted"):
            socket.recv()
    assert not proxy.memories()


def test_realtime_passes_through_with_openais_and_azures_sdk(proxy, upstream):
    azure = openai.AzureOpenAI(azure_endpoint=proxy.url, api_key="key", api_version="v")
    for client in (proxy.sdk, azure.with_options(websocket_base_url=proxy.url.replace("http", "ws") + "/openai")):
        with client.realtime.connect(model="m") as connection:
            connection.send(event := {"type": "response.create", "event_id": "1"})
            assert json.loads(connection.recv_bytes()) == event
    targets = ["/v1/realtime?model=m", "/openai/realtime?api-version=v&deployment=m"]
    assert [handshake.target for handshake in upstream.handshakes] == targets and not proxy.memories()


def test_a_socket_has_the_checks_of_keys_and_origins(stopped, upstream):
    proxy = stopped.start(auth={"keys": [{"key": "key", "tenant": "t"}]}, upstream={"api_key": "own"})
    for path, options, status in [
        ("/v1/realtime", {"key": "wrong"}, 401),
        ("/v1/responses", {"key": None}, 401),
        ("/v1/realtime", {"origin": "https://evil.example"}, 403),
        ("/api/memories", {}, 404),
    ]:
        with pytest.raises(InvalidStatus) as raised, raw(proxy, path, **options):
            pass
        assert raised.value.response.status_code == status and json.loads(raised.value.response.body)["error"]
    assert not upstream.handshakes
    with raw(proxy, "/v1/realtime", None, subprotocols=["realtime", "openai-insecure-api-key.key"]) as socket:
        socket.send(b"\0\1")
        assert (socket.recv(), socket.subprotocol, socket.response.headers["x-request-id"]) == (
            b"\0\1",
            "realtime",
            "r1",
        )
    with raw(proxy, "/openai/realtime?deployment=m&api-key=key", None):
        pass
    browser, azure = upstream.handshakes
    assert (browser.headers["authorization"], browser.headers["sec-websocket-protocol"]) == ("Bearer own", "realtime")
    assert (azure.headers["api-key"], azure.target) == ("own", "/openai/realtime?deployment=m")


def test_the_upstreams_refusal_of_a_key_reaches_the_client(proxy, upstream):
    upstream.refused_keys.add("key")
    with pytest.raises(InvalidStatus) as raised, raw(proxy, "/v1/responses"):
        pass
    assert raised.value.response.status_code == 401 and b"bad key" in raised.value.response.body


def test_a_listed_model_is_never_sent_to_the_default_upstream(stopped, upstream):
    proxy = stopped.start(model_list=[{"model_name": "own", "litellm_params": {"model": "openai/x", "api_key": "k"}}])
    with proxy.sdk.responses.connect() as connection:
        assert turn(connection, "Hello", model="own")[-1].error.code == "unsupported_route"
    with pytest.raises(InvalidStatus), raw(proxy, "/v1/realtime?model=own"):
        pass
    assert len(upstream.handshakes) == 1 and not upstream.requests
