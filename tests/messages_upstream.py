"""The scripted LLM behind the Messages API. It is as strict about a request as Anthropic is."""

import hashlib
import json

from tests.upstream import Raw, ScriptedUpstream

USAGE = {"input_tokens": 11, "cache_read_input_tokens": 3, "output_tokens": 7, "service_tier": "standard"}
THINKING = ("thinking", "redacted_thinking")
JSON = {"content-type": "application/json"}


def text(words, **more):
    return {"type": "text", "text": words} | more


def thinking(words="Let me see."):
    """It is signed when it is sent."""
    return {"type": "thinking", "thinking": words, "signature": ""}


def tool_use(call_id, name="look_up", **given):
    return {"type": "tool_use", "id": call_id, "name": name, "input": given}


def tool_result(call_id, content="Found."):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def message(*blocks, stop=None, **top):
    content = [text(each) if isinstance(each, str) else each for each in blocks]
    stop = stop or ("tool_use" if any(each["type"] == "tool_use" for each in content) else "end_turn")
    body = {"id": "msg_upstream", "type": "message", "role": "assistant", "model": "m", "content": content}
    return body | {"stop_reason": stop, "stop_sequence": None, "usage": USAGE} | top


def refusal(status, words="no", kind="invalid_request_error", **headers):
    body = {"type": "error", "error": {"type": kind, "message": words}}
    return Raw([json.dumps(body).encode()], status, JSON | headers)


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields, ensure_ascii=False)}\n\n".encode()


def events_of(body):
    """Cuts a message into events, as Anthropic does."""
    ending = {name: body[name] for name in ("stop_reason", "stop_sequence")}
    begun = body | dict.fromkeys(ending) | {"content": [], "usage": body["usage"] | {"output_tokens": 1}}
    events = [event("message_start", message=begun), event("ping")]
    for index, block in enumerate(body["content"]):
        blank, deltas = {}, []
        if block["type"] == "text":
            blank = {"text": ""} | ({"citations": []} if block.get("citations") else {})
            deltas = [{"type": "citations_delta", "citation": each} for each in block.get("citations") or ()]
            deltas += _pieces("text_delta", "text", block["text"])
        elif block["type"] == "thinking":
            blank = {"thinking": "", "signature": ""}
            deltas = _pieces("thinking_delta", "thinking", block["thinking"])
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif "input" in block:
            blank, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": ""}]
            deltas += _pieces("input_json_delta", "partial_json", json.dumps(block["input"]) if block["input"] else "")
        events.append(event("content_block_start", index=index, content_block=block | blank))
        events += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
        events.append(event("content_block_stop", index=index))
    usage = {"output_tokens": body["usage"]["output_tokens"], "input_tokens": None}
    return [*events, event("message_delta", delta=ending, usage=usage), event("message_stop")]


def as_read(messages):
    """What the model reads: neither the marks, nor whether a text came as a string."""
    return [
        {"role": each["role"], "content": [_unmarked(block) for block in _blocks(each["content"])]} for each in messages
    ]


def _pieces(kind, name, whole):
    return [{"type": kind, name: whole[at : at + 3]} for at in range(0, len(whole), 3)]


def _blocks(content):
    return [text(content)] if isinstance(content, str) else content


def _unmarked(block):
    return {name: value for name, value in block.items() if name != "cache_control" and value is not None}


def _signature(asked, at, block):
    before = [as_read([{"role": "system", "content": asked.get("system", [])}, *asked["messages"][:at]])]
    before += [[_unmarked(each) for each in asked.get("tools", [])], block["thinking"]]
    return hashlib.sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()[:24]


def _faults(asked):
    if json.dumps(asked).count('"cache_control": {"type"') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    messages, turn = as_read(asked["messages"]), 0
    for at, each in enumerate(messages):
        kinds = [block["type"] for block in each["content"]]
        if not kinds:
            yield f"messages.{at}: all messages must have non-empty content"
        if "tool_result" in kinds[kinds.count("tool_result") :]:
            yield f"messages.{at}: `tool_result` blocks must come first in their message"
        if each["role"] == "user" and "tool_result" not in kinds:
            turn = at + 1
        for index, block in enumerate(each["content"]):
            if block["type"] == "text" and not block["text"].strip():
                yield f"messages.{at}.content.{index}: text content blocks must be non-empty"
            if block["type"] == "thinking" and block["signature"] != _signature(asked, at, block):
                yield f"messages.{at}.content.{index}: Invalid `signature` in `thinking` block"
    enabled = asked.get("thinking", {}).get("type") == "enabled"
    if enabled and turn < len(messages) and (found := messages[turn]["content"][0]["type"]) not in THINKING:
        yield (
            f"messages.{turn}.content.0.type: Expected `thinking` or `redacted_thinking`, but found `{found}`. "
            "When `thinking` is enabled, a final `assistant` message must start with a thinking block."
        )


class MessagesUpstream(ScriptedUpstream):
    """A request that it finds fault with goes to `refused`, not `requests`, and takes nothing from the script."""

    def reset(self):
        super().reset()
        self.refused = []

    def _next(self, request):
        if request.headers.get("x-api-key") in self.refused_keys:
            (self.probes if request.target == "/v1/models" else self.requests).append(request)
            return refusal(401, "invalid x-api-key", "authentication_error")
        if _creates(request):
            try:
                fault = next(_faults(request.body), None)
            except (TypeError, AttributeError, LookupError):
                fault = "The request is malformed."
            if fault:
                self.refused.append(request)
                return refusal(400, fault)
        return super()._next(request)

    def _rendered(self, reply, request):
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Raw) or not _creates(request):
            return super()._rendered(reply, request)
        asked = request.body
        thinks = asked.get("thinking", {}).get("type", "disabled") != "disabled"
        body = message(*[thinking()][:thinks], reply) if isinstance(reply, str) else reply
        content = [
            each | {"signature": _signature(asked, None, each)} if each["type"] == "thinking" else each
            for each in body["content"]
            if thinks or each["type"] not in THINKING
        ]
        body = body | {"content": content}
        return Raw(events_of(body)) if asked.get("stream") else Raw([json.dumps(body).encode()], headers=JSON)


def _creates(request):
    return request.method == "POST" and request.target.partition("?")[0] == "/v1/messages"
