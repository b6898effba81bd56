"""Costs that should stay flat. The "peer" of each row is its small case, or its limit."""

import gc
import subprocess
import sys
import time
import tracemalloc
from tempfile import TemporaryDirectory

import anyio

from benchmarks.common import Rows, chatter, cost
from benchmarks.overhead import Instant
from chimein import Agent, Room, Runtime

AGENTS = [Agent("Ada")]
ROOMS, ROOM_KILOBYTES, HELP_SECONDS = 10_000, 20, 0.3
SHORT, LONG = 100, 10_000


async def _talk(room: Room, lines: list[tuple[str, str]]) -> float:
    """CPU microseconds for each line."""
    began = time.process_time()
    for line in lines:
        async for _ in await room.say(*line):
            pass
    return (time.process_time() - began) / len(lines) * 1e6


async def _many_rooms() -> Rows:
    lines, opening = chatter(1000), [("sam", "Lee, seen my keys?"), ("lee", "Ada, what time is it?")]
    async with Runtime(Instant()) as runtime:
        alone = min([await _talk(await runtime.room(f"alone {n}", AGENTS), lines) for n in range(2)])
        gc.collect()
        tracemalloc.start()
        for number in range(ROOMS):
            await _talk(await runtime.room(str(number), AGENTS), opening)
            if number == ROOMS // 10 - 1:  # Tracing is slow, and a tenth of the rooms gives the figure.
                gc.collect()
                kilobytes = tracemalloc.get_traced_memory()[0] / (number + 1) / 1000
                tracemalloc.stop()
        crowded = min([await _talk(await runtime.room(f"crowded {n}", AGENTS), lines) for n in range(2)])
    return {
        "room_memory": cost(kilobytes, ROOM_KILOBYTES, "KB of Python objects a room; the peer is the limit"),
        "turn_among_rooms": cost(crowded, alone, f"CPU µs with {ROOMS:,} open; the peer is with none"),
    }


async def _long_room(store: str) -> Rows:
    lines, reopening = chatter(LONG), {}
    async with Runtime(Instant(), store=store) as runtime:
        await _talk(await runtime.room("short", AGENTS), lines[:SHORT])
        room = await runtime.room("long", AGENTS)
        early, *_, late = [await _talk(room, lines[start : start + 1000]) for start in range(0, LONG, 1000)]
        for name in ("short", "long") * 20:
            await (await runtime.room(name, AGENTS)).aclose()
            began = time.perf_counter()
            await runtime.room(name, AGENTS)
            reopening[name] = min(reopening.get(name, 1e9), (time.perf_counter() - began) * 1000)
    return {
        "turn_in_long_room": cost(late, early, "CPU µs in the tenth thousand; the peer is the first"),
        "reopen_long_room": cost(reopening["long"], reopening["short"], f"ms; the peer has {SHORT} messages"),
    }


def _help_seconds() -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "chimein", "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def run(quick: bool) -> Rows:
    rows = {"help": cost(min(_help_seconds() for _ in range(5)), HELP_SECONDS, "s; the peer is the limit")}
    with TemporaryDirectory() as folder:
        return rows | anyio.run(_many_rooms) | anyio.run(_long_room, f"{folder}/rooms.db")
