"""A room with three delegates: a function, a model with tools, and an MCP server.

Needs the "mcp" extra. People go on talking while the delegates work.

    python examples/three_delegates.py [MODEL]
"""

import sys
from pathlib import Path

import anyio

from chimein import Agent, Room, Runtime, calculator
from chimein.agents import McpServer, tool, tool_user, warm_router
from chimein.runtime.events import Delegation, Error, Event, Message, Progress, Response, Result

STOCK = {"mug": 143, "kettle": 12, "teapot": 58}
CHAT = [
    ("Sam", "Ada, how many kettles do we have in stock?"),
    ("Kim", "Sam, are you coming to lunch?"),
    ("Sam", "In a minute, Kim."),
    ("Kim", "Ada, which shelf is the book Middlemarch on?"),
    ("Lee", "Kim, save me a seat."),
    ("Lee", "Ada, what is 4817 times 362?"),
]


def count_stock(product: str) -> str:
    """Count how many of a product are in stock."""
    name = product.casefold().removesuffix("s")
    if name not in STOCK:
        raise ValueError(f"The products are: {', '.join(STOCK)}.")
    return f"{STOCK[name]} {name}s are in stock."


warehouse = tool_user(
    "warehouse",
    "Stock levels of the shop's products.",
    [tool(count_stock, read_only=True)],
    examples=["How many plates are in stock?"],
)
library = tool_user(
    "library",
    "Finds books in the office library.",
    mcp=[McpServer([sys.executable, str(Path(__file__).with_name("library_server.py"))], read_only=True)],
    examples=["Where is the book Ulysses?"],
)
ada = Agent("Ada", "Help the staff of a small shop.", delegates=[calculator, warehouse, library])


def show(event: Event) -> None:
    match event:
        case Message():
            print(f"{event.speaker}: {event.text}")
        case Response():
            print(f"{event.agent}: {event.text}")
        case Delegation():
            print(f"{event.agent}: {event.text}\n    [{event.job} to {event.to}] {event.question}")
        case Progress() | Result():
            print(f"    [{event.job}] {event.text}")
        case Error():
            print(f"    [error] {event.text}")


async def watch(room: Room) -> None:
    async for event in room.events(after=0):
        show(event)


async def main(model: str | None = None) -> None:
    async with Runtime(model) as runtime, anyio.create_task_group() as tasks:
        await warm_router(ada)
        room = await runtime.room("shop", agents=[ada])
        await room.warm()
        tasks.start_soon(watch, room)
        for speaker, text in CHAT:
            await room.say(speaker, text)
            await anyio.sleep(5)
        await room.settled()
        await room.aclose()


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:2])
