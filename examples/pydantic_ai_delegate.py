"""Another framework's agent as a delegate: all it takes is an async function.

    pip install "pydantic-ai-slim[openai]"
    python examples/pydantic_ai_delegate.py http://127.0.0.1:8000/v1 MODEL

The URL is an OpenAI-compatible server with tool calling on. It plays Ada too.
"""

import sys
from datetime import date

import anyio
import pydantic_ai
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from chimein import Agent, Delegate, Job, Runtime


def days_between(start: date, end: date) -> int:
    """Count the days from one date to another."""
    return (end - start).days


def dates_delegate(model: Model) -> Delegate:
    planner = pydantic_ai.Agent(model, instructions="Answer in one sentence.", tools=[days_between])

    async def dates(question: str, job: Job) -> str:
        """Counts the days between dates."""
        job.progress("Counting")
        return (await planner.run(f"Today is {date.today()}. {question}")).output

    return Delegate(dates, examples=["How many days are there until 1 May?"], idempotent=True)


async def main(url: str, model: str) -> None:
    dates = dates_delegate(OpenAIChatModel(model, provider=OpenAIProvider(base_url=url)))
    async with Runtime(model, url=url) as runtime:
        room = await runtime.room("plans", agents=[Agent("Ada", delegates=[dates])])
        async for event in await room.say("Sam", "Ada, how many days is it from 3 March to 19 October?"):
            if event.type != "delta":
                print(event)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    anyio.run(main, *sys.argv[1:])
