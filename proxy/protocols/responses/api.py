"""Reads and writes the requests and replies of OpenAI's Responses API.

A hit keeps the ids of the response and its items, because later requests name them and only the provider can
resolve them.
"""

from collections.abc import Mapping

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
from proxy.protocols.chat.api import IDENTITY, OUTSIDE_SCOPE, ChatCompletions
from proxy.protocols.chat.reasoning import has_reasoning
from proxy.protocols.hosted_tools import asks_for_search, has_acted, shows_search
from proxy.protocols.kinds import find_question, kind_of, mark_roles
from proxy.protocols.parts import scope_of_fields, scope_of_messages, temperature_of
from proxy.protocols.responses.items import (
    Turn,
    aliases_of,
    droppable,
    is_commentary,
    is_text,
    message_of,
    texts_of,
    turns_of,
    type_of,
    well_formed,
    without_client_id,
)
from proxy.protocols.responses.replay import streamed
from proxy.protocols.responses.stream import ResponsesAssembler
from proxy.protocols.responses.tools import acts_at_provider, forces_format, schemas_of, tools_of

# For each type of item that can take a block, this is the field that it goes in.
TEXT_FIELDS = {"message": "content", "function_call_output": "output", "custom_tool_call_output": "output"}
NO_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}


class Responses(WireApi):
    """Implements the wire API of `/v1/responses`."""

    route = "/responses"

    def parse(self, body: Json) -> Prompt:
        if not isinstance(body.get("input"), str | list | None):
            raise invalid("input", "should be a string or a list")
        items, turns = _items(body), _turns(body)
        read = [_message(body, items, turn) for turn in turns]
        messages = mark_roles(read, lambda at: texts_of(items[turns[at].indices[0]]["content"]))
        position, context = find_question(messages), scope_of_fields(body, OUTSIDE_SCOPE)
        index = None if position is None else turns[position].indices[0]
        if turns:
            del context["input"]
            context |= scope_of_messages([*map(without_client_id, items)], index, is_text)
        # The provider cannot resolve the ids of a response that it did not store.
        context["store"] = True if body.get("store") is None else body["store"]
        return Prompt(
            body=body,
            kind=kind_of(messages, forces_format(body)) if turns else "unknown",
            model=storable(str(body.get("model", ""))),
            messages=messages,
            question_position=position,
            wording=[] if index is None else texts_of(items[index]["content"]),
            context=context,
            identity={name: body.get(name) for name in IDENTITY},
            stream=body.get("stream") is True,
            wants_usage=True,
            temperature=temperature_of(body),
            uncacheable=_uncacheable(body),
            schemas=schemas_of(body),
            verbatim=bool(body.get("moderation")),
            follows=_id(body.get("previous_response_id")) or _id(body.get("conversation")),
            searches=asks_for_search(body, tools_of(body)),
        )

    def inject(self, prompt: Prompt, blocks: Mapping[int, str], dropped: range = range(0)) -> Json:
        body, turns = prompt.body, _turns(prompt.body)
        if isinstance(body["input"], str):
            return body | {"input": blocks.get(len(turns) - 1, "") + body["input"]}
        dropped_items = droppable(body["input"], turns, dropped)
        blocks_by_item = {turns[index].indices[0]: block for index, block in blocks.items()}
        items: list[Json] = []
        for position, item in enumerate(body["input"]):
            if position not in dropped_items:
                items += _with_block(item, blocks_by_item[position]) if position in blocks_by_item else [item]
        return body | {"input": items}

    def answer(self, body: object) -> Answer | None:
        if not isinstance(body, dict) or body.get("error") or body.get("status") not in ("completed", "incomplete"):
            return None
        if not isinstance(output := body.get("output"), list) or not all(map(well_formed, output)):
            return None
        message = message_of("assistant", output)
        handle, stored = _id(body.get("conversation")) or _id(body.get("id")), body.get("store") is not False
        return Answer(
            body,
            (message,),
            _complete(body),
            content_of(message),
            handle,
            aliases_of(output),
            prefaced=has_reasoning("".join(texts_of(_parts([item for item in output if type_of(item) == "message"])))),
            personal=stored,
            live=shows_search(body, [*output, *_parts(output)]),
            model=model_in(body),
        )

    def has_output(self, payload: Json) -> bool:
        response = object_of(payload.get("response")) or payload
        items = objects_in(response.get("output") or [payload.get("item")])
        said = any(part.get("text") or part.get("refusal") for part in _parts(items))
        return said or bool(payload.get("delta")) or any(item.get("type") != "message" for item in items)

    def assembler(self, request: Json) -> Assembler:
        return ResponsesAssembler(self.answer)

    def replay(self, prompt: Prompt, answer: Answer, fresh_id: str, now: float) -> bytes:
        body = _with_request_fields(answer.body, prompt.body) | {"usage": answer.body.get("usage") or NO_USAGE}
        return streamed(body) if prompt.stream else dumps(body)

    def reissue(self, prompt: Prompt, frame: bytes, fresh_id: str) -> bytes:
        event = object_of(loads(sse.data_of(frame) or ""))
        if not isinstance(response := event.get("response"), dict):
            return frame
        return sse.event(event | {"response": _with_request_fields(response, prompt.body)}, event.get("type"))

    def error(self, error: RequestError) -> Json:
        return ChatCompletions().error(error)

    def error_event(self, error: RequestError) -> bytes:
        # The specification has the fields at the top, but the SDKs raise only for those under "error".
        nested = self.error(error)
        return sse.event(nested["error"] | {"type": "error", "sequence_number": 0} | nested, "error")


