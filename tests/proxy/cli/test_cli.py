"""The installed command, as a process of its own."""

import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import openai
import pytest

from proxy.cli import main

ROOT = Path(__file__).parents[3]


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_the_wheel_serves_from_any_folder_offline_and_keeps_its_data(tmp_path, upstream, embedder):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        for folder in ("proxy/dashboard/static", "cache_policies/guards/verifiers"):
            files = {path.relative_to(ROOT).as_posix() for path in (ROOT / folder).rglob("*.*")}
            assert files and files <= set(wheel.namelist())
    (tmp_path / "data_map.txt").write_bytes(pickle.dumps(Trap()))
    # The hub's address is the scripted upstream, which would see any question put to it.
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed"), "HF_ENDPOINT": upstream.url}
    serve = [sys.executable, "-X", "importtime", "-m", "proxy", "serve", "--port", "0", "--data-dir", "data"]

    def run(*questions):
        with (tmp_path / "log").open("w") as log:
            options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "stderr": log, "text": True}
            with subprocess.Popen([*serve, "--upstream", upstream.url], **options) as process:
                try:
                    banner = "".join(process.stdout.readline() for _ in range(7))
                    with openai.OpenAI(
                        base_url=re.search(r"export OPENAI_BASE_URL=(\S+)", banner)[1], api_key="k"
                    ) as sdk:
                        create = sdk.chat.completions.with_raw_response.create
                        replies = [create(model="m", messages=[{"role": "user", "content": q}]) for q in questions]
                finally:
                    process.terminate()
        assert process.returncode == 0
        assert upstream.url in banner and str(tmp_path / "data") in banner and 'user "default"' in banner
        return [reply.headers["X-Memo-Cache"] for reply in replies]

    assert run("My cat is called Miso.") == ["miss"]
    assert run("My cat is called Miso.", "What is my cat called?") == ["hit", "miss"]
    assert "Miso" in upstream.last.prompt
    assert [request.target for request in upstream.requests] == ["/v1/chat/completions"] * 2
    assert not (tmp_path / "unpickled").exists()
    log = (tmp_path / "log").read_text().splitlines()
    imported = {line.rpartition("|")[2].strip() for line in log if line.startswith("import time:")}
    assert "gptcache" in imported and imported.isdisjoint({"litellm", "scipy", "torch", "huggingface_hub"})
    assert len([line for line in log if not line.startswith("import time:")]) == 2


def test_importing_turns_telemetry_off_and_leaves_logging_and_pip_alone():
    script = """
import logging, os, sys
seen = {}
class Watch:
    def find_spec(self, name, *_):
        seen[name] = os.environ.get("ORT_DISABLE_TELEMETRY")
sys.meta_path.insert(0, Watch())
import proxy.server, gptcache.utils
assert seen["onnxruntime"] == os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"
assert not logging.root.handlers
assert gptcache.utils.prompt_install.__module__ == "cache_policies.answers.gptcache_import"
gptcache.utils.import_cohere()
"""
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, cwd=ROOT)
    assert done.stderr.splitlines()[-1] == "ModuleNotFoundError: GPTCache needs the package cohere: install it first"


@pytest.mark.embedded
def test_what_stops_a_start_is_said_in_one_line(proxy, upstream, tmp_path, monkeypatch, capsys):
    def error(*flags):
        assert (
            main(["serve", "--upstream", upstream.url, "--port", "0", "--data-dir", str(tmp_path / "free"), *flags])
            == 1
        )
        (line,) = capsys.readouterr().err.splitlines()
        return line

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} on 127.0.0.1 is already in use" in error("--port", str(port))
    assert f"{proxy.data_dir} is in use by another memoproxy" in error("--data-dir", str(proxy.data_dir))
    assert "cannot use the data folder" in error("--data-dir", __file__)
    assert "upstream.base_url" in error("--upstream", "nowhere")
    monkeypatch.setenv("MEMOPROXY_EMBEDDER__MODEL", "./no-such-model")
    assert "embedder.model: cannot load './no-such-model': there is no such folder" in error()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_stopped_export_leaves_the_earlier_file_and_no_other(tmp_path, stop):
    (folder := tmp_path / "exports").mkdir()
    (folder / "all.jsonl").write_text("earlier")
    with socket.create_server(("127.0.0.1", 0)) as silent_proxy:
        silent_proxy.settimeout(60)
        flags = ["--url", f"http://127.0.0.1:{silent_proxy.getsockname()[1]}", "--data-dir", tmp_path / "data"]
        # A test run in the background inherits ignored signals, which the command would respect.
        script = f"import signal; signal.signal({stop.value}, signal.SIG_DFL); "
        script += "signal.signal(signal.SIGINT, signal.default_int_handler); import proxy.__main__"
        command = [sys.executable, "-c", script, "export", folder / "all.jsonl", *flags]
        with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE) as process, silent_proxy.accept()[0] as asked:
            asked.recv(1)
            assert len(list(folder.iterdir())) == 2
            process.send_signal(stop)
            assert (process.stderr.read(), process.wait()) == (b"", 128 + stop)
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"all.jsonl": "earlier"}


def test_the_demo_shows_each_thing_that_it_promises(embedder, capsys):
    assert main(["demo"]) == 0
    shown = capsys.readouterr().out
    assert "STAND-IN" in shown and 'I told you: "My cat is called Miso."' in shown
    for outcome in ("miss (not-found)", "hit (exact)", "semantic-hit", "miss (direction: ", "miss (memory-changed)"):
        assert outcome in shown


def test_the_demo_can_use_a_real_upstream(embedder, upstream, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    assert main(["demo", "--upstream", upstream.url, "--model", "big"]) == 0
    assert "STAND-IN" not in capsys.readouterr().out
    assert (upstream.last.body["model"], upstream.last.headers["authorization"]) == ("big", "Bearer real")
