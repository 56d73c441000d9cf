"""Serves the models in `model_list` through LiteLLM's Router, with replies that look like an HTTP server's."""

import asyncio
import logging
import os
import warnings
from collections.abc import AsyncIterable, AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from typing import Any

from proxy.errors import RequestError, StartupError, one_line, require_extra
from proxy.protocols import sse
from proxy.protocols.base import Json, dumps, loads, object_of
from proxy.protocols.messages.api import Messages
from proxy.protocols.parts import ended_well
from proxy.settings import Settings
from proxy.upstreams.base import Headers, Outbound, Reply, route_of, single_chunk
from proxy.upstreams.litellm_counting import COUNTING_ROUTES, count_tokens
from proxy.upstreams.litellm_fields import arguments_of

log = logging.getLogger("memoproxy")

CHAT, RESPONSES, COMPACT = "/chat/completions", "/responses", "/responses/compact"
# For each route that LiteLLM serves, this names the Router's method. `litellm_fields.py` has the route's fields.
ROUTER_METHODS = {
    CHAT: "acompletion",
    RESPONSES: "aresponses",
    COMPACT: "acompact_responses",
    Messages.route: "aanthropic_messages",
    "/embeddings": "aembedding",
}
HIDDEN_PARAMS = "_hidden_params"
ENVIRONMENT = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
}
RELAYED_HEADERS = (
    "retry-after",
    "x-ratelimit-",
    "x-request-id",
    "x-should-retry",
    "anthropic-ratelimit-",
    "request-id",
)


class LiteLlmUpstream:
    """Sends requests through a LiteLLM Router, which is built in the background at start-up."""

    def __init__(self, settings: Settings) -> None:
        require_extra("model_list", "litellm", "litellm")
        self._deployments = [deployment.model_dump() for deployment in settings.model_list]
        # The client's SDK retries already.
        defaults = {"num_retries": 0, "timeout": settings.upstream.timeout}
        options = _with_environment(defaults | settings.router_settings | {"model_list": self._deployments})
        self._aliases = options.get("model_group_alias") or {}
        # The import takes seconds, which the other routes need not wait for.
        executor = ThreadPoolExecutor(1, "litellm")
        self._router = executor.submit(_make_router, options)
        executor.shutdown(wait=False)

    def serves(self, model: str) -> bool:
        return model in self._aliases or bool(self._deployments_for(model))

    def names(self) -> list[str]:
        """Return the names in `model_list` and their aliases, except for wildcards and hidden aliases."""
        shown = (alias for alias, target in self._aliases.items() if not object_of(target).get("hidden"))
        named = dict.fromkeys([*(deployment["model_name"] for deployment in self._deployments), *shown])
        return [name for name in named if not {"*", "?"} & set(name)]

    def may_echo(self, route: str, model: str) -> bool:
        """Return whether a stream on this route may name this model merely because it was asked for.

        When LiteLLM translates a stream to Messages or Responses, it does not say which model answered.
        """
        asked_for = (deployment["litellm_params"]["model"] for deployment in self._deployments)
        return route != CHAT and any(fnmatchcase(f"/{model}", f"*/{name.rpartition('/')[2]}") for name in asked_for)

    def identity(self, model: str) -> object:
        named = [deployment["litellm_params"] for deployment in self._deployments_for(model)]
        return [
            self._aliases.get(model),
            *({name: value for name, value in params.items() if name != "api_key"} for params in named),
        ]

    @asynccontextmanager
    async def send(self, request: Outbound) -> AsyncIterator[Reply]:
        """Answer a POST that names one of these models. A route that LiteLLM cannot serve is a `RequestError`."""
        assert isinstance(request.body, bytes)
        route, body = route_of(request.target), object_of(loads(request.body))
        if route in COUNTING_ROUTES:
            counted = COUNTING_ROUTES[route] | {"input_tokens": await asyncio.to_thread(self._count_tokens, body)}
            yield Reply(200, _headers("application/json", None), single_chunk(dumps(counted)))
            return
        if route not in ROUTER_METHODS:
            raise _unsupported(body, route)
        arguments = arguments_of(route, body)
        if route == Messages.route and (betas := request.headers.get("anthropic-beta")):
            arguments["provider_specific_header"] = {
                "custom_llm_provider": "anthropic,bedrock,vertex_ai,azure_ai",
                "extra_headers": {"anthropic-beta": betas},
            }
        router = await asyncio.shield(asyncio.wrap_future(self._router))
        try:
            response = await getattr(router, ROUTER_METHODS[route])(**arguments)
        except Exception as error:
            # LiteLLM reports this as a failure to connect.
            if route == COMPACT and "COMPACT responses is not supported" in str(error):
                raise _unsupported(body, route) from error
            headers = getattr(error, "litellm_response_headers", None) or getattr(error, "headers", None)
            yield Reply(
                _status(error), _headers("application/json", headers), single_chunk(dumps(_error(error, route)))
            )
            return
        headers = _hidden_params(response).get("additional_headers")
        if not isinstance(response, AsyncIterable):
            yield Reply(200, _headers("application/json", headers), single_chunk(dumps(_body(response, route))))
            return
        try:
            yield Reply(200, _headers("text/event-stream", headers), _events(response, route))
        finally:
            if close := getattr(response, "aclose", None):
                await close()

    def embed(self, model: str, texts: list[str]) -> list[list[float]]:
        """Return the texts' embeddings from one of these models, in their order. This blocks."""
        data = self._router.result().embedding(model=model, input=texts, timeout=30).data
        if len(data) != len(texts):
            raise ValueError(f"{model} gave {len(data)} embeddings for {len(texts)} texts")
        return [item["embedding"] for item in sorted(data, key=lambda item: item["index"])]

    def _count_tokens(self, body: Json) -> int:
        self._router.result()
        import litellm

        # Given no model, LiteLLM uses the tokeniser that it ships with.
        return count_tokens(body, lambda text: litellm.token_counter(text=text))

    def _deployments_for(self, model: str) -> list[Json]:
        return [
            deployment
            for deployment in self._deployments
            if fnmatchcase(model, deployment["model_name"].replace("[", "[[]"))
        ]


