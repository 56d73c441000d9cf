import json
import time

import jwt
import openai
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from pydantic import ValidationError

from graph_layer.model import Owner
from graph_layer.store import REFLECT
from proxy.api.confinement import CHANGING, READING
from proxy.app import ROUTERS
from proxy.settings import Settings
from proxy.upstreams.endpoints import anthropic_endpoint, openai_endpoint
from tests.harness import eventually, user
from tests.upstream import failure

KEY, OTHER_KEY = (rsa.generate_private_key(65_537, 2_048) for _ in range(2))
ISSUED = {"iss": "https://issuer.example", "aud": "app", "tid": "acme", "sub": "ada"}
SETTINGS = {"issuer": ISSUED["iss"], "audience": "app", "tenant_claim": "tid"}


def key_set(**keys):
    jwks = (jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) for key in keys.values())
    return {"keys": [jwk | {"kid": name} for name, jwk in zip(keys, jwks, strict=True)]}


@pytest.fixture
def token(clock):
    def made(key=KEY, kid="one", algorithm="RS256", **claims):
        claims = ISSUED | {"exp": clock() + 3_600, "jti": str(time.perf_counter_ns())} | claims
        return jwt.encode({name: claims[name] for name in claims if claims[name]}, key, algorithm, {"kid": kid})

    return made


@pytest.fixture
def start(stopped, tmp_path):
    (file := tmp_path / "keys.json").write_text(json.dumps(key_set(one=KEY)))

    def started(chosen=None, keys=(), **sections):
        return stopped.start(auth={"jwt": SETTINGS | (chosen or {"keys": str(file)}), "keys": keys}, **sections)

    return started


def call(proxy, key, method, path, body=None, **params):
    return proxy.http.request(method, path, json=body, params=params, headers={"Authorization": f"Bearer {key}"})


def tool(proxy, key, name, **arguments):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
    return proxy.http.post("/u/ada/mcp", json=body, headers=headers).json()["result"]


def test_a_new_token_opens_the_same_memory_and_its_claims_override_the_request(start, token, upstream, clock):
    proxy = start()
    proxy.chat("My cat is called Miso.", key=token())
    clock.advance(7_200)
    assert proxy.chat("What is my cat called?", key=(fresh := token()), path="/u/bob/v1").memories
    assert upstream.last.headers["authorization"] == f"Bearer {fresh}"
    for other in (token(sub="bob"), token(tid="rival")):
        asked = {"path": "/u/ada/v1", "headers": {"X-Memo-User": "ada"}, "user": "ada"}
        chat = proxy.chat("What is my cat called?", key=other, **asked)
        assert (chat.cache, chat.memories) == ("miss", 0)


def test_a_token_that_is_not_verified_opens_nothing(start, token, upstream, clock):
    proxy, bad_claims = start(), [{"iss": "https://else"}, {"aud": "other"}, {"sub": None}, {"tid": ["a"]}]
    bad_claims += [{"exp": None}, {"exp": clock() - 61}, {"exp": "never"}, {"nbf": clock() + 600}, {"aud": None}]
    forged = [token(OTHER_KEY), token(None, algorithm="none"), token("s" * 64, algorithm="HS256"), token(kid="two")]
    for refused in [*(token(**claims) for claims in bad_claims), *forged, "sk-key", "a" * 20 + ".b.c", ""]:
        for method, path in (("POST", "/v1/chat/completions"), ("GET", "/api/memories"), ("POST", "/mcp")):
            assert proxy.http.request(method, path, json={}, headers={"Authorization": refused}).status_code == 401
    assert not upstream.requests
    proxy.chat("Capital of Peru?", key=(good := token()))
    clock.advance(3_700)
    with pytest.raises(openai.AuthenticationError, match="expired"):
        proxy.chat("Capital of Peru?", key=good)


def test_keys_are_fetched_once_and_again_when_the_issuer_changes_them(start, token, upstream, clock):
    proxy = start({"keys": f"{upstream.url}/keys"})
    upstream.will(key_set(one=KEY), key_set(two=OTHER_KEY), failure(500), failure(500))

    def status(key):
        return call(proxy, key, "GET", "/api/memories").status_code

    assert [status(token()), status(token()), status(token(OTHER_KEY, "two"))] == [200, 200, 401]
    clock.advance(11)
    assert [status(token(OTHER_KEY, "two")), status(token())] == [200, 401] and len(upstream.requests) == 2
    clock.advance(7_200)
    assert status(token(OTHER_KEY, "two")) == 200
    clock.advance(86_400)
    assert status(token(OTHER_KEY, "two")) == 503


def test_a_secret_or_a_pem_file_can_verify_too(start, token, tmp_path):
    key, form = ec.generate_private_key(ec.SECP256R1()), serialization.PublicFormat.SubjectPublicKeyInfo
    (file := tmp_path / "key.pem").write_bytes(key.public_key().public_bytes(serialization.Encoding.PEM, form))
    for chosen, good in [
        ({"keys": str(file)}, token(key, algorithm="ES256")),
        ({"secret": "s" * 32, "user_claim": None}, token("s" * 32, algorithm="HS256")),
    ]:
        proxy = start(chosen)
        statuses = [call(proxy, each, "GET", "/api/memories", user_id="x").status_code for each in (good, token())]
        assert statuses == [200, 401]
    assert call(proxy, good, "GET", "/api/stats").status_code == 200


