"""This module imports a file. Another program's is turned into an archive, which the proxy checks and merges."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tqdm import tqdm

from proxy.archive import records
from proxy.archive.records import OwnerRecord, Record
from proxy.cli.commands.import_.unpacking import texts
from proxy.cli.connection import Refused, Target, connect
from proxy.cli.formats import chatgpt, claude, mem0, openmemory
from proxy.cli.output import counted, print_json
from proxy.errors import StartupError, one_line
from proxy.protocols.base import Json

FORMATS = "a memoproxy archive, or an export of ChatGPT, Claude, Mem0 or OpenMemory"
NOTES = {
    "known": ("memory", "here already"),
    "deleted": ("memory", "left out, having been deleted here"),
    "evicted": ("memory", "evicted, to keep within memory.max_memories"),
    "entries_left_out": ("cache entry", "left out: expired, outdated, or of another data folder, tenant or user name"),
    "tombstones_left_out": ("tombstone", "left out, so deleted words that a client sends again can be learned again"),
}
# These are counted by the command while it reads another program's file, and those above by the proxy.
FILE_NOTES = {
    "do_not_remember": ("conversation", "left out, being marked in ChatGPT as not to be remembered"),
    "empty": ("conversation", "left out, having no text"),
    "other_branches": ("message", "left out, having been replaced in Claude by an edit or a retry"),
    "attachments": ("attachment", "left out, since a file or a pasted text is not the user's own words"),
    "outdated_summary": ("note", "left out, being in the summary that Claude's memory files have replaced"),
    "without_project": ("note", "left out, being about a Claude project that is not among the files"),
    "accounts": ("account", "of a team in Claude, each imported as the user whose name is its uuid"),
    "deleted_in_openmemory": ("memory", "left out, having been deleted in OpenMemory"),
    "inactive": ("memory", "left out, being paused or archived in OpenMemory"),
    "access_rules": ("access rule", "of OpenMemory left out, so all of the user's apps can recall the memories here"),
    "expired": ("memory", "left out, having expired in Mem0"),
    "expiring": ("memory", "due to expire in Mem0, which will not expire here"),
    "without_user": ("memory", "with no user, put in the space AGENT_ID, run:RUN_ID or app:APP_ID"),
    "without_metadata": ("memory", "whose metadata is too large or is no object, imported without it"),
}

_HEADER = re.compile(r'\s*\{[^\n\r{]*"type"\s*:\s*"memoproxy"')
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json$")
_SPACE = re.compile(r"\s*")


def import_file(file: Path, encoding: str | None, owner: Mapping[str, str], target: Target, as_json: bool) -> None:
    """Send a file to the proxy as an archive, and print what was added and what was left out."""
    counts = Counter[str]()
    archive, replies, last = _as_archive(file, encoding, counts), bytearray(), Json()
    if counts["needs_owner"] and not owner:
        advice = "name them with --user, or import the zip that OpenMemory exports"
        raise StartupError(f"{file} does not say whose memories it holds; {advice}")
    with connect(target, may_create=True) as proxy, tqdm(unit="item", disable=None, leave=False) as progress:

        def receive(chunk: bytes, _: int | None) -> None:
            *lines, replies[:] = (replies + chunk).split(b"\n")
            for line in lines:
                last.update(json.loads(line))
                progress.total = last["total"]
                progress.update(last["done"] - progress.n)

        try:
            proxy.stream("PATCH", "/api/archive", f"while importing {file}", owner, archive, receive)
        except Refused as error:
            if error.status != 400:
                raise
            cause = re.sub("^space:", "--space", re.sub("^user_id:", "--user", error.cause))
            raise StartupError(f"{file}, {cause}; nothing was changed") from error
    if not last.pop("finished", False):
        raise StartupError(f"the proxy broke off, while importing {file}; run the command again")
    if owner:
        del counts["without_user"]
    last |= {name: counts[name] for name in FILE_NOTES} | {"partial": bool(counts["partial"])}
    if last["partial"]:
        print(f"{file} is only a part of a listing; fetch and import its other pages too", file=sys.stderr)
    if as_json:
        print_json({name: count for name, count in last.items() if name not in ("done", "total")})
        return
    entries = f" and {counted(last['entries'], 'cache entry')}" if last["entries"] else ""
    print(f"Imported {counted(last['added'], 'memory')}{entries}, for {counted(last['owners'], 'owner')}.")
    for note in _notes(last):
        print(f"  {note}")
    if target.is_anonymous:
        print("Only clients that send no key can recall them. To import for a key, set OPENAI_API_KEY.")


def _notes(counts: Mapping[str, int]) -> list[str]:
    notes = (NOTES | FILE_NOTES).items()
    return [f"{counted(counts[name], noun)} {note}" for name, (noun, note) in notes if counts[name]]


def _as_archive(file: Path, encoding: str | None, counts: Counter[str]) -> bytes:
    """Recognise a file's format, and return it as an archive. What the command should report goes into `counts`."""
    found: list[Record] = []
    from_claude, is_chatgpt = claude.Export(counts), False
    for name, text in texts(file, encoding):
        if _HEADER.match(text):
            return re.sub("\r\n?", "\n", text).encode()
        pages = [page for value in _values(name, text) for page in _pages(value)]
        items = [item for page in pages for item in page["results"]]
        fields = {field for item in items if isinstance(item, dict) for field in item}
        if "mapping" in fields:
            is_chatgpt = True
            found += [OwnerRecord(kind="user"), *chatgpt.read(name, items, counts)]
        elif {"type", "usage"} <= fields:
            raise StartupError(f"{name}: an archive starts with its header, and has one record on each line (jq -c)")
        elif "memory" in fields:
            found += mem0.read(name, items, datetime.now(UTC).date(), counts)
            counts["partial"] += mem0.lacks_pages(pages)
        elif {"content", "state"} <= fields or any("export_meta" in page for page in pages):
            found += openmemory.read(name, pages, counts)
            counts["partial"] += openmemory.lacks_pages(pages)
        elif "data_files" in fields:
            advice = "download the zips that it lists into one folder, and import that"
            raise StartupError(f"{name} is only the manifest of Claude's export; {advice}")
        elif is_chatgpt and not _CONVERSATIONS.search(name):
            # ChatGPT's other files are not read, even if one is named like Claude's.
            continue
        elif items and not from_claude.add(name, items, fields):
            raise StartupError(f"{name} is not {FORMATS}")
    found += from_claude.records(str(file))
    if not any(isinstance(record, records.ConversationRecord) and record.messages for record in found):
        raise StartupError("; ".join([f"{file} has nothing to import", *_notes(counts)]))
    return b"".join(records.write(found))


