import os
import time
from functools import lru_cache

import pytest

from proxy.backends.embedders import load_embedder
from proxy.backends.sql.postgres import Postgres
from proxy.server import in_background
from proxy.settings import EmbedderSettings
from tests.command_line import Commands
from tests.harness import Clock, Proxy
from tests.upstream import ScriptedUpstream

# Each takes many seconds: it imports LiteLLM, starts processes, loads more models, waits out a deadline or sends
# hundreds of requests.
SLOW = """
    litellm listed_model test_the_wheel text_models optional_models no_orphans test_examples test_doctor test_signals
    tests/properties test_store_faults test_limits fifty_turns test_the_demo test_importing_turns test_calibrate
    rank_alike test_the_call_is_bounded test_downloads test_guides test_training_finds
""".split()  # noqa: SIM905


def pytest_configure():
    # A block's dates are in the host's zone by default.
    os.environ["TZ"] = "UTC"
    if hasattr(time, "tzset"):
        time.tzset()


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="keep each proxy's data in PostgreSQL and a Milvus server")


def pytest_runtest_setup(item):
    if item.config.getoption("cluster") and item.get_closest_marker("embedded"):
        pytest.skip("it is about the data folder")


def pytest_itemcollected(item):
    if any(name in item.nodeid for name in SLOW):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("MEMOPROXY_", "OPENAI_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def load_model():
    return lambda name: load_embedder(name, EmbedderSettings().cache_dir)


@pytest.fixture(scope="session")
def embedder(load_model):
    model = load_model(EmbedderSettings().model)
    # Hundreds of tests embed the same few texts.
    model.embed = lru_cache(5_000)(model.embed)
    return model


@pytest.fixture(scope="session")
def minilm(load_model):
    """The embedder that made the vectors of format 6. It has a verifier of its own."""
    return load_model("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")


@pytest.fixture(scope="session")
def running_upstream():
    upstream = ScriptedUpstream()
    with in_background(upstream) as url:
        upstream.url = f"{url}/v1"
        yield upstream


@pytest.fixture
def upstream(running_upstream):
    running_upstream.reset()
    return running_upstream


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def postgres():
    from bench.cluster import servers

    with servers.postgres(durable=False) as server:
        server.run("CREATE DATABASE migrated")
        Postgres(server.url("migrated")).close()
        yield server


@pytest.fixture(scope="session")
def milvus():
    from bench.cluster import servers

    with servers.milvus() as server:
        yield server


@pytest.fixture
def cluster(postgres, milvus):
    """The settings of storage for an empty one. Its database is named `tested`."""
    for server in (postgres, milvus):
        server.start()
    postgres.run("DROP DATABASE IF EXISTS tested WITH (FORCE)")
    postgres.run("CREATE DATABASE tested TEMPLATE migrated")
    return {"database_url": postgres.url("tested"), "milvus_uri": milvus.uri}


@pytest.fixture
def stopped(request, upstream, tmp_path, clock, embedder):
    """A proxy for the test to start with settings of its own."""
    servers = request.getfixturevalue("cluster") if request.config.getoption("cluster") else None
    proxy = Proxy(upstream.url, tmp_path / "data", clock, embedder, servers)
    yield proxy
    proxy.stop()


@pytest.fixture
def proxy(stopped):
    return stopped.start()


@pytest.fixture
def run(stopped, upstream, capsys, monkeypatch):
    for name, value in stopped.servers.items():
        monkeypatch.setenv(f"MEMOPROXY_STORAGE__{name.upper()}", value)
    return Commands(stopped, upstream.url, capsys)
