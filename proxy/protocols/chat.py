"""OpenAI's Chat Completions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from cache_policies.jobs import is_job
from cache_policies.language import storable
from graph_layer.model import Message
from proxy.errors import RequestError, invalid
from proxy.protocols import chat_stream, sse
from proxy.protocols.base import Answer, Assembler, Json, Kind, Prompt, dumps, loads

IDENTITY = ("safety_identifier", "user")
OUTSIDE_SCOPE = {
    "stream",
    "stream_options",
    "metadata",
    "client_metadata",
    "store",
    "prompt_cache_key",
    *IDENTITY,
}
COMPLETE = ("stop", "tool_calls", "function_call")
ATTACHMENTS = {"image_url": "image", "input_audio": "audio", "video_url": "video", "file": "file"}
LONGEST_NAME = 100

_OVERFLOW = re.compile(
    rb"context[ _]?(?:length|window|size|limit)|(?:prompt|input) is too long|too many (?:input )?tokens"
    rb"|maximum (?:prompt length|number of tokens)|token limit",
    re.IGNORECASE,
)


class ChatCompletions:
    route = "/chat/completions"

    def parse(self, body: Json) -> Prompt:
        listed = body.get("messages")
        if not isinstance(listed, list):
            raise invalid("messages", "should be a list")
        understood = bool(listed) and all(map(_well_formed, listed)) and type(body.get("stream")) in (bool, type(None))
        messages = tuple(map(_message, listed)) if understood else ()
        turns = [at for at, message in enumerate(messages) if message.role not in ("system", "developer")]
        asked = turns[-1] if turns and messages[turns[-1]].role == "user" else None
        context = {name.replace(" ", "  "): value for name, value in body.items() if name not in OUTSIDE_SCOPE}
        if understood:
            del context["messages"]
            context |= _parts_of(listed, asked)
        options, temperature = body.get("stream_options"), body.get("temperature")
        return Prompt(
            body=body,
            kind=_kind(body, messages, asked) if understood else "unknown",
            model=storable(str(body.get("model", ""))),
            messages=messages,
            asked=asked,
            wording=[] if asked is None else _texts(listed[asked]),
            context=context,
            identity={name: body.get(name) for name in IDENTITY},
            stream=body.get("stream") is True,
            wants_usage=isinstance(options, dict) and bool(options.get("include_usage")),
            temperature=temperature if isinstance(temperature, int | float) and body.get("seed") is None else None,
            # The id of a spoken reply, which the next turn refers to, expires at the provider.
            uncacheable="audio" if body.get("audio") else None,
        )

    def inject(self, prompt: Prompt, blocks: Mapping[int, str]) -> Json:
        messages = list(prompt.body["messages"])
        for at, block in blocks.items():
            content = messages[at].get("content")
            joined = (
                [{"type": "text", "text": block}, *content] if isinstance(content, list) else block + (content or "")
            )
            messages[at] = messages[at] | {"content": joined}
        return prompt.body | {"messages": messages}

    def answer(self, body: object) -> Answer | None:
        if not isinstance(body, dict) or body.get("error") or not isinstance(choices := body.get("choices"), list):
            return None
        if not choices or not all(isinstance(each, dict) and _well_formed(each.get("message")) for each in choices):
            return None
        messages, calls = tuple(_message(each["message"]) for each in choices), choices[0]["message"].get("tool_calls")
        said = [messages[0].text.strip(), [call.get("function") for call in calls or ()]]
        return Answer(body, messages, all(map(_complete, choices)), said)

    def request_for(self, template: Json, question: str) -> Json:
        earlier = template.get("messages", [])
        if not isinstance(earlier, list):
            raise invalid("request.messages", "should be a list")
        return template | {"messages": [*earlier, {"role": "user", "content": question}]}

    def answer_for(self, model: str, text: str) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return {"object": "chat.completion", "model": model, "choices": [choice]}

    def assembler(self, request: Json) -> Assembler:
        choices = request.get("n")
        return chat_stream.ChatAssembler(self.answer, max(choices, 1) if isinstance(choices, int) else 1)

    def replay(self, prompt: Prompt, answer: Answer, fresh_id: str, now: float) -> bytes:
        body = answer.body | {"id": f"chatcmpl-{fresh_id}", "created": int(now)}
        # A stream that was not asked for its usage gave none. Clients read the field regardless.
        body["usage"] = body.get("usage") or dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
        if not prompt.stream:
            return dumps(body)
        return b"".join(map(sse.event, chat_stream.chunks(body, prompt.wants_usage))) + chat_stream.LAST_FRAME

    def reissue(self, data: str, fresh_id: str) -> bytes:
        chunk = loads(data)
        if isinstance(chunk, dict):
            return sse.event(chunk | {"id": f"chatcmpl-{fresh_id}"} if chunk.get("id") else chunk)
        return f"data: {data}\n\n".encode()

    def overflowed(self, status: int, body: bytes) -> bool:
        return status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(body) is not None)

    def error(self, error: RequestError) -> Json:
        kind = "invalid_request_error" if error.status < 500 else "server_error"
        return {"error": {"message": str(error), "type": kind, "param": error.field, "code": error.code}}


def _well_formed(message: object) -> bool:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    content, calls = message.get("content"), message.get("tool_calls") or []
    parts = content if isinstance(content, list) else []
    return (
        isinstance(content, str | list | None)
        and isinstance(calls, list)
        and all(isinstance(each, dict) for each in (*parts, *calls))
    )


def _is_text(part: Json) -> bool:
    return part.get("type") == "text" and isinstance(part.get("text"), str)


def _texts(message: Json) -> list[str]:
    content = message.get("content")
    return [part["text"] for part in content if _is_text(part)] if isinstance(content, list) else [content or ""]


def _parts_of(messages: list[Json], asked: int | None) -> Json:
    """Under the names by which a miss will call them. A body's own fields have their spaces doubled."""
    parts: Json = {"system prompt": [], "earlier messages": [], "last message": []}
    for at, message in enumerate(messages):
        name = "system prompt" if message["role"] in ("system", "developer") else "earlier messages"
        if at == asked:
            name, message = "last message", _without_text(message)
        parts[name].append(sorted(message.items()))
    return parts | {"message order": [message["role"] for message in messages]}


