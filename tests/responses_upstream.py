"""The scripted LLM, speaking the Responses API too. It keeps what it stores, as OpenAI does."""

import json

from tests.upstream import Raw, ScriptedUpstream, failure

USAGE = {
    "input_tokens": 11,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 7,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 18,
}
PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}


def output_text(text, **fields):
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []} | fields


def message(*parts):
    content = [output_text(each) if isinstance(each, str) else each for each in parts]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content}


def reasoning(*summaries, **fields):
    return {"type": "reasoning", "summary": [{"type": "summary_text", "text": each} for each in summaries]} | fields


def function_call(call_id, name="look_up", arguments='{"q": "x"}'):
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments, "status": "completed"}


def response(*items, **top):
    """For the script. The upstream adds the ids, and what it echoes of the request."""
    return {"output": [message(each) if isinstance(each, str) else each for each in items]} | top


def frame(event):
    return f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def events_of(body):
    """Cuts a response into events, as OpenAI does."""
    events = []

    def emit(name, **fields):
        events.append({"type": f"response.{name}", "sequence_number": len(events)} | fields)

    def deltas(name, text, **fields):
        for at in range(0, len(text), 3):
            emit(f"{name}.delta", delta=text[at : at + 3], **fields)

    def content(part, **place):
        field = "refusal" if part["type"] == "refusal" else "text"
        scored = {"logprobs": []} if part["type"] == "output_text" else {}
        emit("content_part.added", part=output_text("") if scored else part | {field: ""}, **place)
        deltas(part["type"], part[field], **place, **scored)
        for at, annotation in enumerate(part.get("annotations", [])):
            emit("output_text.annotation.added", annotation_index=at, annotation=annotation, **place)
        emit(f"{part['type']}.done", **{field: part[field]}, **place, **scored)
        emit("content_part.done", part=part, **place)

    def summary(part, **place):
        emit("reasoning_summary_part.added", part=part | {"text": ""}, **place)
        deltas("reasoning_summary_text", part["text"], **place)
        emit("reasoning_summary_text.done", text=part["text"], **place)
        emit("reasoning_summary_part.done", part=part, **place)

    for name in ("created", "in_progress"):
        emit(name, response=body | {"status": "in_progress", "output": [], "usage": None, "error": None})
    for index, item in enumerate(body["output"]):
        place = {"item_id": item["id"], "output_index": index}
        blank = {"content": [], "summary": [], "arguments": "", "input": "", "status": "in_progress"}
        emit("output_item.added", output_index=index, item={name: blank.get(name, item[name]) for name in item})
        for at, part in enumerate(item.get("summary", [])):
            summary(part, summary_index=at, **place)
        for at, part in enumerate(item.get("content", [])):
            content(part, content_index=at, **place)
        for kind, field in (("function_call", "arguments"), ("custom_tool_call", "input")):
            if item["type"] == kind:
                deltas(f"{kind}_{field}", item[field], **place)
                emit(f"{kind}_{field}.done", **{field: item[field]}, **place)
        emit("output_item.done", output_index=index, item=item)
    emit(body["status"], response=body)
    return events


class ResponsesUpstream(ScriptedUpstream):
    """A reply is a text or a `response`. In one, `edit` is a function that changes the list of its events."""

    def reset(self):
        super().reset()
        self.stored = {}

    def _rendered(self, reply, request):
        if request.method != "POST" or not request.target.partition("?")[0].endswith("/responses"):
            return super()._rendered(reply, request)
        reply, asked = reply(request) if callable(reply) else reply, request.body
        if isinstance(reply, Raw):
            return reply
        if refusal := self._refusal(asked):
            return refusal
        scripted = response(reply) if isinstance(reply, str) else dict(reply)
        edit = scripted.pop("edit", list)
        body = self._response(scripted, asked)
        if body["store"]:
            self.stored |= {each["id"]: each for each in (body, *body["output"])}
        if asked.get("stream") is True:
            return Raw([each if isinstance(each, bytes) else frame(each) for each in edit(events_of(body))])
        if asked.get("background"):
            body = body | {"status": "queued", "output": [], "usage": None}
        return Raw([json.dumps(body).encode()], headers={"content-type": "application/json"})

    def _refusal(self, asked):
        previous, items = asked.get("previous_response_id"), asked.get("input")
        if previous and str(previous) not in self.stored:
            return failure(400, f"Previous response with id '{previous}' not found.")
        for item in items if isinstance(items, list) else []:
            refers = isinstance(item, dict) and (item.get("type") == "item_reference" or item.keys() == {"id"})
            if refers and str(item.get("id")) not in self.stored:
                return failure(404, f"Item with id '{item.get('id')}' not found.")
        return None

    def _response(self, scripted, asked):
        number, conversation = len(self.requests), asked.get("conversation")
        output = [
            {"id": f"{PREFIXES.get(item['type'], 'item')}_{number}_{at}"} | item
            for at, item in enumerate(scripted["output"])
        ]
        echoed = {
            "model": "m",
            "instructions": None,
            "metadata": {},
            "parallel_tool_calls": True,
            "previous_response_id": None,
            "prompt_cache_key": None,
            "safety_identifier": None,
            "store": True,
            "tool_choice": "auto",
            "tools": [],
            "user": None,
        }
        body = {"id": f"resp_{number}", "object": "response", "created_at": 1, "status": "completed", "error": None}
        body |= {name: default if asked.get(name) is None else asked[name] for name, default in echoed.items()}
        if conversation:
            body["conversation"] = {"id": conversation} if isinstance(conversation, str) else conversation
        return body | {"usage": USAGE} | scripted | {"output": output}
