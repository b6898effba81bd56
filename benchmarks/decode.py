"""Writing and reading for one room, beside llama.cpp on the same model."""

import time
from pathlib import Path
from statistics import median

import anyio
from transformers import AutoTokenizer

from benchmarks import llama_cpp
from benchmarks.common import SMALL_MODEL, SPEED_MODEL, Rows, rate
from benchmarks.embedded import ROUNDS, Workload, time_ours, workload
from chimein import open_engine
from chimein.engines import CPU_MODEL
from chimein.engines.token_level import TokenEngine

FORMS = ("F16", "Q4_K_M")
# About what a turn reads.
READ_TOKENS = 100


def _passages(work: Workload) -> list[list[int]]:
    return [work.long_prompt[each * READ_TOKENS :][:READ_TOKENS] for each in range(ROUNDS)]


async def _ours(model: str, work: Workload, draft: str | None = None) -> dict[str, float]:
    async with await open_engine(model, backend="transformers", device="cpu", draft=draft) as engine:
        assert isinstance(engine, TokenEngine)
        await time_ours(engine, work.prompts[-1:], 2)
        written = [await time_ours(engine, [ids], work.tokens) for ids in work.prompts[:ROUNDS]]
        read = []
        for ids in _passages(work):
            began = time.perf_counter()
            await time_ours(engine, [ids], 1)
            read.append(READ_TOKENS / (time.perf_counter() - began))
    return {"decode": median(stamps.decode for stamps in written), "read": median(read)}


def _peer(file: Path, work: Workload) -> dict[str, float]:
    with llama_cpp.serving(file, "--parallel", "1") as url:
        written = [llama_cpp.complete(url, ids, work.tokens) for ids in work.prompts[:ROUNDS]]
        read = [llama_cpp.complete(url, ids, 1) for ids in _passages(work)]
    return {
        # The first token comes with the prompt, on both sides.
        "decode": median(1000 * (each["predicted_n"] - 1) / each["predicted_ms"] for each in written),
        "read": median(each["prompt_per_second"] for each in read),
    }


def run(quick: bool) -> Rows:
    rows: Rows = {}
    for model in (CPU_MODEL,) if quick else (CPU_MODEL, SPEED_MODEL):
        files = {form: file for form in FORMS if (file := llama_cpp.gguf(model, form))}
        if not files:
            print(f"Skipping {model}: see benchmarks/llama_cpp.py for what it needs.")
            continue
        work = workload(AutoTokenizer.from_pretrained(model), 24 if quick else 40)
        ours = anyio.run(_ours, model, work)
        if model == SPEED_MODEL:  # No small model shares the other's tokenizer.
            ours["drafted"] = anyio.run(_ours, model, work, SMALL_MODEL)["decode"]
        name = Path(model).name.removesuffix("-Instruct")
        for form, file in files.items():
            peer = _peer(file, work)
            for kind, value in ours.items():
                theirs = peer.get(kind, peer["decode"])
                rows[f"{kind}: {name} {form}"] = rate(value, theirs, "tokens/s; the peer is llama.cpp")
    return rows
