"""These are the checks that `memoproxy doctor` runs. Each returns a finding, or raises to say that it failed."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from aiohttp import ClientTimeout

from proxy.backends import data_folder
from proxy.backends.embedders import load_embedder
from proxy.backends.milvus.server import reach
from proxy.backends.onnx.models import ONNX_FILES, SAFETENSORS
from proxy.backends.sql import backups, postgres
from proxy.backends.sql.schema import REVISION
from proxy.cli.connection import Connection
from proxy.cli.output import counted
from proxy.errors import RequestError, StartupError, one_line
from proxy.settings import OPENAI, Settings, plugins
from proxy.upstreams.base import Outbound
from proxy.upstreams.direct import DirectUpstream

MIN_FREE_BYTES, PROBE_SECONDS = 200 * 2**20, 10


class Finding(NamedTuple):
    """A finding is the outcome of one check, with advice if something is wrong."""

    verdict: Literal["ok", "warning", "failed"]
    detail: str
    advice: str = ""


def run_checks(
    load: Callable[[], Settings], key: str | None, headers: Mapping[str, str]
) -> Iterator[tuple[str, Finding]]:
    """Yield each check's name and finding. Loading the settings is the first check, and the others need it."""
    try:
        settings = load()
    except StartupError as error:
        yield "settings", Finding("failed", str(error), "Correct that; the other checks need the settings.")
        return
    checks: list[tuple[str, Callable[[Settings], Finding], str]] = [
        ("settings", _check_settings, "Correct the setting, or install its module."),
        (
            "model",
            _check_model,
            "Correct embedder.model; or delete its folder in embedder.cache_dir, and download it again.",
        ),
        ("folder", _check_folder, "Correct its permissions, or choose another with --data-dir."),
        (
            "database",
            _check_database,
            "Restore a backup with `memoproxy restore FILE --replace`, or use a newer memoproxy.",
        ),
        ("index", _check_index, "Stop the proxy and delete the folder milvus, which is then rebuilt."),
        ("proxy", _check_proxy, "See its log, and restart it."),
        (
            "upstream",
            lambda chosen: asyncio.run(_check_upstream(chosen, key, headers)),
            "Start it, or pass --upstream.",
        ),
    ]
    storage = settings.storage
    servers = {"database": storage.database_url, "index": storage.milvus_uri}
    for name, check, advice in checks:
        if name in ("folder", "proxy") and not storage.uses_folder:
            continue
        if servers.get(name):
            advice = "Check the server, and its address in the settings."
        try:
            yield name, check(settings)
        except (StartupError, RequestError, OSError) as error:
            yield name, Finding("failed", one_line(error), advice)


def _check_settings(settings: Settings) -> Finding:
    plugins.eviction_policy("cache.eviction", settings.cache.eviction)
    plugins.eviction_policy("memory.eviction", settings.memory.eviction)
    for name, method in (("evaluator", "evaluation"), ("pre_processor", "__call__"), ("post_processor", "__call__")):
        if reference := getattr(settings.cache, name):
            plugins.instance(f"cache.{name}", reference, method)
    return Finding("ok", "They are valid" + ", and shadow mode is on" * settings.server.shadow)


def _check_model(settings: Settings) -> Finding:
    name, cache_dir = settings.embedder.model, settings.embedder.cache_dir
    if any(deployment.model_name == name for deployment in settings.model_list):
        return Finding("ok", f"{name} is in model_list, and was not called")
    # Loading either of these would write to embedder.cache_dir.
    if (local := Path(name).expanduser()).is_dir():
        if any((local / weights).exists() for weights in (SAFETENSORS, *ONNX_FILES)):
            return Finding("ok", f"{name} has a model's weights")
        raise StartupError(f"{name} has neither {SAFETENSORS} nor model.onnx")
    is_hub_name = not (plugins.is_reference(name) or name.startswith((".", "/", "~")))
    if is_hub_name and not (cache_dir / name.replace("/", "--")).is_dir():
        return Finding("warning", f"{name} is not downloaded", "Run `memoproxy download`, or the first start will.")
    try:
        embedder = load_embedder(name, cache_dir, provider=settings.embedder.provider)
        return Finding("ok", f"{name} loads, and gives {len(embedder.embed('test'))} numbers")
    except Exception as error:
        raise StartupError(one_line(error)) from error


