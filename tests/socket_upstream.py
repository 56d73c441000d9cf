"""The scripted LLM on WebSockets too. It answers the Responses API's turns, and echoes anything else."""

import json

from tests.responses_upstream import ResponsesUpstream, events_of, response
from tests.upstream import Received


class SocketUpstream(ResponsesUpstream):
    """On a socket, a reply may also be a list of events. A number among them closes the socket with that code."""

    def reset(self):
        super().reset()
        self.handshakes = []
        self.close_codes = []

    async def __call__(self, scope, receive, send):
        if scope["type"] != "websocket":
            return await super().__call__(scope, receive, send)
        await receive()
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        target = f"{scope['path']}?{scope['query_string'].decode()}".rstrip("?")
        self.handshakes.append(Received("GET", target, headers, b""))
        if headers.get("authorization", "").removeprefix("Bearer ") in self.refused_keys:
            await send({"type": "websocket.http.response.start", "status": 401, "headers": []})
            return await send({"type": "websocket.http.response.body", "body": b'{"error": {"message": "bad key"}}'})
        subprotocol = next(iter(scope["subprotocols"]), None)
        await send({"type": "websocket.accept", "subprotocol": subprotocol, "headers": [(b"x-request-id", b"r1")]})
        while (message := await receive())["type"] == "websocket.receive":
            if not scope["path"].endswith("/responses"):
                await send(message | {"type": "websocket.send"})
                continue
            for event in self._events(Received("SEND", target, headers, message["text"].encode())):
                if isinstance(event, int):
                    return await send({"type": "websocket.close", "code": event, "reason": "scripted"})
                await send({"type": "websocket.send", "text": json.dumps(event, indent=1)})
        return self.close_codes.append(message["code"])

    def _events(self, request):
        reply, asked = self._next(request), request.body
        if not isinstance(reply, list):
            scripted = response(reply) if isinstance(reply, str) else dict(reply)
            edit = scripted.pop("edit", list)
            reply = edit(events_of(self._response(scripted, asked)))
        lane = {"stream_id": asked["stream_id"]} if "stream_id" in asked else {}
        return [event if isinstance(event, int) else event | lane for event in reply]
