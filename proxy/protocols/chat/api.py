"""Reads and writes the requests and replies of OpenAI's Chat Completions."""

from collections.abc import Mapping
from typing import Any

from cache_policies.text.language import storable
from graph_layer.model import Message
from proxy.errors import RequestError, invalid
from proxy.protocols import sse
from proxy.protocols.base import (
    Answer,
    Assembler,
    Json,
    Prompt,
    WireApi,
    content_of,
    dumps,
    loads,
    model_in,
    object_of,
    objects_in,
)
from proxy.protocols.chat import stream
from proxy.protocols.chat.reasoning import has_reasoning, without_reasoning
from proxy.protocols.hosted_tools import asks_for_search, has_acted, has_failed, may_act, shows_search
from proxy.protocols.kinds import find_question, kind_of, mark_roles
from proxy.protocols.parts import attachment, ended_well, is_text, scope_of_fields, scope_of_messages, temperature_of

# These fields may name the user, in order of preference.
IDENTITY = ("safety_identifier", "user")
# These fields cannot change an answer. All others are part of the scope.
OUTSIDE_SCOPE = {
    "stream",
    "stream_options",
    "metadata",
    "client_metadata",
    "store",
    "prompt_cache_key",
    *IDENTITY,
}
OUTPUT_FIELDS = (
    "content",
    "refusal",
    "tool_calls",
    "function_call",
    "audio",
    "images",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "executed_tools",
)
ATTACHMENTS = {"image_url": "image", "input_audio": "audio", "video_url": "video", "file": "file"}


class ChatCompletions(WireApi):
    """Implements the wire API of `/v1/chat/completions`."""

    route = "/chat/completions"

    def parse(self, body: Json) -> Prompt:
        raw_messages = body.get("messages")
        if not isinstance(raw_messages, list):
            raise invalid("messages", "should be a list")
        understood = (
            bool(raw_messages)
            and all(map(_well_formed, raw_messages))
            and type(body.get("stream")) in (bool, type(None))
        )
        read = [*map(_message, raw_messages)] if understood else []
        messages = mark_roles(read, lambda index: _texts(raw_messages[index]))
        position, context = find_question(messages), scope_of_fields(body, OUTSIDE_SCOPE)
        if understood:
            del context["messages"]
            context |= scope_of_messages(raw_messages, position)
        options, tools = body.get("stream_options"), objects_in(body.get("tools"))
        return Prompt(
            body=body,
            kind=kind_of(messages, _forces_format(body)) if understood else "unknown",
            model=storable(str(body.get("model", ""))),
            messages=messages,
            question_position=position,
            wording=[] if position is None else _texts(raw_messages[position]),
            context=context,
            identity={name: body.get(name) for name in IDENTITY},
            stream=body.get("stream") is True,
            wants_usage=isinstance(options, dict) and bool(options.get("include_usage")),
            temperature=temperature_of(body),
            uncacheable=_uncacheable(body, tools),
            schemas=_schemas(body),
            verbatim=bool(body.get("moderation")),
            searches=asks_for_search(body, tools),
        )

    def inject(self, prompt: Prompt, blocks: Mapping[int, str], dropped: range = range(0)) -> Json:
        messages = list(prompt.body["messages"])
        for index, block in blocks.items():
            content = messages[index].get("content")
            joined = (
                [{"type": "text", "text": block}, *content] if isinstance(content, list) else block + (content or "")
            )
            messages[index] = messages[index] | {"content": joined}
        return prompt.body | {"messages": [message for index, message in enumerate(messages) if index not in dropped]}

    def answer(self, body: object) -> Answer | None:
        if not isinstance(body, dict) or body.get("error") or not isinstance(choices := body.get("choices"), list):
            return None
        if not choices or not all(
            isinstance(choice, dict) and _well_formed(choice.get("message")) for choice in choices
        ):
            return None
        messages = tuple(_message(choice["message"]) for choice in choices)
        prefaced = any(has_reasoning("".join(_texts(choice["message"]))) for choice in choices)
        complete = all(map(_complete, choices, messages))
        live = shows_search(body, (choice["message"] for choice in choices))
        return Answer(
            body, messages, complete, content_of(messages[0]), prefaced=prefaced, live=live, model=model_in(body)
        )

    def has_output(self, payload: Json) -> bool:
        messages = (
            object_of(choice.get("delta") or choice.get("message")) for choice in objects_in(payload.get("choices"))
        )
        return any(message.get(name) for message in messages for name in OUTPUT_FIELDS)

    def request_for(self, template: Json, question: str) -> Json:
        """Return the template with the question as its last message, for warming the cache."""
        earlier = template.get("messages", [])
        if not isinstance(earlier, list):
            raise invalid("request.messages", "should be a list")
        return template | {"messages": [*earlier, {"role": "user", "content": question}]}

    def answer_for(self, model: str, text: str) -> Json:
        """Return a plain reply that has this text, for warming the cache."""
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return {"object": "chat.completion", "model": model, "choices": [choice]}

    def assembler(self, request: Json) -> Assembler:
        choices = request.get("n")
        return stream.ChatAssembler(self.answer, max(choices, 1) if isinstance(choices, int) else 1)

    def replay(self, prompt: Prompt, answer: Answer, fresh_id: str, now: float) -> bytes:
        body = answer.body | {"id": f"chatcmpl-{fresh_id}", "created": int(now)}
        # A stream that was not asked for its usage gave none. Clients read the field regardless.
        body["usage"] = body.get("usage") or dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
        if not prompt.stream:
            return dumps(body)
        return b"".join(map(sse.event, stream.chunks(body, prompt.wants_usage))) + sse.DONE_FRAME

    def reissue(self, prompt: Prompt, frame: bytes, fresh_id: str) -> bytes:
        chunk = loads(sse.data_of(frame) or "")
        return (
            sse.event(chunk | {"id": f"chatcmpl-{fresh_id}"}) if isinstance(chunk, dict) and chunk.get("id") else frame
        )

    def error_event(self, error: RequestError) -> bytes:
        return sse.event(self.error(error))

    def error(self, error: RequestError) -> Json:
        kind = "invalid_request_error" if error.status < 500 else "server_error"
        fields = {"message": str(error), "type": kind, "param": error.field, "code": error.code}
        return {"error": fields | error.details}


