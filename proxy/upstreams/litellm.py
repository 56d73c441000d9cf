"""The models in `model_list`, through LiteLLM's Router, given the look of an OpenAI-compatible server."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from typing import Any

from proxy.errors import RequestError, StartupError, one_line
from proxy.protocols import sse
from proxy.protocols.base import Json, dumps, loads
from proxy.protocols.chat_stream import LAST_FRAME
from proxy.settings import Settings
from proxy.upstreams.base import Headers, Outbound, Reply

log = logging.getLogger("memoproxy")

# LiteLLM takes payload and control in one bag: `api_base` would be sent our key, `mock_response` be cached.
ALLOWED = frozenset(
    """audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens
    messages modalities model n parallel_tool_calls prediction presence_penalty prompt_cache_key
    prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier stop store stream
    stream_options temperature thinking tool_choice tools top_k top_logprobs top_p user verbosity
    web_search_options""".split()  # noqa: SIM905
)
ENVIRONMENT = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
}
RELAYED = ("retry-after", "x-ratelimit-", "x-request-id", "x-should-retry")
# Providers' own names for an answer that ended well. LiteLLM also says "stop" for names it does not know.
GOOD_ENDINGS = ("stop", "end_turn", "stop_sequence", "complete", "eos", "eos_token", "finish_reason_stop")


class LiteLlmUpstream:
    def __init__(self, settings: Settings) -> None:
        self._deployments = [each.model_dump() for each in settings.model_list]
        # The client's SDK retries already.
        defaults = {"num_retries": 0, "timeout": settings.upstream.timeout}
        options = _resolved(defaults | settings.router_settings | {"model_list": self._deployments})
        self._aliases = options.get("model_group_alias") or {}
        # The import takes seconds, which the other routes need not wait for.
        with_one_thread = ThreadPoolExecutor(1, "litellm")
        self._router = with_one_thread.submit(_make_router, options)
        with_one_thread.shutdown(wait=False)

    def serves(self, model: str) -> bool:
        return model in self._aliases or bool(self._named(model))

    def identity(self, model: str) -> object:
        named = [each["litellm_params"] for each in self._named(model)]
        return [
            self._aliases.get(model),
            *({k: v for k, v in each.items() if k != "api_key"} for each in named),
        ]

    @asynccontextmanager
    async def send(self, request: Outbound) -> AsyncIterator[Reply]:
        assert isinstance(request.body, bytes)
        arguments = {name: value for name, value in loads(request.body).items() if name in ALLOWED}
        router = await asyncio.shield(asyncio.wrap_future(self._router))
        try:
            response = await router.acompletion(**arguments)
        except Exception as error:
            headers = getattr(error, "litellm_response_headers", None) or getattr(error, "headers", None)
            yield Reply(_status(error), _headers("application/json", headers), _once(dumps(_error(error))))
            return
        headers = response._hidden_params.get("additional_headers")
        if not arguments.get("stream"):
            yield Reply(200, _headers("application/json", headers), _once(dumps(_plain(response))))
            return
        try:
            yield Reply(200, _headers("text/event-stream", headers), _events(response))
        finally:
            await response.aclose()

    def embed(self, model: str, text: str) -> list[float]:
        """Blocks."""
        vector: list[float] = (
            self._router.result().embedding(model=model, input=[text], timeout=30).data[0]["embedding"]
        )
        return vector

    def _named(self, model: str) -> list[Json]:
        return [each for each in self._deployments if fnmatchcase(model, each["model_name"].replace("[", "[[]"))]


def _make_router(options: Json) -> Any:
    os.environ.update(ENVIRONMENT)
    import litellm

    litellm.telemetry = False
    litellm.suppress_debug_info = True
    # Its log lines quote requests.
    for name in ("LiteLLM", "LiteLLM Router"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return litellm.Router(**options)
    except Exception as error:
        message = f"model_list or router_settings: LiteLLM refuses them: {one_line(error)}"
        log.error(message)
        raise RequestError(500, "bad_model_list", "LiteLLM refused the proxy's model_list; see its log.") from error


def _resolved(value: Any) -> Any:
    """In LiteLLM's format, `os.environ/NAME` stands for that variable."""
    if isinstance(value, dict):
        return {name: _resolved(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_resolved(each) for each in value]
    if isinstance(value, str) and value.startswith("os.environ/"):
        if (name := value.removeprefix("os.environ/")) not in os.environ:
            raise StartupError(f"model_list: the environment variable {name} is not set")
        return os.environ[name]
    return value


def _plain(response: Any, stream: Any = None) -> Json:
    body: Json = response.model_dump(mode="json", warnings=False)
    for choice in body.get("choices") or ():
        if choice.get("finish_reason") == "stop":
            native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
            if evidence := getattr(stream, "finish_evidence", None):
                native = native or evidence.by_choice.get(choice["index"]) or evidence.unindexed
            if native and native.lower() not in GOOD_ENDINGS:
                choice["finish_reason"] = native
    return body


async def _events(response: Any) -> AsyncIterator[bytes]:
    try:
        async for chunk in response:
            yield sse.event(_plain(chunk, response))
    except Exception as error:
        yield sse.event(_error(error))
    else:
        yield LAST_FRAME


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body


def _status(error: Exception) -> int:
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) and 400 <= status < 600 else 502


def _error(error: Exception) -> Json:
    details = {name: getattr(error, name, None) for name in ("type", "param", "code")}
    return {"error": {"message": one_line(error)} | {k: v if isinstance(v, str) else None for k, v in details.items()}}


def _headers(content_type: str, provider: Any) -> Headers:
    named = {name.lower().removeprefix("llm_provider-"): value for name, value in dict(provider or {}).items()}
    kept = [(name, str(value)) for name, value in named.items() if name.startswith(RELAYED) and value is not None]
    return [("content-type", content_type), *kept]
