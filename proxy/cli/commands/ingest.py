"""`memoproxy ingest` loads files into a user's memory or a space. Each file replaces what it held before."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from proxy.cli import options
from proxy.cli.base import Command
from proxy.cli.output import counted
from proxy.errors import StartupError

if TYPE_CHECKING:
    from proxy.cli.connection import Connection
    from proxy.protocols.base import Json

BATCH_DOCUMENTS, BATCH_CHARACTERS = 200, 100_000


@click.command("ingest", cls=Command)
@click.argument("paths", type=options.PATH, nargs=-1, required=True, metavar="PATH...")
@options.owner(
    "Whose memory they join (the user default).",
    "A space that they join instead, for several users to read.",
    allow_empty=True,
)
@options.encoding
@options.client()
def command(paths: tuple[Path, ...], user: str | None, space: str | None, encoding: str | None, **flags: Any) -> int:
    """Load documents into the memory.

    Each PATH is a PDF, Word, HTML, Markdown, text or JSON Lines file, or a folder of them. The first three need the
    extra `documents`. The exit code is 1 if any file, page or line is skipped.
    """
    from tqdm import tqdm

    from proxy.cli.connection import connect
    from proxy.cli.files import FORMATS, Files

    target, owner = options.client_target(flags), {"user_id": user, "space": space}
    files, read, stored = Files(paths, encoding), 0, 0
    if not files.sizes:
        raise StartupError(f"found no file to ingest; it reads {', '.join(FORMATS)}")
    progress = tqdm(total=sum(files.sizes.values()), unit="B", unit_scale=True, disable=None)
    with progress, connect(target, may_create=True) as proxy:
        for file, size in files.sizes.items():
            end = progress.n + size
            if (documents := files.documents(file)) is not None:
                for count in _send(proxy, owner, file, documents):
                    progress.update(size * count // max(len(documents), 1))
                    stored += count
                read += 1
            progress.update(end - progress.n)
    others = f"; passed over {files.passed_over} of other formats" if files.passed_over else ""
    print(f"Ingested {counted(stored, 'document')} from {counted(read, 'file')}{others}; skipped {files.skipped}.")
    if target.is_anonymous:
        print("Only clients that send no key can recall them. To ingest for a key, set OPENAI_API_KEY.")
    return 1 if files.skipped else 0


def _send(proxy: Connection, owner: Json, file: Path, documents: list[Json]) -> Iterator[int]:
    """Send a file's documents in batches, and yield how many each batch stored.

    Only the last batch removes what the file held before, so an interrupted run loses nothing.
    """
    source = os.fsencode(file.resolve()).decode(errors="backslashreplace")
    batches, kept = _batches(documents), list[str]()
    for batch in batches:
        body = owner | {"documents": batch, "source": source, "keep": kept if batch is batches[-1] else "all"}
        ids = [result["id"] for result in proxy.fetch_results("/api/documents", body, f"at {file}") if result["id"]]
        kept += ids
        yield len(ids)


def _batches(documents: list[Json]) -> list[list[Json]]:
    """Split documents into batches. There is at least one, so that the proxy learns when a file has become empty."""
    batches: list[list[Json]] = [[]]
    size = 0
    for document in documents:
        if len(batches[-1]) == BATCH_DOCUMENTS or size >= BATCH_CHARACTERS:
            batches.append([])
            size = 0
        batches[-1].append(document)
        size += len(document.get("text", ""))
    return batches