def _uncacheable(body: Json, tools: list[Json]) -> str | None:
    """Return why the cache must be bypassed for this request, if it must."""
    if body.get("audio"):
        # The id of a spoken reply, which the next turn refers to, expires at the provider.
        return "audio"
    if body.get("mcp_servers"):
        return "mcp-servers"
    # Some servers take the name of a tool of their own in place of an object.
    names_a_tool = isinstance(body.get("tools"), list) and len(objects_in(body["tools"])) < len(body["tools"])
    return "hosted-tool" if names_a_tool or body.get("integrations") or any(map(may_act, tools)) else None


def _well_formed(message: object) -> bool:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    content, calls = message.get("content"), message.get("tool_calls") or []
    return (content is None or isinstance(content, str) or _is_object_list(content)) and (
        calls == [] or _is_object_list(calls)
    )


def _is_object_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _texts(message: Json) -> list[str]:
    content = message.get("content")
    return [part["text"] for part in content if is_text(part)] if isinstance(content, list) else [content or ""]


def _message(message: Json) -> Message:
    content, name = message.get("content"), message.get("name")
    role = "tool" if message["role"] == "function" else message["role"]
    text = storable(content if isinstance(content, str) else "\n".join(_texts(message)))
    if role == "assistant":
        text = without_reasoning(text)
    name = storable(name) if isinstance(name, str) else None
    calls, parts = message.get("tool_calls") or [], content if isinstance(content, list) else []
    if message.get("function_call"):
        calls = [*calls, {"id": "function_call", "function": message["function_call"]}]
    # This shortcut matters because a history has hundreds of messages, and most are plain text.
    if not (calls or parts):
        return Message(role, text, name)
    return Message(
        role,
        text,
        name,
        calls=tuple([str(call.get("id")) for call in calls]),
        arguments=tuple([_arguments(object_of(call.get("function") or call.get("custom"))) for call in calls]),
        attachments=tuple([_attachment(part) for part in parts if str(part.get("type")) in ATTACHMENTS]),
    )


def _arguments(called: Json) -> tuple[str, str]:
    given = called.get("arguments", called.get("input", ""))
    return storable(str(called.get("name"))), storable(given if isinstance(given, str) else dumps(given).decode())


def _attachment(part: Json) -> tuple[str, str]:
    source = part.get(part["type"])
    return attachment(
        ATTACHMENTS[part["type"]], object_of(source).get("filename"), object_of(source).get("url", source)
    )


def _forces_format(body: Json) -> bool:
    """Return whether the request asks for JSON, or leaves the model only one tool to call."""

    def type_of(value: Any) -> Any:
        return value.get("type") if isinstance(value, dict) else value

    choice, tools = body.get("tool_choice"), body.get("tools")
    forced = type_of(choice) in ("function", "custom") or isinstance(body.get("function_call"), dict)
    if allowed := object_of(object_of(choice).get("allowed_tools")):
        choice, tools = allowed.get("mode"), allowed.get("tools")
    only_tool = choice == "required" and isinstance(tools, list) and len(tools) == 1
    return type_of(body.get("response_format")) not in (None, "text") or forced or only_tool


def _schemas(body: Json) -> dict[str, object]:
    tools, legacy = (given if isinstance(given := body.get(name), list) else [] for name in ("tools", "functions"))
    functions = map(object_of, [*(object_of(tool).get("function") for tool in tools), *legacy])
    schemas = {str(function["name"]): function.get("parameters") or {} for function in functions if "name" in function}
    wanted = object_of(body.get("response_format"))
    if wanted.get("type") in ("json_object", "json_schema"):
        schemas[""] = object_of(wanted.get("json_schema")).get("schema") or {}
    return schemas


def _complete(choice: Json, message: Message) -> bool:
    # LiteLLM keeps the results of Anthropic's searches here.
    searches = objects_in(object_of(choice["message"].get("provider_specific_fields")).get("web_search_results"))
    failed = choice["message"].get("refusal") or choice.get("error") or any(map(has_failed, searches))
    repeatable = not (failed or has_acted(choice["message"]))
    return bool(message.text.strip() or message.calls) and repeatable and ended_well(choice.get("finish_reason"))
