"""From the command to a first short answer with the default model, on a second start."""

import json
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import psutil

from benchmarks import llama_cpp
from benchmarks.common import Rows, cost
from chimein.engines import CPU_MODEL

QUESTION = "Ada, what is the capital of Portugal?"
LIMIT_SECONDS, PEAK_LIMIT = 12, 1.3


def _start() -> tuple[float, int, int]:
    """The seconds until the whole answer, the memory in use then, and the most that was in use."""
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "chimein", "chat", "--json", "--store", f"{folder}/rooms.db"]
        began = time.perf_counter()
        with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as chat:
            print(f"sam: {QUESTION}", file=chat.stdin, flush=True)
            ending = next(line for line in chat.stdout if json.loads(line)["type"] in ("response", "error"))
            seconds, running = time.perf_counter() - began, chat.memory_info().rss
            peak = _peak_bytes(chat.pid)
            chat.communicate()
    if "Lisbon" not in ending:
        raise RuntimeError(f"The answer was {ending}")
    return seconds, running, peak


def _peak_bytes(pid: int) -> int:
    """Only Linux tells."""
    with open(f"/proc/{pid}/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def _peer_seconds() -> float | None:
    if not (file := llama_cpp.gguf(CPU_MODEL, "Q4_K_M")):
        return None
    messages = [
        {"role": "system", "content": "You are Ada. /no_think"},
        {"role": "user", "content": QUESTION},
    ]
    began = time.perf_counter()
    with llama_cpp.serving(file, "--jinja") as url:
        llama_cpp.post(f"{url}/v1/chat/completions", messages=messages, temperature=0, max_tokens=12)
        return time.perf_counter() - began


def run(quick: bool) -> Rows:
    if sys.platform != "linux":
        return {}
    _start()  # It may have to download the model, and prepare its weights.
    seconds, running, peak = _start()
    rows = {
        "start": cost(seconds, LIMIT_SECONDS, "s; the peer is the limit"),
        "start: peak memory": cost(
            peak / 1e9, PEAK_LIMIT * running / 1e9, f"GB; the peer is {PEAK_LIMIT} times the running size"
        ),
    }
    if _peer_seconds() and (peer := _peer_seconds()):
        rows["start: llama.cpp"] = cost(seconds, peer, "s; the peer is its server, in Q4_K_M")
    return rows
