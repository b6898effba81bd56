"""Rooms on one vLLM server, beside JoyVL's loop and a streaming chat call.

Start a server with prefix caching and a context of 8,192 tokens or more, which JoyVL's prompts need. Put its
/v1 base in CHIMEIN_VLLM_URL. The peers are given our decisions, and write as many tokens as we did, so that
neither side gains from what the model happens to say.
"""

import os
import re
import sys
import time
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any
from urllib.request import urlopen
from uuid import uuid4

import anyio

from benchmarks.common import Rows, always_silent, chatter, cost, logs, seconds_until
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
MESSAGES = 80
ENGINE_MS = "engine ms a message"
SIDES = ("ours", "peer")


def _fresh_agent() -> Agent:
    """Its prompt is unlike any in the server's cache."""
    return Agent("Ada", f"Room {uuid4().hex[:8]}.", max_tokens=24)


def _engine_seconds(url: str) -> float:
    """The server's total time in prefill and decode, once it is idle."""
    while True:
        time.sleep(0.1)
        with urlopen(url.removesuffix("/").removesuffix("/v1") + "/metrics") as reply:
            metrics = reply.read().decode()

        def total(name: str, metrics: str = metrics) -> float:
            return sum(map(float, re.findall(rf"^vllm:{name}\{{.*\}} (\S+)$", metrics, re.MULTILINE)))

        if not total("num_requests_running") + total("num_requests_waiting"):
            return total("request_inference_time_seconds_sum")


async def _idle(url: str) -> float:
    return await anyio.to_thread.run_sync(_engine_seconds, url)


async def _room_cost(
    engine: TokenEngine, url: str, lines: list[tuple[str, str]], **settings: Any
) -> tuple[float, list[str]]:
    """Our engine ms a message, and each decision as JoyVL's model would write it."""
    outputs = []
    async with Runtime(engine, **settings) as runtime:
        room = await runtime.room("bench", [_fresh_agent()])
        await room.warm()
        began = await _idle(url)
        for line in lines:
            said = [event.text async for event in await room.say(*line) if event.type == "response"]
            outputs.append(f"{RESPONSE} {said[0]}" if said else SILENCE)
            await _idle(url)  # People are slower than the engine, so deferred prefill runs when it is due.
        await room.warm()
        return (await _idle(url) - began) / len(lines) * 1000, outputs


async def _joyvl_cost(
    engine: TokenEngine, url: str, lines: list[tuple[str, str]], outputs: list[str]
) -> float:
    tokens = [len(engine.template.tokens.encode(output)) + 1 for output in outputs]
    python, code = joyvl_environment()
    task = {"code": code, "url": url, "model": engine.name, "nonce": uuid4().hex[:8]}
    ask_peer(python, "benchmarks.on_vllm_joyvl", task | {"turns": [(("sam", "Hello"), SILENCE, 1)]})
    began = await _idle(url)
    ask_peer(
        python, "benchmarks.on_vllm_joyvl", task | {"turns": list(zip(lines, outputs, tokens, strict=True))}
    )
    return (await _idle(url) - began) / len(lines) * 1000


async def _name_gated_cost(
    engine: TokenEngine, url: str, lines: list[tuple[str, str]], outputs: list[str]
) -> float:
    """A bot that is called only for lines with its name, and so misses the others that we answer."""
    server = Server(url)
    history = [{"role": "system", "content": f"You are Ada, in group chat {uuid4().hex[:8]}."}]
    unread, began = [], await _idle(url)
    for line, output in zip(lines, outputs, strict=True):
        unread.append(": ".join(line))
        if re.search(r"\bada\b", line[1], re.IGNORECASE):
            history.append({"role": "user", "content": "\n".join(unread)})
            reply, unread = output.removeprefix(RESPONSE), []
            await _streamed(server, engine.name, history, len(engine.template.tokens.encode(reply)))
            history.append({"role": "assistant", "content": reply})
    await server.aclose()
    return (await _idle(url) - began) / len(lines) * 1000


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
    return (stamps[0] if stamps else time.perf_counter()) - began


async def _first_word(engine: TokenEngine, url: str, log: Path, rounds: int) -> Rows:
    """The peer makes a call for every message, as it must in order to decide, which keeps its cache warm."""
    server, ours, paced, at_once = Server(url), [], [], []
    rule = f"You are Ada, in group chat {uuid4().hex[:8]}. If a message is not for you, reply {SILENCE}"
    history = [{"role": "system", "content": rule}]
    asides = [line for line in chatter(400, log) if "ada" not in line[1].lower()]
    async with Runtime(engine, decide=lambda situation: situation.text.startswith("Ada, ")) as runtime:
        room = await runtime.room("bench", [_fresh_agent()])
        await room.warm()
        await _streamed(server, engine.name, [*history, {"role": "user", "content": "Hello"}], 1)
        for number, question in enumerate(QUESTIONS[:rounds]):
            lines = [*asides[number * CHATTER_BETWEEN :][:CHATTER_BETWEEN], ("sam", f"Ada, {question}")]
            waits = []
            for line in lines:
                await _idle(url)
                waits.append(await seconds_until(room, line, "delta", "response"))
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


async def _on_log(engine: TokenEngine, url: str, log: Path, quick: bool) -> Rows:
    lines = chatter(20 if quick else MESSAGES, log)
    ours, outputs = await _room_cost(engine, url, lines)
    return {
        "room_cost": cost(ours, await _joyvl_cost(engine, url, lines, outputs), ENGINE_MS),
        "room_cost: peer answers to its name": cost(
            ours, await _name_gated_cost(engine, url, lines, outputs), ENGINE_MS
        ),
        **await _first_word(engine, url, log, 3 if quick else len(QUESTIONS)),
    }


async def _run(url: str, quick: bool) -> Rows:
    async with await open_engine(url=url, backend="vllm") as engine:
        assert isinstance(engine, TokenEngine)
        by_log = {log.stem: await _on_log(engine, url, log, quick) for log in logs()}
        lines = chatter(10 if quick else 20)
        ours, outputs = await _room_cost(engine, url, lines, decide=always_silent, markers=True)
        rows = {"silent_turn": cost(ours, await _joyvl_cost(engine, url, lines, outputs), ENGINE_MS)}
    for name, first in next(iter(by_log.values())).items():
        sides = (geometric_mean([max(each[name][side], 1e-9) for each in by_log.values()]) for side in SIDES)
        rows[name] = cost(*sides, first["unit"])
        rows |= {f"{name}, on {log}": each[name] for log, each in by_log.items() if len(by_log) > 1}
    return rows


def run(quick: bool) -> Rows:
    if url := os.environ.get("CHIMEIN_VLLM_URL"):
        return anyio.run(_run, url, quick)
    print("Skipped room_cost, silent_turn and first_word: set CHIMEIN_VLLM_URL.", file=sys.stderr)
    return {}
