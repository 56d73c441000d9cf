"""The `memoproxy` command. Each subcommand imports what it needs, so that `--help` and errors are quick."""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from proxy.errors import StartupError


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("memoproxy").setLevel(logging.INFO)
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
    serve.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    serve.add_argument("--host", help="the address to listen on (127.0.0.1)")
    serve.add_argument("--port", type=int, help="the port to listen on (6366)")
    serve.add_argument("--data-dir", metavar="DIR", help="where the cache and the memory are kept")
    serve.add_argument("--upstream", metavar="URL", help="a base URL that ends in /v1 (OpenAI's)")
    serve.set_defaults(run=_serve)

    demo = commands.add_parser("demo", help="show the cache and the memory at work; needs no key")
    demo.add_argument("--upstream", metavar="URL", help="use a real LLM, with OPENAI_API_KEY if that is set")
    demo.add_argument("--model", metavar="NAME", help="the model to ask for at --upstream")
    demo.set_defaults(run=_demo)

    download = commands.add_parser("download", help="fetch the embedder now, so that `serve` needs no network")
    download.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    download.set_defaults(run=_download)
    return parser


def _serve(options: argparse.Namespace) -> None:
    from proxy.config import load_settings

    flags = {
        "server.host": options.host,
        "server.port": options.port,
        "storage.data_dir": options.data_dir,
        "upstream.base_url": options.upstream,
    }
    settings = load_settings(options.config, flags)

    from proxy.server import serve

    serve(settings)


def _demo(options: argparse.Namespace) -> int:
    if options.upstream and not options.model:
        raise StartupError("--upstream needs --model")

    from proxy.demo import demo

    return demo(options.upstream, options.model)


def _download(options: argparse.Namespace) -> None:
    from proxy.backends.embedders import load_embedder
    from proxy.config import load_settings

    chosen = load_settings(options.config, {}).embedder
    load_embedder(chosen.model, chosen.cache_dir)
    print(f"{chosen.model} is ready in {chosen.cache_dir}")