def _make_router(options: Json) -> Any:
    os.environ.update(ENVIRONMENT)
    import litellm

    litellm.telemetry = False
    litellm.suppress_debug_info = True
    # Its log lines and warnings quote requests and answers.
    warnings.filterwarnings("ignore", "Pydantic serializer warnings")
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return litellm.Router(**options)
    except Exception as error:
        message = f"model_list or router_settings: LiteLLM refuses them: {one_line(error)}"
        log.error(message)
        raise RequestError(500, "bad_model_list", "LiteLLM refused the proxy's model_list; see its log.") from error


def _unsupported(body: Json, route: str) -> RequestError:
    model = f"The model {body['model']}" if "model" in body else "This model"
    message = f"{model} is in the proxy's model_list, and cannot be used with /v1{route}."
    return RequestError(400, "unsupported_route", message, "model")


def _with_environment(value: Any) -> Any:
    """Replace each `os.environ/NAME`, at any depth, with that variable's value, as LiteLLM's format has it."""
    if isinstance(value, dict):
        return {name: _with_environment(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_environment(item) for item in value]
    if isinstance(value, str) and value.startswith("os.environ/"):
        if (name := value.removeprefix("os.environ/")) not in os.environ:
            raise StartupError(f"model_list: the environment variable {name} is not set")
        return os.environ[name]
    return value


def _chat_body(response: Any, stream: Any = None) -> Json:
    """Return a chat completion or a chunk as JSON, with the provider's own model name and finish reason."""
    body: Json = response.model_dump(mode="json", warnings=False)
    # A chunk names the model that was asked for, where a plain reply names the one that answered.
    if answered := _hidden_params(response).get("provider_response_model"):
        body["model"] = answered
    for choice in body.get("choices") or ():
        if choice.get("finish_reason") == "stop":
            native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
            if evidence := getattr(stream, "finish_evidence", None):
                native = native or evidence.by_choice.get(choice["index"]) or evidence.unindexed
            # LiteLLM also says "stop" for endings that it does not know.
            if native and not ended_well(native):
                choice["finish_reason"] = native
    return body


def _hidden_params(response: Any) -> Json:
    held = response.get(HIDDEN_PARAMS) if isinstance(response, dict) else getattr(response, HIDDEN_PARAMS, None)
    return held or {}


def _body(response: Any, route: str) -> Json:
    """Return one of LiteLLM's replies or events as the JSON of this route's API."""
    if route == CHAT:
        return _chat_body(response)
    # What a provider left out stays out: a null in its place is not always valid.
    body = (
        response
        if isinstance(response, dict)
        else response.model_dump(
            mode="json", warnings=False, exclude_unset=route in (RESPONSES, COMPACT), by_alias=True
        )
    )
    return {name: value for name, value in body.items() if name != HIDDEN_PARAMS}


async def _events(response: Any, route: str) -> AsyncIterator[bytes]:
    try:
        async for chunk in response:
            if route == CHAT:
                yield sse.event(_chat_body(chunk, response))
            elif isinstance(chunk, bytes | str):
                yield chunk.encode() if isinstance(chunk, str) else chunk
            else:
                event = _body(chunk, route)
                yield sse.event(event, event.get("type"))
    except Exception as error:
        if route != CHAT:
            # The wire API knows how its streams end in an error.
            raise RequestError(_status(error), "upstream_broke_off", one_line(error)) from error
        yield sse.event(_error(error, route))
    else:
        if route == CHAT:
            yield sse.DONE_FRAME


def _status(error: Exception) -> int:
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) and 400 <= status < 600 else 502


def _error(error: Exception, route: str) -> Json:
    if route == Messages.route:
        return Messages().error(RequestError(_status(error), "upstream_error", one_line(error)))
    details = {name: getattr(error, name, None) for name in ("type", "param", "code")}
    texts = {name: value if isinstance(value, str) else None for name, value in details.items()}
    return {"error": {"message": one_line(error)} | texts}


def _headers(content_type: str, provider: Any) -> Headers:
    named = {name.lower().removeprefix("llm_provider-"): value for name, value in dict(provider or {}).items()}
    kept = [
        (name, str(value)) for name, value in named.items() if name.startswith(RELAYED_HEADERS) and value is not None
    ]
    return [("content-type", content_type), *kept]
