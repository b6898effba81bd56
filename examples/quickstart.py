"""One agent with one delegate, on the default model: `python examples/quickstart.py`."""

import anyio

from chimein import Agent, Delegate, Runtime


async def weather(question: str) -> str:
    """Current weather and forecasts."""
    return "Rain until noon."  # A real one would call a weather service.


async def main() -> None:
    forecasts = Delegate(weather, examples=["Will it be windy this evening?", "How warm is it in Rome?"])
    ada = Agent("Ada", "Help the household.", delegates=[forecasts])
    async with Runtime() as runtime:
        room = await runtime.room("kitchen", agents=[ada])
        for speaker, text in [("sam", "Lee, seen my keys?"), ("lee", "Ada, do I need an umbrella?")]:
            async for event in await room.say(speaker, text):
                if event.type != "delta":
                    print(event)


if __name__ == "__main__":
    anyio.run(main)
