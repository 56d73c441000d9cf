"""The `memoproxy` command. Each subcommand imports what it needs, so that `--help` and errors are quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from proxy.commands.parsers import loading, managing, measuring, moving, serving
from proxy.errors import StartupError
from proxy.observing import logs


def main(arguments: Sequence[str] | None = None) -> int:
    # Read when NumPy is first imported. Its threads would spin after each small product, on a core that is needed.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    options = _parser().parse_args(arguments)
    logs.configure("text", "info")
    try:
        return int(options.run(options) or 0)
    except StartupError as error:
        from proxy.commands.output import printable

        print(f"memoproxy: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Its reader, such as `head`, has had enough. Or Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="memoproxy", description="An OpenAI-compatible proxy with a semantic cache and a graph memory."
    )
    parser.add_argument("--version", action="version", version=f"memoproxy {version('memoproxy')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (serving, managing, loading, moving, measuring):
        group.declare(commands)
    return parser