@pytest.mark.parametrize("chosen", [{}, {"keys": "http://issuer.example/keys"}, {"secret": "short"}])
def test_settings_that_could_not_verify_are_refused(chosen):
    with pytest.raises(ValidationError, match=r"auth\.jwt"):
        Settings(auth={"jwt": SETTINGS | chosen})


def test_only_a_token_goes_upstream_and_only_if_the_proxy_has_no_key(start, token, upstream):
    proxy = start(keys=[{"key": "key", "tenant": "jwt:acme"}])
    proxy.chat("Hello")
    assert "authorization" not in upstream.last.headers
    upstream.will(failure(401))
    with pytest.raises(openai.AuthenticationError):
        proxy.chat("Good day", key=token(sub="bob"))
    assert [proxy.chat("Capital of Peru?", key=token()).cache for _ in range(2)] == ["miss", "hit"]
    assert "Capital of Peru?" in proxy.memories(user_id="ada").values()
    start(upstream={"api_key": "own"}).chat("Hi there", key=token())
    assert upstream.last.headers["authorization"] == "Bearer own"


def test_a_token_goes_to_no_default_host_and_never_with_the_operators_key(start, token, upstream):
    proxy = start()
    settings = Settings(auth=proxy.services.settings.auth)
    assert not any(endpoint(settings).wants_client_key for endpoint in (openai_endpoint, anthropic_endpoint))
    assert proxy.http.get("/v1/files", headers=proxy.as_operator | {"api-key": token()}).status_code == 401


def test_the_proxy_reads_a_users_words_only_with_that_users_token(start, token, upstream):
    proxy, ada, bob = (
        start(keys=[{"key": "key", "tenant": "other"}], memory={"llm": "small"}),
        token(),
        token(sub="bob"),
    )
    with proxy.services.upkeep.store.jobs.lease(REFLECT, [Owner("jwt:acme", "ada")]):
        proxy.chat("My cat is called Miso.", key=ada)
        proxy.chat("Capital of Peru?", key=bob)
    eventually(lambda: any(request.body["model"] == "small" for request in upstream.requests))
    assert {each.headers["authorization"] for each in upstream.requests if b"Miso" in each.raw} == {f"Bearer {ada}"}


def test_a_users_token_reaches_only_that_users_data(start, token):
    proxy, bob = start(keys=[{"key": "key", "tenant": "jwt:acme"}]), token(sub="bob")
    request_id = proxy.chat("My cat is called Miso.", key=token()).headers["X-Memo-Request-Id"]
    (shared,) = proxy.add_documents(("Hours", "The office opens at nine."), space="team")
    held = proxy.memories(user_id="ada")
    ids = {"memory_id": next(iter(held)), "forgotten_id": "x", "request_id": request_id, "tenant_id": "x"}
    ids["entry_id"] = proxy.api("GET", "/cache/entries")["results"][0]["id"]
    bodies = {
        "/api/search": {"query": "cat", "user_id": "ada", "filters": {"user_id": "ada"}},
        "/api/memories": {"messages": [user("I keep bees.")], "user_id": "ada"},
        "/api/documents": {"documents": [{"text": "Bees like clover."}], "user_id": "ada"},
        "/api/portrait": {"add": "I keep bees.", "user_id": "ada"},
        "/api/feedback": {"request_id": request_id, "rating": "bad"},
        "/api/memories/{memory_id}": {"text": "I keep bees."},
    }
    routes = [(method, route) for router in ROUTERS for route in router.routes for method in route.methods]
    assert {f"{method} {route.path}" for method, route in routes} >= READING | CHANGING
    for method, route in routes:
        named = {} if "{" in route.path else {"user_id": "ada"}
        reply = call(proxy, bob, method, route.path_format.format(**ids), bodies.get(route.path, {}), **named)
        expected = 404 if "{" in route.path or "feedback" in route.path else 200
        assert reply.status_code == (expected if f"{method} {route.path}" in READING | CHANGING else 403), route.path
        assert "Miso" not in reply.text
    assert "Miso" not in str(tool(proxy, bob, "search_memories", query="cat", user_id="ada"))
    assert tool(proxy, bob, "forget_memory", id=ids["memory_id"])["isError"]
    assert not tool(proxy, bob, "remember", text="I row on Sundays.", user_id="ada")["isError"]
    assert proxy.memories(user_id="ada") == held and proxy.entries() == ["My cat is called Miso."]
    assert "I row on Sundays." in proxy.memories(user_id="bob").values()

    assert "nine" in call(proxy, bob, "GET", "/api/memories", space="team").text
    assert call(proxy, bob, "DELETE", "/api/memories", space="team").status_code == 403
    assert call(proxy, bob, "DELETE", f"/api/memories/{shared}").status_code == 403
    assert call(proxy, bob, "POST", "/api/memories", {"messages": [user("x")], "space": "team"}).status_code == 403
    assert tool(proxy, bob, "remember", text="x", space="team")["isError"]
    assert call(proxy, token(), "DELETE", f"/api/memories/{ids['memory_id']}").status_code == 200
