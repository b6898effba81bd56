"""Approval, recall, edits and schedules through each interface: `python -m benchmarks.features`.

The model is instant and the store is SQLite, so these are the runtime's own times.
"""

import json
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import anyio

from benchmarks.recall import ROOM, buried
from benchmarks.server import SERVE, running
from chimein import Runtime
from chimein.config import load_config
from chimein.stores import open_journal

SIZES, ROUNDS = (100, 10_000), 5
CONFIG = """
url: {url}
group: true
agents:
  - name: Ada
    delegates: [{{name: deploy, description: Deploys a service., answer: Deployed., side_effects: true}}]
"""
ACTION, QUESTION = "Ada, deploy the payments service", "Ada, who mentioned the boiler?"


class Times(defaultdict[str, list[float]]):
    @contextmanager
    def of(self, step: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self[step].append(1000 * (time.perf_counter() - began))


def _old_ids() -> list[str]:
    """A room's first messages, since deleting one means reading all that follow it."""
    return [str(1 + 2 * number) for number in range(ROUNDS)]


async def _in_python(config: Path, store: Path, times: Times) -> None:
    bot = load_config(config)
    async with Runtime(url=bot.url, store=store, **bot.room_settings()) as runtime:
        room = await runtime.room(ROOM, bot.build_agents())
        for id in _old_ids():
            with times.of("recall"):
                assert "response" in [event.type async for event in await room.say("sam", QUESTION)]
            async for _ in await room.say("sam", ACTION):
                pass
            with times.of("approve"):
                assert "result" in [event.type async for event in await room.say("sam", "yes")]
            with times.of("schedule"):
                await room.schedule("Tea.", after=3600)
            with times.of("edit"):
                await room.edit(id, "Never mind.")
            with times.of("delete"):
                await room.delete(id)


async def _over_http(config: Path, store: Path, times: Times) -> None:
    async def call(method: str, path: str, **body: Any) -> Any:
        async with session.request(method, path, json=body or None) as reply:
            return await reply.json(content_type=None)

    async def wait_for(type: str) -> None:
        while (await events.receive_json(timeout=60))["type"] != type:
            pass

    async def say(text: str, until: str) -> None:
        await call("POST", "messages", speaker="sam", text=text)
        await wait_for(until)

    with running(*SERVE, "--config", config, "--store", store, "--port") as port:
        base = f"http://127.0.0.1:{port}/v1/rooms/{ROOM}/"
        async with aiohttp.ClientSession(base, raise_for_status=True) as session:
            events = await session.ws_connect("ws")
            for id in _old_ids():
                with times.of("recall"):
                    await say(QUESTION, "response")
                await say(ACTION, "response")
                with times.of("approve"):
                    await say("yes", "result")
                await wait_for("response")
                with times.of("schedule"):
                    await call("POST", "schedules", text="Tea.", after=3600)
                with times.of("edit"):
                    await call("PATCH", f"messages/{id}", text="Never mind.")
                with times.of("delete"):
                    await call("DELETE", f"messages/{id}")


async def _in_a_pipe(config: Path, store: Path, times: Times) -> None:
    """`chimein chat` has no edits, and sets schedules only through a delegate."""

    def say(text: str, *until: str) -> None:
        print(f"sam: {text}", file=chat.stdin, flush=True)
        for type in until:
            next(line for line in chat.stdout if json.loads(line)["type"] == type)

    command = [sys.executable, "-m", "chimein", "chat", "--json", "--room", ROOM]
    command += ["--config", str(config), "--store", str(store)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as chat:  # noqa: ASYNC220
        for _ in range(ROUNDS):
            with times.of("recall"):
                say(QUESTION, "response")
            say(ACTION, "response")
            with times.of("approve"):
                say("yes", "result", "response")
        chat.communicate()


async def _fill(store: Path, size: int) -> None:
    async with open_journal(str(store)) as journal:
        await journal.append(buried([], size))


def main() -> None:
    ways = {"Python": _in_python, "HTTP": _over_http, "Command line": _in_a_pipe}
    with TemporaryDirectory() as folder, running(sys.executable, "-m", "benchmarks.server_model") as port:
        config = Path(folder, "bot.yaml")
        config.write_text(CONFIG.format(url=f"http://127.0.0.1:{port}/v1"), encoding="utf-8")
        for size in SIZES:
            anyio.run(_fill, filled := Path(folder, f"{size}.db"), size)
            for name, play in ways.items():
                anyio.run(
                    play, config, shutil.copy(filled, Path(folder, f"{name}-{size}.db")), times := Times(list)
                )
                cells = (f"{step} {median(each):.1f} (first {each[0]:.0f})" for step, each in times.items())
                print(f"{name}, {size:,} messages, in ms:", ", ".join(cells), flush=True)


if __name__ == "__main__":
    main()
