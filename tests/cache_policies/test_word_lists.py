import json
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_word_boundary_has_become_a_backspace():
    """Between double quotes, TOML reads \\b as one."""
    files = [file for package in ("cache_policies", "graph_layer") for file in (ROOT / package).rglob("*.toml")]
    read = {file: json.dumps(tomllib.loads(file.read_text("utf-8"))).replace("\\\\", "") for file in files}
    assert files and [file for file, text in read.items() if "\\b" in text] == []
