"""`memoproxy graph stats`: the health of each owner's graph."""

import json
from collections.abc import Mapping
from urllib.parse import urlencode

from proxy.commands.connection import Target, connect

SECTIONS = ("structural", "temporal", "semantic")


def stats(owner: Mapping[str, str | None], target: Target, as_json: bool) -> None:
    query = urlencode({name: value for name, value in owner.items() if value})
    with connect(target, creating=True) as connection:
        results = connection.ask(f"/api/graph/stats?{query}", None, "when asked for its graphs")
    if as_json:
        print(json.dumps({"results": results}, ensure_ascii=False))
    elif not results:
        print("This key has no memories. Give your app's key with --key or OPENAI_API_KEY.")
    for each in () if as_json else results:
        kind, name = ("user", each["user_id"]) if each["user_id"] else ("space", each["space"])
        print(f"{kind} {name!r}, {each['queued']} jobs queued")
        for section in SECTIONS:
            print(f"  {section}")
            for figure, value in each[section].items():
                shown = (
                    ", ".join(f"{kind} {count}" for kind, count in value.items()) if isinstance(value, dict) else value
                )
                print(f"    {figure.replace('_', ' '):<18}{'-' if shown in (None, '') else shown}")
