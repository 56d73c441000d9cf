"""Each module here is one command: its options and its code.

To add a command, write a module that defines `command` with `@click.command("name", cls=Command)`, and add the module
to `COMMANDS`. The function's docstring is its help, and it returns the exit code, or `None` for 0.

All of these modules are imported for every command, for `--help` and for each press of Tab. So a command imports slow
modules inside its function. A command with much such code is a package, which keeps that code in a second module.
"""

from importlib import import_module

import click

from proxy.cli.base import Group

# `--help` lists them in this order.
COMMANDS = (
    "serve",
    "demo",
    "download",
    "stats",
    "memory",
    "cache",
    "tenants",
    "dashboard",
    "doctor",
    "warm",
    "ingest",
    "export",
    "import_",
    "backup",
    "restore",
    "migrate",
    "rotate",
    "graph",
    "calibrate",
    "classifiers",
    "simulate",
    "tune",
)


@click.group(
    cls=Group,
    commands=[import_module(f"{__name__}.{module}").command for module in COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="memoproxy", message="memoproxy %(version)s")
def memoproxy() -> None:
    """An OpenAI-compatible proxy with a semantic cache and a graph memory."""
