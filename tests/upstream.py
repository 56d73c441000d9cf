"""The scripted LLM: the one part of the tests that is not real."""

import asyncio
import json
import threading
from collections import deque
from dataclasses import dataclass, field
from itertools import takewhile

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}


def completion(*messages, finish="stop", **top):
    messages = [{"content": each} if isinstance(each, str) else each for each in messages]
    choices = [
        {"index": index, "message": {"role": "assistant", "content": None} | message, "finish_reason": finish}
        for index, message in enumerate(messages)
    ]
    body = {"id": "chatcmpl-upstream", "object": "chat.completion", "created": 1, "model": "m"}
    return body | {"choices": choices, "usage": USAGE} | top


def tool_call(call_id, name="look_up", arguments='{"q": "x"}'):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def frame(value):
    return f"data: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}\n\n".encode()


def frames_of(body, with_usage=False):
    """Cuts a completion into chunks, as OpenAI does."""
    top = {name: value for name, value in body.items() if name not in ("choices", "usage")}
    top["object"] = "chat.completion.chunk"
    parts = []
    for choice in body["choices"]:
        message = dict(choice["message"])
        deltas = [{"role": message.pop("role")}]
        for index, call in enumerate(message.pop("tool_calls", [])):
            arguments = call["function"]["arguments"]
            deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
            deltas += [{"tool_calls": [{"index": index, "function": {"arguments": each}}]} for each in arguments]
        for name, value in message.items():
            pieces = [value[at : at + 3] for at in range(0, len(value), 3)] if isinstance(value, str) else [value]
            deltas += [{name: piece} for piece in pieces]
        own = {"index": choice["index"], "finish_reason": None}
        parts += [own | {"delta": delta} for delta in deltas]
        for token in (choice.get("logprobs") or {}).get("content", []):
            parts.append(own | {"delta": {}, "logprobs": {"content": [token]}})
        parts.append({name: choice[name] for name in choice if name not in ("message", "logprobs")} | {"delta": {}})
    chunks = [top | {"choices": [part]} for part in parts]
    if with_usage:
        chunks.append(top | {"choices": [], "usage": body["usage"]})
    return [*map(frame, chunks), frame("[DONE]")]


@dataclass
class Raw:
    """A reply, packet by packet. An event among the packets holds back the rest until it is set."""

    packets: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})
    drop: bool = False


def failure(status, message="no", **headers):
    body = json.dumps({"error": {"message": message, "type": "scripted", "param": None, "code": None}})
    return Raw([body.encode()], status, {"content-type": "application/json"} | headers)


@dataclass
class Held:
    """A reply that does not start until `release` is set."""

    reply: object = None
    release: threading.Event = field(default_factory=threading.Event)


@dataclass
class Received:
    method: str
    target: str
    headers: dict
    raw: bytes
    abandoned: threading.Event = field(default_factory=threading.Event)

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


class ScriptedUpstream:
    """Gives the replies in `script` in turn, and after those "Reply 1.", "Reply 2." and so on."""

    def __init__(self):
        self.url = None
        self.reset()

    def reset(self):
        self.script = deque()
        self.requests = []
        self.probes = []
        self.refused_keys = set()

    @property
    def last(self):
        return self.requests[-1]

    def will(self, *replies):
        self.script.extend(replies)

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        raw, more = b"", True
        while more:
            message = await receive()
            raw, more = raw + message.get("body", b""), message.get("more_body")
        target = (scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")).decode()
        request = Received(scope["method"], target, {k.decode(): v.decode() for k, v in scope["headers"]}, raw)
        left = asyncio.create_task(receive())

        async def wait_for(event):
            while not event.is_set() and not left.done():  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            if not event.is_set():
                request.abandoned.set()

        reply = self._next(request)
        if isinstance(reply, Held):
            await wait_for(reply.release)
            reply = reply.reply or "Held reply."
        reply = self._rendered(reply, request)
        headers = [(name.replace("_", "-").encode(), value.encode()) for name, value in reply.headers.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        for packet in takewhile(lambda _: not left.done(), reply.packets):
            if isinstance(packet, threading.Event):
                await wait_for(packet)
            else:
                await send({"type": "http.response.body", "body": packet, "more_body": True})
                await asyncio.sleep(0)
        # uvicorn cuts the connection of a reply that is left unfinished.
        if reply.drop:
            await asyncio.sleep(0.05)
        else:
            await send({"type": "http.response.body"})
        left.cancel()

    def _next(self, request):
        listing = request.target == "/v1/models"
        (self.probes if listing else self.requests).append(request)
        if request.headers.get("authorization", "").removeprefix("Bearer ") in self.refused_keys:
            return failure(401, "bad key")
        if listing:
            return {"object": "list", "data": [{"id": "m", "object": "model"}]}
        return self.script.popleft() if self.script else f"Reply {len(self.requests)}."

    def _rendered(self, reply, request):
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, Raw):
            return reply
        body = completion(reply) if isinstance(reply, str) else reply
        asked = request.body if "/chat/completions" in request.target and request.raw.startswith(b"{") else {}
        if asked.get("stream") is True:
            return Raw(frames_of(body, (asked.get("stream_options") or {}).get("include_usage")))
        return Raw([json.dumps(body).encode()], headers={"content-type": "application/json"})
