"""`memoproxy tune` makes a LoRA adapter from a user's memory or from dialogues, or checks one that it made."""

from pathlib import Path
from typing import Any

import click

from proxy.cli import options
from proxy.cli.base import Command

COUNT = click.IntRange(1, 1_000)


@click.command("tune", cls=Command)
@click.option("--model", type=options.non_empty, metavar="NAME", help="A chat model's hub name, or its folder.")
@click.option("--user", type=options.non_empty, metavar="NAME", help="Learn this user's notes. On /me/v1: default.")
@click.option("--dialogues", type=options.PATH, metavar="FILE", help="Learn the answers in this chat JSON Lines file.")
@click.option("--output", type=options.PATH, metavar="DIR", help="The folder for the adapter.")
@click.option("--overwrite", is_flag=True, help="Replace a finished adapter, or a checkpoint of other data or options.")
@click.option("--dry-run", is_flag=True, help="Print the examples as JSON Lines, and train nothing.")
@click.option("--check", type=options.PATH, metavar="DIR", help="Say which of an adapter's memories no longer hold.")
@click.option("--epochs", type=COUNT, default=5, metavar="N", help="Passes over the notes or dialogues (5).")
@click.option("--rank", type=COUNT, default=16, metavar="N", help="The adapter's rank (16).")
@click.option(
    "--learning-rate",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.001,
    metavar="RATE",
    help="The highest learning rate (0.001).",
)
@click.option("--batch-size", type=COUNT, default=8, metavar="N", help="Examples in each step (8).")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, metavar="N", help="The seed of all chance (0).")
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(0),
    default=30,
    metavar="SECONDS",
    help="The most work that a crash can lose (30).",
)
@options.encoding
@options.client(allow_empty=False)
@options.as_json
def command(check: Path | None, dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Make a LoRA adapter from a user's memory or from dialogues.

    Give --model and --output, with --user, --dialogues or both. If a run is interrupted, the same command resumes it.
    Training needs the extra tune; --check and --dry-run do not.
    """
    if check:
        if dry_run or any(flags[name] for name in ("model", "user", "dialogues", "output", "overwrite")):
            raise click.UsageError("--check takes only the adapter's folder, and the options that reach the proxy.")

        from proxy.cli.commands.tune.checking import check_adapter

        return check_adapter(check, flags, as_json)
    if not (flags["user"] or flags["dialogues"]):
        raise click.UsageError("Give --user, --dialogues or --check. The user of /me/v1 is called default.")
    if not (dry_run or (flags["model"] and flags["output"])):
        raise click.UsageError("Give --model and --output, or --dry-run.")

    from proxy.cli.commands.tune.running import print_examples, tune

    if dry_run:
        print_examples(flags)
    else:
        tune(flags, as_json)
    return 0