def _check_folder(settings: Settings) -> Finding:
    folder = settings.storage.data_dir
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise StartupError(f"{nearest} is not a folder that you can write to")
    if (free := shutil.disk_usage(nearest).free) < MIN_FREE_BYTES:
        return Finding("warning", f"The disk of {folder} has {free >> 20} MiB free", "Make room.")
    if nearest == folder and os.name == "posix" and folder.stat().st_mode & 0o077:
        return Finding("warning", f"Other users can open {folder}", f"Run `chmod 700 {folder}`.")
    return Finding(
        "ok", f"{folder} {'is writable' if nearest == folder else 'can be made'}, with {free >> 20:,} MiB free"
    )


def _check_database(settings: Settings) -> Finding:
    file = settings.storage.data_dir / data_folder.DATABASE
    if shared := settings.storage.database_url:
        found = postgres.examine(shared.get_secret_value())
    else:
        found = backups.examine(file) if file.exists() and file.stat().st_size else None
    if not found:
        return Finding("ok", "There is none yet, and the first start makes it")
    detail = f"It is sound, with {counted(found.memories, 'memory')} and {counted(found.entries, 'cache entry')}"
    if found.revision != REVISION:
        tool = "pg_dump" if shared else "memoproxy backup"
        return Finding("warning", f"{detail}, in an older format", f"Run `{tool}`: the next start upgrades it.")
    return Finding("ok", detail)


def _check_index(settings: Settings) -> Finding:
    if uri := settings.storage.milvus_uri:
        reach(uri.get_secret_value())
        return Finding("ok", "Milvus answers")
    if not (folder := settings.storage.data_dir / data_folder.MILVUS).exists():
        return Finding("ok", "A start builds the vector index from the database")
    if not (folder.is_dir() and os.access(folder, os.R_OK | os.W_OK | os.X_OK)):
        raise StartupError(f"{folder} is not a folder that you can write to")
    return Finding("ok", "The vector index is there, and a start checks it against the database")


def _check_proxy(settings: Settings) -> Finding:
    if not (address := data_folder.served_at(settings.storage.data_dir)):
        return Finding("ok", "None is running on this folder")
    proxy = Connection(address, None, timeout=ClientTimeout(total=PROBE_SECONDS))
    proxy.call("GET", "/readyz", "when asked whether it is ready")
    return Finding("ok", f"It is running at {address}")


async def _check_upstream(settings: Settings, key: str | None, headers: Mapping[str, str]) -> Finding:
    if settings.model_list and settings.upstream.base_url == OPENAI and not settings.upstream.api_key:
        return Finding("ok", f"model_list has {counted(len(settings.model_list), 'model')}; none was called")
    upstream, url = DirectUpstream(settings, "1.1 memoproxy-doctor"), settings.upstream.base_url
    key = key.strip() if key and key.strip().isprintable() and upstream.endpoint.wants_client_key else None
    probe = Outbound("GET", "/models", {**({"authorization": f"Bearer {key}"} if key else {}), **headers}, None)
    try:
        async with asyncio.timeout(PROBE_SECONDS), upstream.send(probe) as reply:
            status = reply.status
    except TimeoutError as error:
        raise StartupError(f"{url} did not answer within {PROBE_SECONDS} s") from error
    finally:
        await upstream.close()
    if status == 401 and settings.upstream.api_key:
        return Finding("failed", f"{url} refuses upstream.api_key", "Set one that it accepts.")
    if status == 401 and not upstream.endpoint.wants_client_key:
        return Finding("failed", f"{url} wants a key, and with auth.keys it gets no client's", "Set upstream.api_key.")
    if status == 401 and (key or headers):
        return Finding("failed", f"{url} refuses the key", "Check --key or OPENAI_API_KEY, and any --header.")
    if status == 401:
        return Finding("warning", f"{url} answers, and wants a key", "Give --key or OPENAI_API_KEY to try one.")
    if status >= 500:
        return Finding("failed", f"{url} answers GET /models with {status}", "See its log, or try again later.")
    if status >= 300:
        return Finding("warning", f"{url} answers GET /models with {status}", "Does upstream.base_url lack its /v1?")
    return Finding("ok", f"{url} answers")
