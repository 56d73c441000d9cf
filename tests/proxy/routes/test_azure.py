import openai
import pytest

from tests.harness import LOCAL, user
from tests.proxy.protocols.responses.conftest import running_upstream  # noqa: F401

VERSION = "2025-04-01-preview"


def azure(proxy, prefix="/me", **options):
    http = openai.DefaultHttpxClient(**LOCAL)
    options = {"api_key": "key", "api_version": VERSION, "max_retries": 0, "http_client": http} | options
    return openai.AzureOpenAI(azure_endpoint=proxy.url + prefix, **options)


def ask(client, text, model="prod", **options):
    reply = client.chat.completions.with_raw_response.create(model=model, messages=[user(text)], **options)
    return reply.headers["X-Memo-Cache"] if not options or list(reply.parse()) else None


@pytest.mark.parametrize("prefix", ["/me", "/u/ada", "/p/agent/u/openai"])
def test_a_deployment_has_the_cache_and_the_memory(proxy, upstream, prefix):
    client = azure(proxy, prefix)
    assert [ask(client, "My cat is called Miso."), ask(client, "What is my cat called?")] == ["miss", "miss"]
    assert upstream.last.target == f"/openai/deployments/prod/chat/completions?api-version={VERSION}"
    assert upstream.last.headers["api-key"] == "key" and "Miso" in upstream.last.prompt
    assert ask(client, "What is my cat called?", stream=True) == "hit"


def test_the_deployment_is_the_model_whatever_the_body_says(proxy, upstream):
    clients = [azure(proxy, "", azure_deployment=name) for name in ("small", "large", "small")]
    assert [ask(client, "Capital of Peru?", model="same") for client in clients] == ["miss", "miss", "hit"]
    assert upstream.last.body["model"] == "same"
    assert {entry["model"] for entry in proxy.api("GET", "/cache/entries")["results"]} == {"small", "large"}
    assert ask(azure(proxy, "", azure_deployment="small", api_version="2024-10-21"), "Capital of Peru?") == "miss"


def test_two_deployments_share_no_vectors(proxy, upstream):
    for number in (1.0, 2.0):
        upstream.will({"object": "list", "model": "e", "data": [{"index": 0, "embedding": [number]}]})
    clients = [azure(proxy, azure_deployment=name) for name in ("a", "b", "a")]
    made = [client.embeddings.create(model="e", input="x", encoding_format="float") for client in clients]
    assert [each.data[0].embedding for each in made] == [[1], [2], [1]]
    assert upstream.last.target == f"/openai/deployments/b/embeddings?api-version={VERSION}"


def test_paths_without_a_deployment_go_to_the_same_path(proxy, upstream):
    azure(proxy).responses.create(model="prod", input="My cat is called Miso.")
    proxy.sdk.with_options(base_url=f"{proxy.url}/me/openai/v1").responses.create(model="prod", input="My cat's name?")
    assert "Miso" in upstream.last.body["input"]
    azure(proxy).files.with_raw_response.list()
    paths = [f"/openai/responses?api-version={VERSION}", "/openai/v1/responses", f"/openai/files?api-version={VERSION}"]
    assert [request.target for request in upstream.requests] == paths


def test_the_proxys_own_key_goes_as_azure_wants_it_behind_a_gateways_prefix(stopped, upstream):
    base_url = upstream.url.replace("/v1", "/team/openai/v1")
    proxy = stopped.start(upstream={"base_url": base_url, "api_key": "own"})
    ask(azure(proxy, api_key=None, azure_ad_token="theirs"), "Hello")
    assert upstream.last.target.startswith("/team/openai/deployments/prod/")
    assert upstream.last.headers["api-key"] == "own" and "authorization" not in upstream.last.headers


def test_a_deployments_name_cannot_lead_elsewhere(proxy, upstream):
    assert proxy.http.post("/openai/deployments/..%2F..%2Fadmin/chat/completions", json={}).status_code == 400
    assert not upstream.requests


def test_a_deployment_may_be_a_listed_model(stopped, upstream):
    listed = {"model": "openai/real", "api_key": "own", "api_base": upstream.url}
    proxy = stopped.start(model_list=[{"model_name": "prod", "litellm_params": listed}])
    ask(azure(proxy, azure_deployment="prod"), "Hello", model="ignored")
    assert (upstream.last.target, upstream.last.body["model"]) == ("/v1/chat/completions", "real")
