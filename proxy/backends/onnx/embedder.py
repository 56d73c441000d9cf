"""Sentence vectors from a BERT-like encoder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Encoding, Tokenizer

from cache_policies.ports import Vector, unit

DEFAULT_WINDOW = 256
# No token is this long, so text past window * this is never read, and need not be tokenised.
LONGEST_TOKEN = 32


class OnnxEmbedder:
    def __init__(self, folder: Path) -> None:
        self.name = f"{folder.name}/lower-case"
        options = onnxruntime.SessionOptions()
        # Requests run side by side, so each gets one core and none spins while it waits.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
        self._inputs = [declared.name for declared in self._session.get_inputs()]
        self._window = _read(folder / "sentence_bert_config.json").get("max_seq_length", DEFAULT_WINDOW)
        self._first_token = _read(folder / "1_Pooling/config.json").get("pooling_mode_cls_token", False)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._window)
        self._unknown = {self._tokenizer.token_to_id(token) for token in ("<unk>", "[UNK]")}
        self.dimension = len(self.embed("dimension"))

    def embed(self, text: str) -> Vector:
        """One text at a time: with int8 weights, a vector would depend on the rest of its batch."""
        ids = np.array([self._encode(text).ids], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        return unit(tokens[0] if self._first_token else tokens.mean(axis=0))

    def sees(self, text: str) -> bool:
        if len(text) > self._window * LONGEST_TOKEN:
            return False
        ids = self._encode(text).ids
        return len(ids) < self._window and self._unknown.isdisjoint(ids)

    def _encode(self, text: str) -> Encoding:
        """In lower case: as written, "Who wrote Emma?" has a cosine of 0.54 with "who wrote emma"."""
        return self._tokenizer.encode(text[: self._window * LONGEST_TOKEN].lower())


def _read(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.exists() else {}
