"""Reads and writes the requests and replies of Anthropic's Messages."""

import re
from collections.abc import Mapping

from cache_policies.text.language import storable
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
from proxy.protocols.chat.reasoning import has_reasoning
from proxy.protocols.hosted_tools import asks_for_search, has_failed, may_act, shows_search
from proxy.protocols.kinds import find_question, has_job_marks, kind_of, mark_roles
from proxy.protocols.messages import stream, thinking
from proxy.protocols.messages.content import (
    CACHE_CONTROL,
    THINKING,
    is_content,
    message_of,
    parts_of,
    texts_of,
    well_formed,
    without_cache_control,
)
from proxy.protocols.parts import ended_well, is_text, scope_of_fields, scope_of_messages, temperature_of

OUTSIDE_SCOPE = {"stream", "metadata", CACHE_CONTROL}
# With these, the provider holds state or acts, and a replayed answer would do neither.
STATEFUL = {"container": "container", "mcp_servers": "mcp-servers", "thread": "thread"}
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}

_CODING_AGENT_ID = re.compile(r'user_[0-9a-f]{64}_account_[0-9a-f-]*_session_|\{(?=.*"device_id")(?=.*"session_id")')


class Messages(WireApi):
    """Implements the wire API of `/v1/messages`."""

    route = "/messages"

    def parse(self, body: Json) -> Prompt:
        if not isinstance(body.get("messages"), list):
            raise invalid("messages", "should be a list")
        understood = _understood(body)
        raw_messages = [*_system(body), *body["messages"]] if understood else []
        messages = mark_roles([*map(message_of, raw_messages)], lambda at: texts_of(raw_messages[at]["content"]))
        position = find_question(messages)
        context = scope_of_fields(body, OUTSIDE_SCOPE | ({"messages", "system"} if understood else set()))
        if "tools" in context:
            context["tools"] = without_cache_control(context["tools"])
        if understood:
            # Clients turn a string into a part to give it `cache_control`, and back when that mark moves on.
            normalised = [
                message | {"content": without_cache_control(parts_of(message["content"]))} for message in raw_messages
            ]
            context |= scope_of_messages(normalised, position)
        # An agent may put its job's prompt beside a tool's result, where it is not part of the message's text.
        beside_result = texts_of(raw_messages[-1]["content"]) if messages and messages[-1].role == "tool" else []
        is_job = any(map(has_job_marks, beside_result))
        return Prompt(
            body=body,
            kind=kind_of(messages, is_job or _forces_format(body)) if understood else "unknown",
            model=storable(str(body.get("model", ""))),
            messages=messages,
            question_position=position,
            wording=[] if position is None else texts_of(raw_messages[position]["content"]),
            context=context,
            identity={"metadata.user_id": _user(body)},
            stream=body.get("stream") is True,
            wants_usage=True,
            temperature=temperature_of(body),
            uncacheable=_uncacheable(body),
            schemas=_schemas(body),
            searches=asks_for_search(body, _tools(body)),
        )

    def inject(self, prompt: Prompt, blocks: Mapping[int, str], dropped: range = range(0)) -> Json:
        messages = [
            message | {"content": _with_block(message["content"], blocks[index])} if blocks.get(index) else message
            for index, message in enumerate(prompt.body["messages"], len(_system(prompt.body)))
            if index not in dropped
        ]
        return prompt.body | {"messages": messages}

    def answer(self, body: object) -> Answer | None:
        if not isinstance(body, dict) or body.get("error") or body.get("role") != "assistant":
            return None
        if not isinstance(content := body.get("content"), list) or not is_content(content):
            return None
        message = message_of(body)
        said = message.text.strip() or any(part["type"] not in ("text", *THINKING) for part in content)
        complete = bool(said) and ended_well(body.get("stop_reason")) and not any(map(has_failed, content))
        prefaced, live = has_reasoning("".join(texts_of(content))), shows_search(body, content)
        return Answer(
            body, (message,), complete, content_of(message), prefaced=prefaced, live=live, model=model_in(body)
        )

    def has_output(self, payload: Json) -> bool:
        parts = objects_in(payload.get("content") or [payload.get("content_block")])
        begun = any(part.get("type") != "text" or part.get("text") for part in parts)
        return begun or payload.get("type") == "content_block_delta"

    def assembler(self, request: Json) -> Assembler:
        return stream.MessagesAssembler(self.answer)

    def replay(self, prompt: Prompt, answer: Answer, fresh_id: str, now: float) -> bytes:
        # Clients read the counts without checking that they are there.
        usage = {"input_tokens": 0, "output_tokens": 0} | object_of(answer.body.get("usage"))
        body = answer.body | {"id": f"msg_{fresh_id}", "usage": usage}
        if not prompt.stream:
            return dumps(body)
        return b"".join(sse.event(event, event["type"]) for event in stream.events(body))

    def reissue(self, prompt: Prompt, frame: bytes, fresh_id: str) -> bytes:
        event = object_of(loads(sse.data_of(frame) or "")) if b"message_start" in frame else {}
        if event.get("type") != "message_start":
            return frame
        return sse.event(
            event | {"message": object_of(event.get("message")) | {"id": f"msg_{fresh_id}"}}, event["type"]
        )

    def mend(self, sent: Json, status: int, body: bytes) -> Json | None:
        if status != 400 or not _understood(sent):
            return None
        return thinking.mended(sent, body.decode(errors="replace"))

    def error(self, error: RequestError) -> Json:
        kind = ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": str(error)} | error.details}

    def error_event(self, error: RequestError) -> bytes:
        return sse.event(self.error(error), "error")