def _values(name: str, text: str) -> Iterator[Any]:
    """Yield each JSON value in a text. JSON Lines, and the pages of a listing, have several in a row."""
    decoder, at = json.JSONDecoder(), 0
    try:
        while (at := next(_SPACE.finditer(text, at)).end()) < len(text):
            value, at = decoder.raw_decode(text, at)
            yield value
    except json.JSONDecodeError as error:
        hint = "; write it with json.dump, not print" if text[error.pos : error.pos + 1] == "'" else ""
        place = f"line {error.lineno}, column {error.colno}"
        raise StartupError(f"{name}, {place}: it is not JSON ({error.msg}){hint}") from error
    except (RecursionError, ValueError) as error:
        raise StartupError(f"{name} is not JSON that can be read: {one_line(error)}") from error


def _pages(value: Any) -> list[Json]:
    """Return a JSON value as pages of a listing, each with its items under `results`."""
    match value:
        case {"results": list()}:
            return [value]
        case {"results": {"results": list(items)}} | {"memories": list(items)} | {"items": list(items)}:
            return [value | {"results": items}]
        case [{"results": _} | {"items": _} | {"export_meta": _}, *_]:
            return [page for item in value for page in _pages(item)]
    return [{"results": value if isinstance(value, list) else [value]}]
