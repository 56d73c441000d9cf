"""Reads the items of the Responses API as neutral messages. An input and an output are read alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cache_policies.text.language import storable
from graph_layer.model import Message
from proxy.protocols.base import Json, dumps, object_of, objects_in
from proxy.protocols.chat.reasoning import without_reasoning
from proxy.protocols.parts import attachment

TEXT_PARTS = ("input_text", "output_text", "text")
ATTACHMENTS = {"input_image": "image", "input_audio": "audio", "input_video": "video", "input_file": "file"}
# The model makes these items, besides messages and the types that end in "_call".
MODEL_ITEMS = (
    "reasoning",
    "compaction",
    "item_reference",
    "mcp_list_tools",
    "mcp_approval_request",
    "program",
    "program_output",
    "clock_call_output",
)
# These set the model up, and belong to no message.
SETUP_ITEMS = ("additional_tools", "configuration_update", "current_time_reminder", "reasoning_deadline")
# Each type of call has its arguments in one of these fields.
ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")
REASONING_ID = "rs_"


@dataclass(frozen=True)
class Turn:
    """Lists the items that together make one neutral message, by their indices in the input."""

    role: str
    indices: list[int]


def type_of(item: Json) -> str:
    """Return an item's type, which a message and a reference may each leave out."""
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def well_formed(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if type_of(item) != "message":
        return type_of(item) != "item_reference" or isinstance(item.get("id"), str)
    content = item.get("content")
    in_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    return isinstance(item.get("role"), str) and (in_parts or isinstance(content, str))


def without_client_id(item: Json) -> Json:
    """Return an item without the id that the client gave it, which Codex draws afresh in each run.

    The model's items keep theirs, because the provider may look up what it holds under them.
    """
    if "id" not in item or _role(item) == "assistant":
        return item
    return {name: value for name, value in item.items() if name != "id"}


def turns_of(items: Sequence[Json]) -> list[Turn] | None:
    """Group the items into turns, or return `None` if one of them is of no known type."""
    hosted = {str(item["call_id"]) for item in items if item.get("call_id") and is_hosted(item)}
    turns: list[Turn] = []
    for index, item in enumerate(items):
        if type_of(item) in SETUP_ITEMS:
            continue
        if (role := "assistant" if str(item.get("call_id")) in hosted else _role(item)) is None:
            return None
        if role == "assistant" and turns and turns[-1].role == role:
            turns[-1].indices.append(index)
        else:
            turns.append(Turn(role, [index]))
    return turns


def message_of(role: str, items: Sequence[Json]) -> Message:
    if role == "assistant":
        calls = [*filter(is_call, items)]
        # Commentary on the way to an answer is no part of it: the SDKs do not parse it, and it is not worth recalling.
        answered = any(type_of(item) == "message" and not is_commentary(item) for item in items)
        said = (_assistant_text(item) for item in items if not (answered and is_commentary(item)))
        return Message(
            role,
            # The texts are joined as in the SDKs' `output_text`, which many apps resend in place of the items.
            without_reasoning(storable("".join(said))),
            calls=tuple(str(call.get("call_id") or call.get("id")) for call in calls),
            arguments=tuple(map(_arguments, calls)),
        )
    (item,) = items
    held = item.get("content" if type_of(item) == "message" else "output")
    return Message(
        role,
        storable("\n".join(texts_of(held) or _shell_output(held))),
        attachments=tuple(_attachment(part) for part in objects_in(held) if str(part.get("type")) in ATTACHMENTS),
    )


def aliases_of(output: Sequence[Json]) -> tuple[Message, ...]:
    """Return how the output reads if resent by reference (all of it, or all but the calls), or without phases."""
    referred = [{"id": item["id"]} if isinstance(item.get("id"), str) else item for item in output]
    with_calls = [item if is_call(item) else reference for item, reference in zip(output, referred, strict=True)]
    without_phases = [[item | {"phase": None} for item in output]] if any(map(is_commentary, output)) else []
    return tuple(dict.fromkeys(message_of("assistant", items) for items in (referred, with_calls, *without_phases)))


def droppable(items: Sequence[Json], turns: Sequence[Turn], wanted: range) -> set[int]:
    """Return the indices of the wanted turns' items, stopping short of any turn that a later item depends on."""
    needed: set[str] = set()
    held = {_reference_id(items[position]) for index in wanted for position in turns[index].indices}
    for index in reversed(range(wanted.start, len(turns)) if wanted else ()):
        for item in (items[position] for position in reversed(turns[index].indices)):
            needed = (needed - {_reference_id(item)}) | (_dependencies(item) & held)
        if index <= wanted.stop and turns[index].role == "assistant" and not needed:
            positions = (position for turn in turns[wanted.start : index] for position in turn.indices)
            # A compaction stands for all that came before it, and cannot be recalled.
            return {position for position in positions if type_of(items[position]) != "compaction"}
    return set()


def is_commentary(item: Json) -> bool:
    return item.get("phase") == "commentary"


def is_hosted(item: Json) -> bool:
    """Return whether the provider runs this tool or call, and puts its result in the same output."""
    in_container = str(object_of(item.get("environment")).get("type")).startswith("container")
    return in_container or item.get("execution") == "server" or type_of(item) in ("clock_call", "program")


def is_call(item: Json) -> bool:
    """Return whether an item is a call that the client must answer."""
    kind = type_of(item)
    awaits = bool(item.get("call_id")) and not kind.endswith("_output") and not is_hosted(item)
    return awaits or kind in ("function_call", "custom_tool_call", "mcp_approval_request")


def is_text(part: Json) -> bool:
    return part.get("type") in TEXT_PARTS and isinstance(part.get("text"), str)


def texts_of(content: object) -> list[str]:
    return [content] if isinstance(content, str) else [part["text"] for part in objects_in(content) if is_text(part)]


def tool_name(namespace: object, name: object) -> str:
    """Return a tool's name within its namespace. A deferred function is called with its own name as its namespace."""
    return storable(f"{namespace}.{name}" if namespace and namespace != name else str(name))


def _reference_id(item: Json) -> str:
    """Return the id by which later items refer to this one. A result has none."""
    return "" if type_of(item).endswith("_output") else str(item.get("call_id") or item.get("id") or "")


def _dependencies(item: Json) -> set[str]:
    """Return the ids of the call that an item answers, the program that made it, and the request that approved it."""
    answered = type_of(item).endswith("_output") and item.get("call_id")
    named = (answered, object_of(item.get("caller")).get("caller_id"), item.get("approval_request_id"))
    return {str(reference) for reference in named if reference}


def _role(item: Json) -> str | None:
    kind = type_of(item)
    if kind == "message":
        return str(item["role"])
    if kind in MODEL_ITEMS or kind.endswith("_call") or is_hosted(item):
        return "assistant"
    return "tool" if kind.endswith("_output") or kind == "mcp_approval_response" else None


def _assistant_text(item: Json) -> str:
    if type_of(item) == "item_reference":
        # The provider holds its text, so its id stands for it.
        return "" if item["id"].startswith(REASONING_ID) else f"[{item['id']}]"
    return "".join(texts_of(item["content"])) if type_of(item) == "message" else ""


def _shell_output(output: object) -> list[str]:
    """Return what a shell's commands printed."""
    streams = (part.get(name) for part in objects_in(output) for name in ("stdout", "stderr"))
    return [text for text in streams if text and isinstance(text, str)]


def _arguments(call: Json) -> tuple[str, str]:
    given = next((call[name] for name in ARGUMENT_FIELDS if call.get(name) is not None), "")
    name = tool_name(call.get("namespace"), call.get("name") or type_of(call).removesuffix("_call"))
    return name, storable(given if isinstance(given, str) else dumps(given).decode())


def _attachment(part: Json) -> tuple[str, str]:
    kind = ATTACHMENTS[part["type"]]
    return attachment(kind, part.get("filename"), part.get(f"{kind}_url"))
