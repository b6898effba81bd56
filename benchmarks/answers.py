"""How soon people get their answer over the exam, beside the plain bot on llama.cpp with 4-bit weights.

Both sides have the default model and a warm cache. Only lines that both deal with are compared.
"""

import sys
from collections.abc import Sequence
from statistics import mean

import anyio

from benchmarks import llama_cpp, rooms
from benchmarks.common import Rows, cost
from benchmarks.exam.marking import Mark
from chimein.engines import open_engine
from chimein.engines.opening import CPU_MODEL

# People leave longer than this between lines. We read chatter meanwhile, and the plain bot does nothing.
PAUSE_SECONDS = 0.5


def rows(ours: Sequence[Mark], peer: Sequence[Mark]) -> Rows:
    pairs = [(a.turn, b.turn) for a, b in zip(ours, peer, strict=True) if not a.line.needs_silence]
    answered = [(a.seconds, b.seconds) for a, b in pairs if a.said and b.said]
    found = {"answer_time": cost(*map(mean, zip(*answered, strict=True)), f"s, over {len(answered)} lines")}
    exam = rooms.rows(rooms.Totals.of(ours), rooms.Totals.of(peer))
    return found | {f"{name}: peer on llama.cpp": exam[name] for name in ("rooms_right", "rooms_mistakes")}


async def _sit(player: str, url: str | None, limit: int | None, pause: float) -> list[Mark]:
    async with await open_engine(None if url else CPU_MODEL, url=url) as engine:
        marks = await rooms.sit(engine, "held_back", player, limit=limit, show=False, pause=pause)
    print(f"Played by {player}:\n{rooms.summary(marks)}", file=sys.stderr)
    return marks


def run(quick: bool) -> Rows:
    if (file := llama_cpp.gguf(CPU_MODEL, "Q4_K_M")) is None:
        print("Skipped answer_time: see benchmarks/llama_cpp.py.", file=sys.stderr)
        return {}
    limit = rooms.QUICK_CONVERSATIONS if quick else None
    ours = anyio.run(_sit, "ours", None, limit, PAUSE_SECONDS)
    with llama_cpp.serving_with_tools(file) as url:
        return rows(ours, anyio.run(_sit, "plain", f"{url}/v1", limit, 0.0))