def _items(body: Json) -> list[Json]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else given or []


def _turns(body: Json) -> list[Turn]:
    """Return a turn for each neutral message, or none if the request is not understood."""
    items, instructions = _items(body), body.get("instructions")
    plain = isinstance(instructions, str | None) and isinstance(body.get("stream"), bool | None)
    if not (plain and all(map(well_formed, items)) and (turns := turns_of(items))):
        return []
    return [Turn("system", []), *turns] if instructions else turns


def _message(body: Json, items: list[Json], turn: Turn) -> Message:
    if not turn.indices:
        return Message(turn.role, storable(body["instructions"]))
    return message_of(turn.role, [items[index] for index in turn.indices])


def _with_block(item: Json, block: str) -> list[Json]:
    field = TEXT_FIELDS.get(type_of(item))
    if field and isinstance(item.get(field), str):
        return [item | {field: block + item[field]}]
    if field and isinstance(item.get(field), list):
        return [item | {field: [{"type": "input_text", "text": block}, *item[field]]}]
    # A screenshot or a shell's output has no room for the block, so it follows as a message.
    return [item, {"role": "user", "content": block}]


def _parts(output: list[Json]) -> list[Json]:
    return [part for item in output for part in objects_in(item.get("content"))]


def _complete(response: Json) -> bool:
    output = response["output"]
    final = message_of("assistant", [item for item in output if not is_commentary(item)])
    refuses = any(part.get("refusal") for part in _parts(output))
    failed = any(holder.get("status") in ("incomplete", "failed") for holder in (response, *output))
    cut_short = object_of(response.get("incomplete_details")).get("reason")
    # The tools of a stored prompt show only in the response.
    unrepeatable = (response.get("prompt") and acts_at_provider(response)) or any(map(has_acted, output))
    return bool(final.text.strip() or final.calls) and not (refuses or failed or cut_short or unrepeatable)


def _uncacheable(body: Json) -> str | None:
    """Return why the cache must be bypassed for this request, if it must."""
    if body.get("mcp_servers"):
        return "mcp-servers"
    held_by_provider = next((name for name in ("conversation", "background") if body.get(name)), None)
    return held_by_provider or ("hosted-tool" if acts_at_provider(body) else None)


def _id(value: object) -> str | None:
    found = value.get("id") if isinstance(value, dict) else value
    return storable(found) if found and isinstance(found, str) else None


def _with_request_fields(response: Json, request: Json) -> Json:
    """Return a response with this request's own values for the fields that it repeats from outside the scope."""
    unset: Json = {"metadata": {}, "prompt_cache_key": None, **dict.fromkeys(IDENTITY)}
    return response | {name: request.get(name) or blank for name, blank in unset.items() if name in response | request}
