"""CPU for one turn with an instant model: in memory beside autogen-core, stored beside LangGraph."""

import time
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import anyio

from benchmarks.common import Rows, chatter, cost
from benchmarks.peers import ask_peer, peer_python
from chimein import Agent, Runtime
from chimein.engines import Emit, Engine, Request
from chimein.parsers import Content

PEERS = ("autogen-core==0.7.5", "langgraph>=1.3,<2", "langgraph-checkpoint-sqlite")
REPLY = "It should be ready by noon."
HISTORIES = (10, 1000)
TIMED = 20


class Instant(Engine):
    name = "instant"

    async def generate(self, request: Request, emit: Emit) -> bool:
        emit(Content(f"</response> {REPLY}"))
        return True


async def _ours(lines: list[tuple[str, str]], history: int, store: str | None) -> float:
    async with Runtime(Instant(), store=store) as runtime:
        room = await runtime.room("bench", [Agent("Ada")])
        for index, line in enumerate(lines):
            if index == history:
                began = time.process_time()
            if [event async for event in await room.say(*line)][-1].type not in ("response", "summary"):
                raise AssertionError(f"No answer to {line}.")
        return (time.process_time() - began) / TIMED


def run(quick: bool) -> Rows:
    python, rows = peer_python("agents", PEERS), {}
    for name, peer in (("turn_overhead", "autogen"), ("durable_turn", "langgraph")):
        pairs = []
        for history in HISTORIES:
            # Every line is for the agent, since the peers answer every line.
            lines = [(speaker, f"Ada, can you help? {text}") for speaker, text in chatter(history + TIMED)]
            rounds = []
            for _ in range(2 if quick else 5):
                with TemporaryDirectory() as folder:
                    ours = anyio.run(
                        _ours, lines, history, f"{folder}/ours.db" if peer == "langgraph" else None
                    )
                    task = {
                        "peer": peer,
                        "lines": lines,
                        "history": history,
                        "reply": REPLY,
                        "folder": folder,
                    }
                    rounds.append((ours, ask_peer(python, "benchmarks.overhead_peers", task)))
            pairs.append(best := [min(side) * 1e6 for side in zip(*rounds, strict=True)])
            rows[f"{name}: {history} turns"] = cost(best[0], best[1], "CPU µs a turn")
        ours, theirs = map(geometric_mean, zip(*pairs, strict=True))
        rows[name] = cost(ours, theirs, "CPU µs a turn")
    return rows
