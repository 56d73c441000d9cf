"""`memoproxy simulate` shows each eviction policy's hit ratio on a trace, beside the best possible."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

import click

from proxy.cli import options
from proxy.cli.base import Command
from proxy.cli.output import print_json, replacing
from proxy.errors import StartupError, missing_extra, one_line


@click.command("simulate", cls=Command)
@click.option(
    "--trace", "file", type=options.PATH, required=True, metavar="FILE", help="One key a line, plain or gzipped."
)
@click.option("--capacity", type=int, required=True, metavar="N", help="How many keys fit.")
@click.option(
    "--policy", "own_policies", multiple=True, metavar="MODULE:ATTRIBUTE", help="Compare your own policy too."
)
@click.option("--plot", type=options.PATH, metavar="FILE", help="Draw the hit ratios over time (needs matplotlib).")
@options.encoding
@options.as_json
def command(
    file: Path, capacity: int, own_policies: tuple[str, ...], plot: Path | None, encoding: str | None, as_json: bool
) -> None:
    """Compare the eviction policies on a trace of keys."""
    from tqdm import tqdm

    from cache_policies.eviction import POLICIES
    from cache_policies.eviction.simulation import optimum, replay
    from proxy.cli.tables import read_text
    from proxy.settings import plugins

    if capacity < 1:
        raise StartupError("--capacity should be at least 1")
    if plot and not find_spec("matplotlib"):
        raise StartupError(missing_extra("--plot", "plot"))
    trace = [key for line in read_text(file, encoding).splitlines() if (key := line.strip())]
    if not trace:
        raise StartupError(f"{file} has no keys")
    policies = {name: plugins.eviction_policy("--policy", name) for name in (*POLICIES, *own_policies)}
    runs = {name: replay(trace, policy(capacity), capacity) for name, policy in policies.items()}
    runs["optimal"] = optimum(trace, capacity)
    hits = {name: list(run) for name, run in tqdm(runs.items(), unit="policy", disable=None, leave=False)}
    ratios = {name: sum(outcomes) / len(trace) for name, outcomes in hits.items()}
    if as_json:
        print_json({name: round(ratio, 6) for name, ratio in ratios.items()})
    else:
        width = max(map(len, ratios))
        print(f"{len(trace):,} accesses to {len(set(trace)):,} keys, with room for {capacity:,}.\n")
        print(f"{'policy':<{width}}  hit ratio  against lru")
        for name, ratio in sorted(ratios.items(), key=lambda item: -item[1]):
            print(f"{name:<{width}}  {ratio:>9.1%}  {100 * (ratio - ratios['lru']):>+11.1f}")
    if plot:
        _draw(hits, f"{file.name}, capacity {capacity:,}", plot)


def _draw(hits: Mapping[str, Sequence[bool]], title: str, file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, outcomes in hits.items():
        points = list(enumerate(accumulate(map(int, outcomes)), 1))[:: -max(len(outcomes) // 500, 1)]
        style = "--" if name == "optimal" else "-"
        axes.plot([at for at, _ in points], [total / at for at, total in points], style, label=name)
    axes.set(xlabel="accesses", ylabel="hit ratio so far")
    axes.set_title(title, parse_math=False)
    axes.legend()
    try:
        with replacing(file if file.suffix else file.with_suffix(".png"), mode=0o666) as written:
            figure.savefig(written, format=file.suffix[1:] or "png")
    except ValueError as error:
        raise StartupError(f"cannot write {file}: {one_line(error)}") from error
