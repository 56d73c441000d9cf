import asyncio

from agents import Agent, Runner, function_tool
from calls import serve


@function_tool
def opening_hours(place: str) -> str:
    """When a place is open."""
    return f"The {place} opens at nine, behind the Zeppelin hangar."


MODEL = "gpt-4o-mini"
vet = Agent(name="vet", instructions="You advise on the health of pets.", model=MODEL)
assistant = Agent(
    name="assistant",
    instructions="You help with errands.",
    model=MODEL,
    tools=[opening_hours, vet.as_tool("ask_vet", "Puts a question to a vet.")],
    handoffs=[vet],
)
# The SDK keeps its connections between runs, so they need one loop.
loop = asyncio.Runner()


def run(text):
    result = loop.run(Runner.run(assistant, text))
    return [result.last_agent.name, result.final_output]


def run_streamed(text):
    async def read():
        result = Runner.run_streamed(assistant, text)
        events = [each.data async for each in result.stream_events() if each.type == "raw_response_event"]
        deltas = [each.delta for each in events if each.type == "response.output_text.delta"]
        return [result.last_agent.name, "".join(deltas)]

    return loop.run(read())


serve(run, run_streamed)
