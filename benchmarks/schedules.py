"""What waiting schedules cost a server that is doing something else: `python -m benchmarks.schedules`."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

import anyio

from benchmarks.common import seconds_until
from chimein import Agent, Runtime, ScriptedEngine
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


async def measure(label: str, store: str) -> None:
    engine, began = ScriptedEngine(["</response> Yes."] * TURNS), time.process_time()
    async with Runtime(engine, store=store) as runtime, Lobby(runtime, [Agent("Ada")]) as lobby:
        await anyio.sleep(5)
        started = time.process_time()
        await anyio.sleep(IDLE_SECONDS)
        idle = (time.process_time() - started) / IDLE_SECONDS
        async with lobby.visit("room 0") as visited:
            busy = time.process_time()
            line = "sam", "Ada, are you there?"
            turns = [await seconds_until(visited.room, line, "response") for _ in range(TURNS)]
            busy = (time.process_time() - busy) / TURNS
    print(
        f"{label}: {started - began:.2f} s of CPU to start, {idle:.3%} of a core when idle, "
        f"{1000 * statistics.median(turns):.2f} ms a turn, with {1000 * busy:.2f} ms of CPU"
    )


async def work(rooms: int, each: int, store: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = store or str(Path(folder, "rooms.db"))
        await fill(store, rooms, each)
        await measure(f"{rooms:,} rooms of {each:,} schedules", store)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.schedules", description=__doc__)
    parser.add_argument("--rooms", type=int, default=100_000)
    parser.add_argument("--each", type=int, default=1, help="schedules in each room")
    parser.add_argument("--store", help="an empty store; by default, a temporary SQLite file")
    options = parser.parse_args()
    anyio.run(work, options.rooms, options.each, options.store)
