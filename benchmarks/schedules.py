"""What waiting schedules cost a server that is doing something else: `python -m benchmarks.schedules`."""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import AsyncExitStack

import anyio

from benchmarks.common import seconds_until
from chimein import Agent, Room, Runtime, ScriptedEngine
from chimein.core.events import Scheduled
from chimein.server import Lobby
from chimein.stores import open_journal

TURNS = 300
IDLE_SECONDS = 35
"""Long enough to include one of the alarm's looks at the store."""


async def fill(store: str, rooms: int, each: int) -> None:
    dice, waiting = random.Random(0), iter(range(rooms))

    async def work() -> None:
        for number in waiting:
            name, due = f"room {number}", sorted(time.time() + dice.uniform(7200, 3e6) for _ in range(each))
            await journal.append([
                Scheduled(name, 0, seq, id=str(seq), agent="Ada", text="Tea.", due=at, next_due=due[0])
                for seq, at in enumerate(due, 1)
            ])  # fmt: skip

    async with open_journal(store) as journal, anyio.create_task_group() as tasks:
        for _ in range(100):
            tasks.start_soon(work)


async def open_room(stack: AsyncExitStack, store: str) -> Room:
    runtime = await stack.enter_async_context(
        Runtime(ScriptedEngine(["</response> Yes."] * TURNS), store=store)
    )
    lobby = await stack.enter_async_context(Lobby(runtime, [Agent("Ada")]))
    return (await stack.enter_async_context(lobby.visit("room 0"))).room


async def cpu_while_sleeping(seconds: float) -> float:
    began = time.process_time()
    await anyio.sleep(seconds)
    return time.process_time() - began


async def compare(full: str, empty: str) -> None:
    async with AsyncExitStack() as stack:
        began = time.process_time()
        rooms = {"With them": await open_room(stack, full)}
        await anyio.sleep(10)
        print(f"Starting: {time.process_time() - began:.2f} s of CPU")
        print(f"Idle: {await cpu_while_sleeping(IDLE_SECONDS) / IDLE_SECONDS:.3%} of a core")
        rooms["With none"] = await open_room(stack, empty)
        times: dict[str, list[tuple[float, float]]] = {label: [] for label in rooms}
        for label in list(rooms) * TURNS:  # In turn, so that the machine's load falls on both alike.
            began = time.process_time()
            seconds = await seconds_until(rooms[label], ("sam", "Ada, are you there?"), "response")
            times[label].append((seconds, time.process_time() - began))
    for label, turns in times.items():
        wall, cpu = (1000 * statistics.median(each) for each in zip(*turns, strict=True))
        print(f"{label}: the median turn takes {wall:.2f} ms, and {cpu:.2f} ms of CPU")


async def work(rooms: int, each: int, stores: list[str] | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        full, empty = stores or (f"{folder}/full.db", f"{folder}/empty.db")
        await fill(full, rooms, each)
        await compare(full, empty)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.schedules", description=__doc__)
    parser.add_argument("--rooms", type=int, default=100_000)
    parser.add_argument("--each", type=int, default=1, help="schedules in each room")
    parser.add_argument("--stores", nargs=2, help="two empty stores; by default, temporary SQLite files")
    options = parser.parse_args()
    anyio.run(work, options.rooms, options.each, options.stores)
