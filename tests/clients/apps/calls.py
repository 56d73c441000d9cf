"""Lets a test call an app's functions: one JSON line in, one out."""

import json
import sys

outside = []


def _refuse_outside(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        outside.append(arguments[0])
        raise OSError(f"{arguments[0]} is not the proxy")


def serve(*functions):
    sys.addaudithook(_refuse_outside)
    named = {each.__name__: each for each in functions}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        result = named[name](*arguments)
        # A library may swallow the refusal.
        assert not outside, f"it tried to reach {outside}"
        print(json.dumps(result), flush=True)
