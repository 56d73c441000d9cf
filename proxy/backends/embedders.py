"""Makes the embedder that `embedder.model` names."""

from pathlib import Path
from typing import Any

from cache_policies.ports import Embedder, Vector, unit
from proxy import plugins
from proxy.backends.onnx.embedder import OnnxEmbedder
from proxy.backends.onnx.models import prepare
from proxy.errors import StartupError, one_line

# About 128 tokens of Chinese: what any embedder can be trusted to read.
SHORTEST_WINDOW = 200


class PluggedEmbedder:
    """Adapts anything shaped like GPTCache's `BaseEmbedding`."""

    def __init__(self, name: str, plugin: Any) -> None:
        self.name = name
        self.dimension = int(plugin.dimension)
        self._embed = plugin.to_embeddings
        self._sees = getattr(plugin, "sees", lambda text: len(text) <= SHORTEST_WINDOW)

    def embed(self, text: str) -> Vector:
        vector = unit(self._embed(text))
        if len(vector) != self.dimension:
            raise ValueError(f"the embedder gave {len(vector)} numbers, not {self.dimension}")
        return vector

    def sees(self, text: str) -> bool:
        return bool(self._sees(text))


def load_embedder(model: str, cache_dir: Path) -> Embedder:
    try:
        if plugins.is_reference(model):
            plugin = plugins.load(model)
            return PluggedEmbedder(model, plugin if _is_instance(plugin) else plugin())
        return OnnxEmbedder(prepare(model, cache_dir))
    except Exception as error:
        raise StartupError(f"embedder.model: cannot load {model!r}: {one_line(error)}") from error


def _is_instance(plugin: object) -> bool:
    return hasattr(plugin, "to_embeddings") and not isinstance(plugin, type)
