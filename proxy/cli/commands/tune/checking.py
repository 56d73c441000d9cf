"""This module compares an adapter's manifest with the user's memory as it is now."""

from pathlib import Path

from proxy.cli import options
from proxy.cli.commands.tune.fetching import fetch_memory
from proxy.cli.output import counted, print_json, print_table
from proxy.tuning.folder import AdapterFolder
from proxy.tuning.manifest import stale
from proxy.tuning.notes import UserMemory


def check_adapter(folder: Path, flags: options.Flags, as_json: bool) -> int:
    """Print the memories that went in and no longer hold. The exit code is 1 if there are any."""
    manifest = AdapterFolder(folder).manifest()
    now = fetch_memory(options.client_target(flags), manifest.user) if manifest.user else UserMemory("", [])
    fates, total = stale(manifest.memories, now), len(manifest.memories)
    newer = len({note.id for note in now.notes()} - {entry.id for entry in manifest.memories})
    if as_json:
        listed = [{"id": memory_id, "status": fate} for memory_id, fate in fates.items()]
        print_json({"user": manifest.user, "memories": total, "stale": listed, "newer": newer})
    elif not manifest.user:
        print("The adapter was made from dialogues alone, so it has no memories to check.")
    elif fates:
        print_table(("id", "status"), fates.items())
        print(f"\nOut of date: {len(fates)} of {counted(total, 'memory')}. Weights cannot forget, so tune again.")
        if not now.memories:
            print("The user has no memories at all. If you did not delete them, check --key, --tenant and --url.")
    else:
        print(f"Nothing that went in has been deleted or changed ({counted(total, 'memory')}).")
        if newer:
            print(f"The adapter lacks {counted(newer, 'newer note')}.")
    return 1 if fates else 0
