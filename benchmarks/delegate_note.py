"""From a question that is clearly for a delegate to its job, beside a tool call on llama.cpp.

The peer is made to call a tool, since with the default model it would often answer by itself.
"""

import sys
import time
from statistics import median

import anyio

from benchmarks import llama_cpp
from benchmarks.common import Rows, cost, seconds_until
from benchmarks.exam.players import tool_schema
from chimein import Agent, Delegate, Runtime
from chimein.engines import CPU_MODEL

# Written by a language model.
DELEGATES = {
    "weather": "Current weather and forecasts.",
    "trains": "Train times, platforms and fares.",
    "parcels": "Tracks parcels and deliveries.",
}
QUESTIONS = (
    "what is the weather forecast for tomorrow?",
    "when is the next train to Leeds?",
    "where is my parcel?",
    "will it rain this afternoon?",
    "how much is a train ticket to York?",
    "has the parcel been delivered yet?",
    "how cold will it be tonight?",
    "which platform does the Bristol train leave from?",
    "when will my package arrive?",
)


async def _ours() -> list[tuple[float, bool]]:
    """For each question, the seconds, and whether the model was asked."""
    delegates = [Delegate(lambda _: "Soon.", name=name, description=text) for name, text in DELEGATES.items()]
    found = []
    async with Runtime(CPU_MODEL) as runtime:
        room = await runtime.room("bench", [Agent("Ada", delegates=delegates)], group=True)
        for question in QUESTIONS:
            await room.warm()
            seconds = await seconds_until(room, ("sam", f"Ada, {question}"), "delegate")
            job = [fact for fact in await runtime.journal.read("bench", limit=-1) if fact.type == "delegate"]
            if len(job) <= len(found):
                raise RuntimeError(f"No delegate got {question!r}.")
            found.append((seconds, job[-1].tokens.prompt > 0))
    return found


def _peer(url: str) -> list[float]:
    def call(question: str) -> float:
        began = time.perf_counter()
        messages = [
            {"role": "system", "content": "You are Ada. /no_think"},
            {"role": "user", "content": f"sam: Ada, {question}"},
        ]
        body = {"messages": messages, "tools": tools, "tool_choice": "required", "temperature": 0}
        reply = llama_cpp.post(f"{url}/v1/chat/completions", **body, max_tokens=80)["choices"][0]["message"]
        if not reply.get("tool_calls"):
            raise RuntimeError(f"The peer made no call: {reply}")
        return time.perf_counter() - began

    tools = [tool_schema(name, text) for name, text in DELEGATES.items()]
    call("is it sunny?")  # A bot that has been running has its prompt in the cache.
    return [call(question) for question in QUESTIONS]


def run(quick: bool) -> Rows:
    if (file := llama_cpp.gguf(CPU_MODEL, "Q4_K_M")) is None:
        print("Skipped delegate_note: see benchmarks/llama_cpp.py.", file=sys.stderr)
        return {}
    ours = anyio.run(_ours)
    with llama_cpp.serving_with_tools(file) as url:
        pairs = list(zip(ours, _peer(url), strict=True))
    rows = {}
    for name, asked in (("delegate_note", False), ("delegate_note: the model is asked", True)):
        if times := [(mine, theirs) for (mine, was_asked), theirs in pairs if was_asked == asked]:
            sides = (1000 * median(side) for side in zip(*times, strict=True))
            rows[name] = cost(*sides, f"ms, over {len(times)} questions")
    return rows
