"""Rooms on one vLLM server, beside JoyVL's loop and a streaming chat call.

Start a server with prefix caching, and put its /v1 base in CHIMEIN_VLLM_URL. The peers are given our
decisions, and write as many tokens as we did, so that neither side gains from what the model happens to say.
"""

import os
import re
import sys
import time
from statistics import median
from typing import Any
from urllib.request import urlopen
from uuid import uuid4

import anyio

from benchmarks.common import Rows, always_silent, chatter, cost, seconds_until
from benchmarks.peers import ask_peer
from benchmarks.server import joyvl_environment
from chimein import Agent, Runtime, open_engine
from chimein.actions import RESPONSE, SILENCE
from chimein.engines.http import Server
from chimein.engines.token_level import TokenEngine

QUESTIONS = (
    "what is the capital of Kenya?",
    "who painted the Night Watch?",
    "how long should I boil an egg?",
    "which river runs through Vienna?",
    "when did the Roman Empire fall?",
    "what is the longest bone in the body?",
)
CHATTER_BETWEEN = 5


def _fresh_agent() -> Agent:
    """Its prompt is unlike any in the server's cache."""
    return Agent("Ada", f"Room {uuid4().hex[:8]}.", max_tokens=24)


def _engine_seconds(url: str) -> float:
    """The server's total time in prefill and decode, once it is idle."""
    while True:
        time.sleep(0.3)
        with urlopen(url.removesuffix("/").removesuffix("/v1") + "/metrics") as reply:
            metrics = reply.read().decode()

        def total(name: str, metrics: str = metrics) -> float:
            return sum(map(float, re.findall(rf"^vllm:{name}\{{.*\}} (\S+)$", metrics, re.MULTILINE)))

        if not total("num_requests_running") + total("num_requests_waiting"):
            return total("request_inference_time_seconds_sum")


async def _idle(url: str) -> float:
    return await anyio.to_thread.run_sync(_engine_seconds, url)


async def _room_cost(
    engine: TokenEngine, url: str, lines: list[tuple[str, str]], decide: Any
) -> dict[str, Any]:
    outputs = []
    async with Runtime(engine, decide=decide, markers=True) as runtime:
        room = await runtime.room("bench", [_fresh_agent()])
        await room.warm()
        began = await _idle(url)
        for line in lines:
            said = [event.text async for event in await room.say(*line) if event.type == "response"]
            outputs.append(f"{RESPONSE} {said[0]}" if said else SILENCE)
            await _idle(url)  # People are slower than the engine, so deferred prefill runs when it is due.
        await room.warm()
        ours = await _idle(url) - began
    tokens = [len(engine.template.tokens.encode(output)) + 1 for output in outputs]
    python, code = joyvl_environment()
    task = {"code": code, "url": url, "model": engine.name, "nonce": uuid4().hex[:8]}
    ask_peer(python, "benchmarks.on_vllm_joyvl", task | {"turns": [(("sam", "Hello"), SILENCE, 1)]})
    began = await _idle(url)
    ask_peer(
        python, "benchmarks.on_vllm_joyvl", task | {"turns": list(zip(lines, outputs, tokens, strict=True))}
    )
    return cost(
        ours / len(lines) * 1000, (await _idle(url) - began) / len(lines) * 1000, "engine ms a message"
    )


async def _streamed(server: Server, model: str, messages: list[dict[str, str]], tokens: int) -> float:
    """Seconds to the first text, which already shows that the reply is not the sentinel."""
    began, stamps = time.perf_counter(), []

    def take(choice: Any) -> bool:
        stamps.extend([time.perf_counter()] if choice["delta"].get("content") else [])
        return True

    body = {
        "model": model,
        "messages": messages,
        "max_tokens": tokens,
        "min_tokens": tokens,
        "temperature": 0,
    }
    await server.stream("chat/completions", body, take)
    return stamps[0] - began


async def _first_word(engine: TokenEngine, url: str, rounds: int) -> Rows:
    """The peer makes a call for every message, as it must in order to decide, which keeps its cache warm."""
    server, ours, paced, at_once = Server(url), [], [], []
    rule = f"You are Ada, in group chat {uuid4().hex[:8]}. If a message is not for you, reply {SILENCE}"
    history = [{"role": "system", "content": rule}]
    asides = [line for line in chatter(400) if "ada" not in line[1].lower()]
    async with Runtime(
        engine, decide=lambda situation: situation.text.startswith("Ada, "), markers=True
    ) as runtime:
        room = await runtime.room("bench", [_fresh_agent()])
        await room.warm()
        await _streamed(server, engine.name, [*history, {"role": "user", "content": "Hello"}], 1)
        for number, question in enumerate(QUESTIONS[:rounds]):
            lines = [*asides[number * CHATTER_BETWEEN :][:CHATTER_BETWEEN], ("sam", f"Ada, {question}")]
            waits = []
            for line in lines:
                await _idle(url)
                waits.append(await seconds_until(room, line, "delta"))
            ours.append(waits[-1])
            for speaker, text in lines:
                history.append({"role": "user", "content": f"{speaker}: {text}"})
                paced_wait = await _streamed(server, engine.name, history, 1)
                history.append({"role": "assistant", "content": SILENCE})
            paced.append(paced_wait)
            # A bot that is called only for questions has all the chatter still to read.
            unread = [
                *history[: -2 * len(lines)],
                {"role": "user", "content": "\n".join(map(": ".join, lines))},
            ]
            at_once.append(await _streamed(server, engine.name, unread, 1))
    await server.aclose()
    return {
        "first_word": cost(median(ours) * 1000, median(paced) * 1000, "ms"),
        "first_word: peer skips chatter": cost(median(ours) * 1000, median(at_once) * 1000, "ms"),
    }


async def _run(url: str, quick: bool) -> Rows:
    async with await open_engine(url=url, backend="vllm") as engine:
        assert isinstance(engine, TokenEngine)
        lengths = (20,) if quick else (40, 130)  # The longest has a summary.
        costs = {count: await _room_cost(engine, url, chatter(count), "blend") for count in lengths}
        return {
            **{f"room_cost: {count} messages": row for count, row in costs.items()},
            "room_cost": costs[lengths[-1]],
            "silent_turn": await _room_cost(engine, url, chatter(lengths[0] // 2), always_silent),
            **await _first_word(engine, url, 3 if quick else len(QUESTIONS)),
        }


def run(quick: bool) -> Rows:
    if url := os.environ.get("CHIMEIN_VLLM_URL"):
        return anyio.run(_run, url, quick)
    print("Skipped room_cost, silent_turn and first_word: set CHIMEIN_VLLM_URL.", file=sys.stderr)
    return {}
