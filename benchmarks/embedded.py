"""The embedded engine beside transformers' `generate`, and many rooms beside llama.cpp too, on a CPU."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import anyio
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, ContinuousBatchingConfig, GenerationConfig

from benchmarks import llama_cpp
from benchmarks.common import SPEED_MODEL, Rows, chatter, rate
from chimein import open_engine
from chimein.engines import Request
from chimein.engines.threads import in_throwaway_thread
from chimein.engines.token_level import TokenEngine

ROOMS, ROUNDS, LONG_PROMPT = 16, 3, 1000
BATCHES = "many_rooms: peer batches"


@dataclass
class Workload:
    prompts: list[list[int]]
    long_prompt: list[int]
    tokens: int


class Stamps(list[float]):
    """When each token came. It is also a streamer for `generate`, whose first call is for the prompt."""

    def put(self, ids: Any) -> None:
        self.append(time.perf_counter())

    def end(self) -> None:
        pass

    @property
    def decode(self) -> float:
        return (len(self) - 2) / (self[-1] - self[1])

    @property
    def overall(self) -> float:
        return (len(self) - 1) / (self[-1] - self[0])


def workload(tokenizer: Any, tokens: int) -> Workload:
    def prompt(text: str) -> list[int]:
        chat = [{"role": "user", "content": f"{text}\nWrite a long story about that."}]
        return tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False)[
            "input_ids"
        ]

    lines = [f"{speaker}: {text[:80]}" for speaker, text in chatter(400)]
    return Workload(list(map(prompt, lines[:ROOMS])), prompt("\n".join(lines))[-LONG_PROMPT:], tokens)


async def time_ours(engine: TokenEngine, prompts: list[list[int]], tokens: int) -> Stamps:
    stamps, request = Stamps([time.perf_counter()]), Request([], max_tokens=tokens)
    await anyio.gather(*(engine.continue_ids(request, ids, stamps.put) for ids in prompts))
    return stamps


def time_stock(model: Any, ids: list[int], tokens: int, **options: Any) -> Stamps:
    stamps, prompt = Stamps(), torch.tensor([ids], device=model.device)
    model.generate(prompt, max_new_tokens=tokens, do_sample=False, streamer=stamps, **options)
    return stamps


def batched_rate(model: Any, work: Workload, **batching: Any) -> float:
    """transformers' continuous batching. Its second call is timed, so that setting up is left out."""
    options = {
        "generation_config": GenerationConfig(max_new_tokens=work.tokens, do_sample=False, eos_token_id=-1),
        "continuous_batching_config": ContinuousBatchingConfig(
            num_blocks=2 * ROOMS, max_batch_tokens=1024, allow_block_sharing=False, **batching
        ),
        "persistent_manager": True,
    }
    model.generate_batch(work.prompts, **options)
    began = time.perf_counter()
    outputs = model.generate_batch(work.prompts, **options)
    seconds = time.perf_counter() - began
    model.destroy_cached_continuous_batching_manager()
    return sum(len(output.generated_tokens) for output in outputs.values()) / seconds


def _load_stock(name: str, dtype: torch.dtype, work: Workload) -> Any:
    gc.collect()
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    time_stock(model, work.prompts[-1][-8:], 2)
    return model


def _fastest_dtypes(name: str, work: Workload) -> tuple[torch.dtype, torch.dtype]:
    """For writing tokens, and for reading a prompt. On a CPU they differ."""
    dtypes = (torch.bfloat16, torch.float16, torch.float32)
    tried = {dtype: time_stock(_load_stock(name, dtype, work), work.prompts[0], 8) for dtype in dtypes}
    return max(dtypes, key=lambda d: tried[d].decode), min(dtypes, key=lambda d: tried[d][1] - tried[d][0])


async def _our_rates(name: str, work: Workload, quick: bool) -> dict[str, float]:
    async with await open_engine(name, backend="transformers", device="cpu") as engine:
        assert isinstance(engine, TokenEngine)
        await time_ours(engine, work.prompts[-1:], 2)
        alone = [await time_ours(engine, [ids], work.tokens) for ids in work.prompts[:ROUNDS]]
        rates = {
            "decode": median(stamps.decode for stamps in alone),
            "many_rooms": (await time_ours(engine, work.prompts, work.tokens)).overall,
        }
        if not quick:
            rates["decode: long prompt"] = (await time_ours(engine, [work.long_prompt], work.tokens)).decode
        return rates


def _peer_rates(name: str, work: Workload, quick: bool) -> dict[str, tuple[float, str]]:
    """Its best in each row, over the types that are fastest at something."""
    writing, reading = _fastest_dtypes(name, work)
    best: dict[str, tuple[float, str]] = {}
    for dtype in {writing, reading}:
        model = _load_stock(name, dtype, work)
        alone = [time_stock(model, ids, work.tokens) for ids in work.prompts[:ROUNDS]]
        rates = {
            "decode": median(stamps.decode for stamps in alone),
            # It takes one room at a time, so a few rooms give its rate for all.
            "many_rooms": median(stamps.overall for stamps in alone),
        }
        if not quick:
            rates["decode: long prompt"] = time_stock(model, work.long_prompt, work.tokens).decode
        if not quick and dtype == reading:
            rates[BATCHES] = batched_rate(model, work)
        for row, value in rates.items():
            best[row] = max(best.get(row, (0, "")), (value, f"transformers in {dtype}"))
    return best


def _slots_rate(file: Path, work: Workload) -> float:
    """llama.cpp, with a slot for each room."""
    with llama_cpp.serving(file, "--parallel", str(ROOMS)) as url, ThreadPoolExecutor(ROOMS) as pool:
        llama_cpp.complete(url, work.long_prompt[:8], 2)
        began = time.perf_counter()
        counts = list(pool.map(lambda ids: llama_cpp.complete(url, ids, work.tokens), work.prompts))
        return sum(each["predicted_n"] for each in counts) / (time.perf_counter() - began)


def run(quick: bool) -> Rows:
    """The sides take turns as wholes, since the OpenMP workers of either would slow the other."""
    work = workload(AutoTokenizer.from_pretrained(SPEED_MODEL), 24 if quick else 40)
    ours = anyio.run(_our_rates, SPEED_MODEL, work, quick)
    peer = in_throwaway_thread(_peer_rates, SPEED_MODEL, work, quick)
    if file := llama_cpp.gguf(SPEED_MODEL, "Q4_K_M"):
        slots = (_slots_rate(file, work), "llama.cpp in Q4_K_M")
        print(f"Batches, in tokens a second: {slots} and {peer.get(BATCHES)}")
        peer[BATCHES] = max(slots, peer.get(BATCHES, slots))
    return {
        row: rate(ours.get(row) or ours[row.partition(":")[0]], value, f"tokens/s; the peer is {name}")
        for row, (value, name) in peer.items()
    }
