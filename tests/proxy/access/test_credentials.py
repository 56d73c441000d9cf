"""Which credentials make a tenant, and what a key loses when its provider revokes it."""

import json

import openai
import pytest

from tests.harness import user
from tests.upstream import Raw, failure, frame

DAY = 86_400
GEMINI = Raw(
    [json.dumps([{"error": {"code": 400, "message": "API key expired. Please renew the API key."}}]).encode()],
    400,
    {"content-type": "application/json"},
)


def api_status(proxy, **headers):
    return proxy.http.get("/api/memories", headers=headers).status_code


@pytest.mark.parametrize(
    "name",
    [
        "Ocp-Apim-Subscription-Key",
        "x-litellm-api-key",
        "cf-aig-authorization",
        "x-portkey-api-key",
        "X-Forwarded-Access-Token",
        "x-secret",
    ],
)
def test_clients_that_differ_in_any_credential_share_nothing(proxy, upstream, name):
    proxy.chat("My cat is called Miso.", headers={name: "one"})
    for others in ({name: "two"}, {}):
        assert proxy.chat("What is my cat called?", headers=others).memories == 0
        assert "Miso" not in proxy.http.get("/api/memories", headers=others).text
    assert proxy.chat("What is my cat called?", headers={name: "one"}).memories
    assert "Miso" in proxy.http.get("/api/memories", headers={name: "one"}).text


def test_a_header_that_only_sounds_like_a_credential_leaves_the_tenant_alone(stopped):
    proxy = stopped.start(upstream={"neutral_headers": ["X-Build-*"]})
    proxy.chat("My cat is called Miso.")
    for name in (
        "Idempotency-Key",
        "X-CSRF-Token",
        "X-Memo-Memory-Tokens",
        "X-Max-Tokens",
        "x-portkey-config",
        "X-Build-Key",
    ):
        assert proxy.chat("What is my cat called?", headers={name: "900"}, cache={"mode": "off"}).memories, name


def test_with_auth_keys_another_credential_picks_the_answer_but_not_the_tenant(stopped):
    proxy = stopped.start(auth={"keys": [{"key": "key", "tenant": "shop"}]})
    chats = [proxy.chat("Hi", headers={"x-portkey-virtual-key": value}) for value in "aba"]
    assert ([chat.cache for chat in chats], proxy.entries()) == (["miss", "miss", "hit"], ["Hi", "Hi"])


def test_a_rotation_moves_old_data_to_a_key_with_its_other_headers(proxy, upstream):
    proxy.chat("My cat is called Miso.")
    gateway = {"Ocp-Apim-Subscription-Key": "one"}

    def rotate(headers):
        body = {"old_key": "key", "new_key": "key", "new_headers": headers}
        return proxy.http.post("/api/tenants/rotate", json=body, headers=proxy.as_operator)

    assert "x-region" in rotate({"X-Region": "eu"}).json()["error"]["message"]
    assert rotate(gateway).json()["memories"]
    assert proxy.chat("My cat is called Miso.", headers=gateway).cache == "hit"
    assert api_status(proxy, **gateway) == 200
    assert upstream.probes[-1].headers["ocp-apim-subscription-key"] == "one"
    assert proxy.memories() == {}


@pytest.mark.parametrize("refusal", [GEMINI, failure(403, "Forbidden: this key was revoked. See the billing page.")])
@pytest.mark.parametrize("route", ["chat/completions", "embeddings", "moderations"])
def test_a_refusal_with_any_status_ends_the_hits_and_the_api(proxy, upstream, refusal, route):
    proxy.chat("Hi")
    upstream.will(refusal, refusal)
    reply = proxy.http.post(f"/v1/{route}", json={"model": "m", "input": "tea", "messages": [user("Why?")]})
    assert (reply.status_code, reply.content) == (refusal.status, refusal.packets[0])
    with pytest.raises(openai.APIStatusError):
        proxy.chat("Hi")
    # The scripted upstream lists its models for anyone.
    assert (proxy.http.get("/v1/models").status_code, api_status(proxy)) == (200, 401)


def test_an_ordinary_error_costs_the_key_nothing(proxy, upstream):
    proxy.chat("Hi")
    upstream.will(failure(400, "Unknown parameter: 'api_key'."))
    with pytest.raises(openai.BadRequestError):
        proxy.chat("Hello there")
    assert (proxy.chat("Hi").cache, api_status(proxy)) == ("hit", 200)


def test_a_key_that_only_hits_is_tried_upstream_once_a_day(stopped, upstream, clock):
    proxy = stopped.start(cache={"ttl": 9 * DAY})
    proxy.chat("Hi")
    clock.advance(DAY - 1)
    assert (proxy.chat("Hi").cache, api_status(proxy)) == ("hit", 200)
    clock.advance(1)
    assert [proxy.chat("Hi").detail for _ in range(2)] == ["key-unconfirmed", "exact"]

    clock.advance(DAY)
    upstream.will(GEMINI)
    assert api_status(proxy.start(cache={"ttl": 9 * DAY})) == 200
    with pytest.raises(openai.BadRequestError):
        proxy.chat("Hi")
    assert api_status(proxy) == 401


def test_a_public_listing_opens_the_api_to_a_new_key_but_not_to_a_refused_one(proxy, upstream):
    upstream.will(GEMINI)
    with pytest.raises(openai.BadRequestError):
        proxy.chat("Hi", key="made-up")
    assert [api_status(proxy, Authorization=f"Bearer {key}") for key in ("made-up", "new")] == [401, 200]
    proxy.chat("Hi", key="made-up")
    assert api_status(proxy, Authorization="Bearer made-up") == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_with_status_200_is_a_refusal(proxy, upstream, stream):
    proxy.chat("Hi")
    error = {"error": {"message": "No.", "code": "invalid_api_key"}}
    for _ in range(2):
        upstream.will(Raw([frame(error)]) if stream else error)
        proxy.http.post("/v1/chat/completions", json={"model": "m", "messages": [user("Why?")], "stream": stream})
        assert api_status(proxy) == 401


def test_a_header_that_names_a_kind_of_credential_is_not_one(proxy):
    proxy.chat("My cat is called Miso.", headers={"X-OpenWebUI-Auth-Type": "jwt", "X-Token-Type": "bearer"})
    assert "My cat is called Miso." in proxy.memories().values()
    assert [proxy.chat("Hi", headers={"X-OpenWebUI-Auth-Type": kind}).cache for kind in ("jwt", "api_key")][1] == "hit"
