import pytest


@pytest.fixture(autouse=True)
def small_vocabulary(monkeypatch, embedder):
    """Embedding all of it takes a quarter of a minute."""
    monkeypatch.setattr("proxy.tuning.associations.MOST_WORDS", 200)
    monkeypatch.setattr("proxy.tuning.associations.MOST_QUESTIONS", 20)
    monkeypatch.setattr("proxy.backends.embedders.load_embedder", lambda *_: embedder)
