"""A companion in the manner of SiliconFriend (MemoryBank, arXiv 2305.10250), over a month of simulated days.

It starts a proxy of its own, on a clock that it sets. What the user comes back to stays, and the rest fades.
With no arguments, a stand-in for the LLM reads out what it was reminded of.

SiliconFriend is also tuned for an empathetic manner. companion_dialogues.jsonl has thirty model-written dialogues for
that, of which six show how to use what is recalled. With the extra `tune`:

    memoproxy tune --model HuggingFaceTB/SmolLM2-135M-Instruct --dialogues examples/companion_dialogues.jsonl \\
        --epochs 4 --batch-size 4 --output friend
    python examples/companion.py --adapter friend
"""

import argparse
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from fastapi import FastAPI

from proxy.app import create_app
from proxy.server import in_background
from proxy.services import open_services
from proxy.settings import Settings

DAY, START = 86_400, datetime(2026, 4, 1, 19, tzinfo=UTC).timestamp()
PERSONA = "You are a warm, attentive friend. Answer in one or two sentences."
DAYS = {
    0: ["Call me Lin. I'm allergic to sesame.", "My cat is called Miso.", "I live in Tartu."],
    1: ["The bus driver was whistling an opera tune.", "What is my cat called?"],
    4: ["Is Miso a good name for a cat?"],
    8: ["I moved to Porto because of a new job.", "How do I settle my cat in?"],
    12: ["I miss my old friends tonight."],
    16: ["Why did I move to Porto?", "Which toy would my cat like?"],
    30: ["What is my cat called?", "Where do I live?", "Suggest a snack."],
}


class Companion:
    def __init__(self, model: str) -> None:
        self.model, self.address, self.now = model, "", START

    def say(self, text: str) -> str:
        messages = [{"role": "system", "content": PERSONA}, {"role": "user", "content": text}]
        reply = self.send("/me/v1/chat/completions", {"model": self.model, "messages": messages})
        return str(reply["choices"][0]["message"]["content"])

    def sleep_until(self, day: int) -> None:
        self.now = START + day * DAY
        self.send("/api/consolidate", {})

    def memories(self, kind: str) -> list[Any]:
        listed = self.send(f"/api/memories?kind={kind}")["results"]
        return [each for each in reversed(listed) if each["role"] != "assistant"]

    def send(self, route: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'none')}"}
        with build_opener(ProxyHandler({})).open(Request(self.address + route, data, headers)) as response:
            return json.load(response)


def stand_in() -> FastAPI:
    app = FastAPI()

    @app.post("/v1/chat/completions")
    async def answer(body: dict[str, Any]) -> dict[str, Any]:
        lines = re.findall(r"^- [\d-]+, (?:I told you|about me): (.*)", body["messages"][-1]["content"], re.MULTILINE)
        return completion(f"(reminded of {', '.join(lines) or 'nothing'})")

    return app


def tuned_model(adapter: Path) -> FastAPI:
    """Serve an adapter on its base model, one request at a time. docs/tuning.md shows how real servers do it."""
    from proxy.tuning.folder import AdapterFolder
    from proxy.tuning.training.model import ChatModel

    app, model = FastAPI(), ChatModel(AdapterFolder(adapter).manifest().recipe.model, adapter)

    @app.post("/v1/chat/completions")
    async def answer(body: dict[str, Any]) -> dict[str, Any]:
        return completion(model.replies([body["messages"]], most_tokens=60)[0])

    return app


def completion(text: str) -> dict[str, Any]:
    return {"choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}


@contextmanager
def companion(upstream: str | None, model: str, adapter: Path | None) -> Iterator[Companion]:
    with ExitStack() as stack:
        url = upstream or stack.enter_context(in_background(tuned_model(adapter) if adapter else stand_in())) + "/v1"
        friend = Companion(model)
        settings = {
            "upstream": {"base_url": url},
            "storage": {"data_dir": stack.enter_context(TemporaryDirectory())},
            "server": {"deadline": 30},
            "cache": {"mode": "off"},
            # What is never recalled lasts a week or two, and each recall adds as much again.
            "memory": {"forget_below": 0.05, "time_scale": 2 * DAY},
        }
        services = stack.enter_context(open_services(Settings.model_validate(settings), lambda: friend.now))
        friend.address = stack.enter_context(in_background(create_app(services)))
        yield friend


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    llm = parser.add_mutually_exclusive_group()
    llm.add_argument("--upstream", metavar="URL", help="a real LLM, with OPENAI_API_KEY if that is set")
    llm.add_argument("--adapter", metavar="DIR", type=Path, help="an adapter from memoproxy tune, to run here")
    parser.add_argument("--model", default="gpt-4o-mini")
    options = parser.parse_args(arguments)
    with companion(options.upstream, options.model, options.adapter) as friend:
        for day, said in DAYS.items():
            before = {each["memory"] for each in friend.memories("message") if not each["memory"].endswith("?")}
            friend.sleep_until(day)
            print(f"\nDay {day}")
            for text in sorted(before - {each["memory"] for each in friend.memories("message")}):
                print(f"  faded:  {text}")
            for text in said:
                print(f"  Lin:    {text}\n  friend: {friend.say(text)}")
        friend.sleep_until(max(DAYS))
        print("\nFacts, with their retention")
        for each in friend.memories("fact"):
            print(f"  {each['retention']:.2f}  {each['memory']}{'' if each['current'] else ' (superseded)'}")
        print("\nThe summary of it all")
        print(*(each["memory"] for each in friend.memories("summary") if each["summary"]["level"] == "overall"))


if __name__ == "__main__":
    main()
