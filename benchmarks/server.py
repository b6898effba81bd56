"""Turns a second through the JoyVL interface, ours beside JoyVL's own, at 100 sessions.

Both get the same requests and call the same instant model over HTTP. Every reply is checked, and so is our
store. The row `server` is the geometric mean of new and long-lived sessions.
"""

import asyncio
import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import server_model
from benchmarks.peers import peer_python

SESSIONS = 100
START_SECONDS = 60
PEER_CYCLE = 100
PEER_CODE = ("--no-deps", "vllm-omni==0.30.0")
PEER_NEEDS = ("fastapi", "httpx", "openai", "pillow", "uvicorn[standard]")
SERVE = (sys.executable, "-m", "chimein", "serve")


@contextmanager
def running(*command: object) -> Iterator[int]:
    """Start a server on loopback. Its last argument is to be a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [*map(str, command), str(port)],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"DO_NOT_TRACK": "1", "CHIMEIN_API_KEY": ""},
        stdout=subprocess.DEVNULL,
    ) as process:
        try:
            _wait_for(process, port)
            yield port
        finally:
            process.terminate()


def _wait_for(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise RuntimeError(f"{process.args!r} did not start.")


def joyvl_environment() -> tuple[Path, str]:
    """An interpreter with what JoyVL needs, and the folder that holds its code."""
    find = "import sysconfig; print(sysconfig.get_path('purelib'))"
    code = subprocess.check_output([peer_python("joyvl-code", PEER_CODE), "-c", find], text=True).strip()
    return peer_python("joyvl", PEER_NEEDS), code


@contextmanager
def both_servers(store: Path) -> Iterator[tuple[int, int]]:
    """Our port and JoyVL's. Each server has its defaults, and both have one model."""
    python, code = joyvl_environment()
    joyvl = (python, "-m", "benchmarks.server_joyvl", code, "--host", "127.0.0.1")
    with running(sys.executable, "-m", "benchmarks.server_model") as model_port:
        url = f"http://127.0.0.1:{model_port}/v1"
        with (
            running(*SERVE, "--url", url, "--store", store, "--port") as ours,
            running(*joyvl, "--main-backend-url", url, "--port") as peer,
        ):
            yield ours, peer


def _exchange(session: str, turn: int) -> tuple[bytes, str]:
    """A frame, and the reply to expect. Turn 0 brings the query, and from then one turn in five speaks."""
    output = "</silence>" if turn < 0 or turn % 5 else f"</response> Visitor {turn} is at the door."
    parts: list[dict[str, Any]] = [{"type": "image_url", "image_url": {"url": server_model.frame(output)}}]
    if turn == 0:
        parts.append({"type": "text", "text": "Tell me when someone comes to the door."})
    body = json.dumps({"session_id": session, "messages": [{"role": "user", "content": parts}]})
    head = "POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json"
    return f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode(), output


async def _play(port: int, exchanges: list[tuple[bytes, str]]) -> None:
    """A bare client, since a real one would cost more than the servers do."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        for request, expected in exchanges:
            writer.write(request)
            _, body = await server_model.read_message(reader)
            if b'"choices"' not in body or json.loads(body)["choices"][0]["message"]["content"] != expected:
                raise AssertionError(f"Expected {expected!r} from port {port}, and got {body!r}.")


async def _turns_per_second(port: int, ages: list[int], turns: int) -> float:
    """Each session has seen as many frames as its age, and has its query, before the clock starts."""
    before = [[_exchange(f"s{n}", turn) for turn in range(-age, 1)] for n, age in enumerate(ages)]
    timed = [[_exchange(f"s{n}", turn + 1) for turn in range(turns)] for n in range(len(ages))]
    await asyncio.gather(*(_play(port, script) for script in before))
    began = time.perf_counter()
    await asyncio.gather(*(_play(port, script) for script in timed))
    return len(ages) * turns / (time.perf_counter() - began)


def _count_messages(store: Path) -> int:
    with closing(sqlite3.connect(store)) as db:
        return int(db.execute("SELECT count(*) FROM facts WHERE type = 'message'").fetchone()[0])


def _compare(ages: list[int], turns: int) -> tuple[float, float]:
    with TemporaryDirectory() as folder, both_servers(store := Path(folder, "rooms.db")) as ports:
        ours, peer = (asyncio.run(_turns_per_second(port, ages, turns)) for port in ports)
        if (stored := _count_messages(store)) != (sent := sum(age + 1 + turns for age in ages)):
            raise AssertionError(f"{stored} messages were stored, of {sent}.")
    return ours, peer


def run(quick: bool) -> dict[str, dict[str, Any]]:
    """JoyVL's prompt grows for 100 frames and starts again. Long-lived sessions spread over that cycle."""
    new = _compare([0] * SESSIONS, 20)
    old = _compare([n * PEER_CYCLE // SESSIONS for n in range(SESSIONS)], 10 if quick else 40)
    both = tuple(map(geometric_mean, zip(new, old, strict=True)))
    rates = {"server": both, "server: new sessions": new, "server: long-lived sessions": old}
    return {
        name: {"ours": ours, "peer": peer, "unit": "turns/s", "ratio": ours / peer}
        for name, (ours, peer) in rates.items()
    }