def _without_text(message: Json) -> Json:
    content = message.get("content")
    if not isinstance(content, list):
        return message | {"content": None if content is None else ""}
    return message | {"content": [part | {"text": ""} if _is_text(part) else part for part in content]}


def _message(message: Json) -> Message:
    text, name = storable("\n".join(_texts(message))), message.get("name")
    if message["role"] == "assistant" and text.lstrip().startswith("<think>"):
        # Chat clients cut the reasoning out of the history that they resend.
        text = text.partition("</think>")[2]
    calls = [str(call.get("id")) for call in message.get("tool_calls") or ()]
    calls += ["function_call"] if message.get("function_call") else []
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    attached = tuple(_attachment(part) for part in parts if str(part.get("type")) in ATTACHMENTS)
    return Message(
        message["role"], text, storable(name) if isinstance(name, str) else None, None, tuple(calls), attached
    )


def _attachment(part: Json) -> tuple[str, str]:
    """Its kind and its name. A URL's query is left out, since that is often a credential."""
    held = part.get(part["type"])
    held = held if isinstance(held, dict) else {"url": held}
    url = str(held.get("url") or "")
    linked = unquote(re.split("[?#]", url[:2_000])[0].partition("//")[2].partition("/")[2].rpartition("/")[2])
    name = held.get("filename") or (linked if url.startswith(("http://", "https://")) else "")
    return ATTACHMENTS[part["type"]], storable(str(name))[:LONGEST_NAME]


def _kind(body: Json, messages: Sequence[Message], asked: int | None) -> Kind:
    def type_of(value: Any) -> Any:
        return value.get("type") if isinstance(value, dict) else value

    formatted = type_of(body.get("response_format")) not in (None, "text")
    forced = type_of(body.get("tool_choice")) in ("function", "custom") or isinstance(body.get("function_call"), dict)
    only_tool = (
        body.get("tool_choice") == "required" and isinstance(body.get("tools"), list) and len(body["tools"]) == 1
    )
    if (
        formatted
        or forced
        or only_tool
        or (asked is not None and is_job(messages[asked].text, _instructions(messages)))
    ):
        return "task"
    return "continuation" if asked is None else "chat"


def _instructions(messages: Sequence[Message]) -> str:
    return next((each.text for each in messages if each.role in ("system", "developer")), "")


def _complete(choice: Json) -> bool:
    message = choice["message"]
    said = any(message.get(field) for field in ("content", "refusal", "tool_calls", "function_call"))
    return said and choice.get("finish_reason") in COMPLETE
