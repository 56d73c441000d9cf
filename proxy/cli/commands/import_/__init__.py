"""`memoproxy import` merges an archive, or another program's export, into the memory."""

from pathlib import Path
from typing import Any

import click

from proxy.cli import options
from proxy.cli.base import Command


@click.command("import", cls=Command)
@click.argument("file", type=options.PATH)
@options.owner("Whose memory it joins (whoever the file names).", "A space that it joins instead.")
@options.encoding
@options.client(allow_empty=False)
@options.as_json
def command(file: Path, encoding: str | None, as_json: bool, **flags: Any) -> None:
    """Merge an archive, or another program's export.

    FILE may come from ChatGPT, Claude, Mem0 or OpenMemory, and may be a zip or the folder that it was unpacked into.
    Its format is recognised from its content.
    """
    from proxy.cli.commands.import_.reading import import_file

    import_file(file, encoding, options.owner_of(flags), options.client_target(flags), as_json)