def _understood(body: Json) -> bool:
    raw_messages, system = body.get("messages"), body.get("system")
    return (
        isinstance(raw_messages, list)
        and bool(raw_messages)
        and all(map(well_formed, raw_messages))
        and (system is None or is_content(system))
        and isinstance(body.get("stream"), bool | None)
    )


def _system(body: Json) -> list[Json]:
    return [{"role": "system", "content": body["system"]}] if body.get("system") else []


def _with_block(content: str | list[Json], block: str) -> str | list[Json]:
    """Return the content with the block before its text.

    A lone text part is treated as the string that it stands for, so that the model reads the same either way.
    """
    if isinstance(content, str):
        return block + content
    if len(content) == 1 and is_text(content[0]):
        return [content[0] | {"text": block + content[0]["text"]}]
    # Nothing may come before a tool's result.
    index = max((index for index, part in enumerate(content, 1) if part["type"] == "tool_result"), default=0)
    return [*content[:index], {"type": "text", "text": block}, *content[index:]]


def _user(body: Json) -> object:
    """Return `metadata.user_id`, unless it is a coding agent's, which would give each session a memory of its own.

    Any other id must be used, since it keeps people apart.
    """
    named = object_of(body.get("metadata")).get("user_id")
    return None if isinstance(named, str) and _CODING_AGENT_ID.match(named) else named


def _tools(body: Json) -> list[Json]:
    return [*map(object_of, body["tools"])] if isinstance(body.get("tools"), list) else []


def _format(body: Json) -> Json:
    return object_of(object_of(body.get("output_config")).get("format") or body.get("output_format"))


def _forces_format(body: Json) -> bool:
    """Return whether the request asks for JSON, or leaves the model only one tool to call."""
    choice = object_of(body.get("tool_choice")).get("type")
    return bool(_format(body)) or choice == "tool" or (choice == "any" and len(_tools(body)) == 1)


def _schemas(body: Json) -> dict[str, object]:
    schemas = {str(tool["name"]): tool.get("input_schema") or {} for tool in _tools(body) if "name" in tool}
    if (wanted := _format(body)).get("type") == "json_schema":
        schemas[""] = wanted.get("schema") or {}
    return schemas


def _uncacheable(body: Json) -> str | None:
    """Return why the cache must be bypassed for this request, if it must."""
    if any(str(tool.get("type")).startswith("code_execution") for tool in _tools(body)):
        return "container"
    held_by_provider = next((reason for name, reason in STATEFUL.items() if body.get(name)), None)
    return held_by_provider or ("hosted-tool" if any(map(may_act, _tools(body))) else None)
