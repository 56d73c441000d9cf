"""The `memoproxy` command. Each subcommand imports what it needs, so that `--help` and errors are quick."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proxy.errors import StartupError
from proxy.observing import logs

if TYPE_CHECKING:
    from proxy.settings import Settings


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    logs.configure("text", "info")
    try:
        return int(options.run(options) or 0)
    except StartupError as error:
        print(f"memoproxy: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="memoproxy", description="An OpenAI-compatible proxy with a semantic cache and a graph memory."
    )
    parser.add_argument("--version", action="version", version=f"memoproxy {version('memoproxy')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = commands.add_parser("serve", help="run the proxy")
    serve.add_argument("--host", help="the address to listen on (127.0.0.1)")
    serve.add_argument("--port", type=int, help="the port to listen on (6366)")
    serve.add_argument("--data-dir", metavar="DIR", help="where the cache and the memory are kept")
    serve.add_argument("--upstream", metavar="URL", help="a base URL that ends in /v1 (OpenAI's)")
    serve.add_argument("--shadow", action="store_true", default=None, help="change nothing, and report what would")
    serve.set_defaults(run=_serve)

    demo = commands.add_parser("demo", help="show the cache and the memory at work; needs no key")
    demo.add_argument("--upstream", metavar="URL", help="use a real LLM, with OPENAI_API_KEY if that is set")
    demo.add_argument("--model", metavar="NAME", help="the model to ask for at --upstream")
    demo.set_defaults(run=_demo)

    warm = commands.add_parser("warm", help="preload questions and answers for all of a key's users")
    warm.add_argument("file", type=Path, metavar="FILE", help="CSV or JSON Lines, with question and answer")
    warm.add_argument("--model", metavar="NAME", help="the model that your app asks for")
    warm.add_argument("--system", metavar="TEXT", help="your app's system prompt, if it sends one")
    warm.add_argument("--request", type=_json_object, default={}, metavar="JSON", help="its other fields, if any")
    warm.add_argument("--namespace", help="its cache namespace, if any")
    warm.add_argument("--ttl", type=float, metavar="SECONDS", help="the entries' lifetime (cache.ttl)")
    warm.set_defaults(run=_warm)

    ingest = commands.add_parser("ingest", help="load text, Markdown and JSON Lines files into the memory")
    ingest.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="a file, or a folder of them")
    owner = ingest.add_mutually_exclusive_group()
    owner.add_argument("--user", metavar="NAME", help="whose memory they join (memory.default_user)")
    owner.add_argument("--space", metavar="NAME", help="a space that they join instead, for several users to read")
    ingest.set_defaults(run=_ingest)

    graph = commands.add_parser("graph", help="look at the memory's graphs").add_subparsers(
        required=True, metavar="COMMAND"
    )
    health = graph.add_parser("stats", help="structural, temporal and semantic health")
    owner = health.add_mutually_exclusive_group()
    owner.add_argument("--user", metavar="NAME", help="one user's, in place of all that the key has")
    owner.add_argument("--space", metavar="NAME", help="one space's")
    health.set_defaults(run=_graph_stats)

    calibrate = commands.add_parser("calibrate", help="measure hits and false hits on your own pairs of questions")
    calibrate.add_argument("file", type=Path, metavar="FILE", help="CSV or JSON Lines, with a, b and same")
    calibrate.set_defaults(run=_calibrate)

    simulate = commands.add_parser("simulate", help="compare the eviction policies on a trace of keys")
    simulate.add_argument("--trace", type=Path, required=True, metavar="FILE", help="one key a line, plain or gzip")
    simulate.add_argument("--capacity", type=int, required=True, metavar="N", help="how many keys fit")
    simulate.add_argument("--policy", action="append", default=[], metavar="MODULE:ATTRIBUTE", help="your own, too")
    simulate.add_argument("--plot", type=Path, metavar="FILE", help="draw the hit ratios over time (needs matplotlib)")
    simulate.set_defaults(run=_simulate)

    download = commands.add_parser("download", help="fetch the embedder now, so that `serve` needs no network")
    download.set_defaults(run=_download)

    for command in (warm, ingest, health):
        command.add_argument("--key", default=os.environ.get("OPENAI_API_KEY"), help="your app's key (OPENAI_API_KEY)")
        command.add_argument(
            "--url", help="a running proxy (the one on the data folder; or one is started for the purpose)"
        )
        command.add_argument("--data-dir", metavar="DIR", help="as for serve")
        command.add_argument("--upstream", metavar="URL", help="as for serve")
    for command in (serve, warm, ingest, health, calibrate, download):
        command.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    for command in (health, calibrate, simulate):
        command.add_argument("--json", action="store_true", help="print JSON in place of a table")
    return parser


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError('should be a JSON object, such as {"temperature": 0}')


def _settings(options: argparse.Namespace) -> "Settings":
    from proxy.config import load_settings

    flags = {
        "server.host": "host",
        "server.port": "port",
        "server.shadow": "shadow",
        "storage.data_dir": "data_dir",
        "upstream.base_url": "upstream",
    }
    return load_settings(options.config, {key: getattr(options, flag, None) for key, flag in flags.items()})


def _serve(options: argparse.Namespace) -> None:
    settings = _settings(options)
    logs.configure(settings.observability.log_format, settings.observability.log_level)

    from proxy.server import serve

    serve(settings)


def _demo(options: argparse.Namespace) -> int:
    if options.upstream and not options.model:
        raise StartupError("--upstream needs --model")

    from proxy.commands.demo import demo

    return demo(options.upstream, options.model)


def _warm(options: argparse.Namespace) -> int:
    request = options.request | ({"model": options.model} if options.model else {})
    if "model" not in request:
        raise StartupError("warm needs --model: an entry answers for the one model that your app asks for")
    if options.system:
        request["messages"] = [{"role": "system", "content": options.system}, *request.get("messages", [])]
    request["cache"] = {"namespace": options.namespace, "ttl": options.ttl}

    from proxy.commands.warm import warm

    return warm(options.file, request, options.key, options.url, _settings(options))


def _ingest(options: argparse.Namespace) -> int:
    from proxy.commands.ingest import ingest

    owner = {"user_id": options.user, "space": options.space}
    return ingest(options.paths, owner, options.key, options.url, _settings(options))


def _graph_stats(options: argparse.Namespace) -> None:
    from proxy.commands.graph import stats

    stats({"user_id": options.user, "space": options.space}, options.key, options.url, _settings(options), options.json)


def _calibrate(options: argparse.Namespace) -> None:
    from proxy.commands.calibrate import calibrate

    calibrate(options.file, _settings(options), options.json)


def _simulate(options: argparse.Namespace) -> None:
    from proxy.commands.simulate import simulate

    simulate(options.trace, options.capacity, options.policy, options.json, options.plot)


def _download(options: argparse.Namespace) -> None:
    from proxy.backends.embedders import load_embedder

    chosen = _settings(options).embedder
    load_embedder(chosen.model, chosen.cache_dir)
    print(f"{chosen.model} is ready in {chosen.cache_dir}")
