"""Follows each guide as it is written, with a real proxy process. Only the port, the folder and the upstream differ.

A block after "Save this as `name`" is a file, a shell block is run, and a text block is what the last one printed, in
which "…" stands for any text.
"""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

GUIDES = sorted((Path(__file__).parents[1] / "docs/guides").glob("*.md"))
STEP = re.compile(r"(.*?)^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@contextmanager
def serving(script, **options):
    script = script.replace("memoproxy serve", "exec memoproxy serve")
    with subprocess.Popen(["bash", "-ec", script], stdout=subprocess.PIPE, **options) as process:
        try:
            assert "is ready" in process.stdout.readline()
            yield
        finally:
            process.terminate()


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_runs_as_written(guide, tmp_path, upstream, embedder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "OPENAI_API_KEY": "providers-key",
        "MEMOPROXY_SERVER__PORT": port,
        "MEMOPROXY_SERVER__DEADLINE": "60",
        "MEMOPROXY_STORAGE__DATA_DIR": str(tmp_path / "data"),
        "MEMOPROXY_UPSTREAM__BASE_URL": upstream.url,
        "no_proxy": "127.0.0.1",
    }
    options, exports, printed, checked = {"cwd": tmp_path, "env": environment, "text": True}, "", "", 0
    with ExitStack() as server:
        for before, language, block in STEP.findall(guide.read_text("utf-8").replace("6366", port)):
            if name := re.search(r"Save this as `(.*?)`", before):
                (tmp_path / name[1]).write_text(block, "utf-8")
            elif language == "text":
                assert re.fullmatch(re.escape(block.strip()).replace("…", ".*"), printed.strip(), re.DOTALL), printed
                checked += 1
            elif "memoproxy serve" in block:
                server.close()
                server.enter_context(serving(block, **options))
            else:
                printed = subprocess.check_output(["bash", "-ec", exports + block], **options)
                exports += "".join(re.findall(r"(?m)^export .*\n", block))
    assert checked >= 2
    assert {request.headers["authorization"] for request in upstream.requests} == {"Bearer providers-key"}
