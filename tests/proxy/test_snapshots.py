"""Graphs that are saved at shutdown, and graphs that are slow to load."""

import pickle
import threading

import pytest

from proxy.backends import snapshots
from proxy.backends.sql.memories import SqlMemories
from tests.harness import eventually

CAT, CAR = "My cat is called Miso.", "My car is a Volvo."


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.fixture
def saved(stopped, monkeypatch):
    monkeypatch.setattr(snapshots, "SMALLEST", 1)
    stopped.start().remember(CAT, CAR)
    stopped.search("cat")
    stopped.stop()
    (file,) = (stopped.data_dir / "graphs").iterdir()
    return file


def test_a_saved_graph_is_caught_up_and_not_made_again(stopped, saved, monkeypatch):
    before = stopped.start().search("Name of cat?")
    monkeypatch.setattr(snapshots, "SMALLEST", 1_000)
    stopped.remember("My dog is called Rex.")
    stopped.stop()
    positions, since = [], SqlMemories.nodes_since
    monkeypatch.setattr(SqlMemories, "nodes_since", lambda *given: positions.append(given[2]) or since(*given))
    assert stopped.start().search("Name of cat?")[0] == before[0]
    assert "Rex" in stopped.search("Name of dog?")[0]
    assert positions and None not in positions


def test_a_deletion_removes_the_saved_graphs(stopped, saved):
    stopped.start().forget(CAT)
    assert b"Miso" not in stopped.bytes_on_disk()
    stopped.search("cat")
    stopped.stop()
    assert saved.exists() and b"miso" not in stopped.bytes_on_disk().lower()


def test_a_file_that_the_proxy_did_not_write_is_never_unpickled(stopped, saved):
    saved.write_bytes(pickle.dumps(Trap()))
    assert "Miso" in stopped.start().search("Name of cat?")[0]


def test_a_graph_that_is_slow_to_load_holds_up_no_other_user(stopped, upstream, monkeypatch):
    stopped.start().remember(CAT)
    with stopped.graph() as graph:
        slow = next(iter(graph.memories))
    loaded, since = threading.Event(), SqlMemories.nodes_since

    def slowly(*given):
        changes = since(*given)
        return (slow not in changes.present or loaded.wait()) and changes

    stopped.stop()
    monkeypatch.setattr(SqlMemories, "nodes_since", slowly)
    try:
        proxy = stopped.start(server={"deadline": 0.5})
        assert proxy.chat("Name of cat?").headers["X-Memo-Degraded"]
        eventually(lambda: proxy.chat("Hi", user="another").cache == "hit")
    finally:
        loaded.set()
    eventually(lambda: proxy.chat("What is my cat called?").memories)
    assert "Miso" in upstream.last.prompt
