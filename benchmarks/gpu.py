"""Checks a CUDA device with no download: `python -m benchmarks.gpu`.

It runs the CUDA tests, compares cached turns with uncached transformers, and times the embedded engine
beside transformers. The model has the shape of the default for GPUs, and seeded weights. Each figure is
printed as soon as it is known, since the last peer takes minutes to compile. The float32 reference
needs 17 GB of the device's memory.
"""

import gc
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import anyio
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.embedded import ROOMS, ROUNDS, Workload, batched_rate, time_ours, time_stock, workload
from benchmarks.seeded import QWEN3_4B, save_with_tokenizer, seeded_model
from chimein import open_engine
from chimein.engines import Request
from chimein.engines.token_level import TokenEngine

TESTS = Path(__file__).parent.parent / "tests" / "engines" / "test_cuda.py"
DEVICE, REPLY_TOKENS, TURNS, LINE_TOKENS = "cuda", 128, 12, 30
COMPARED = range(2000)
# Both sides round to 16 bits, in different places. Ours may be this much further from float32.
TOLERANCE = 1.25


def _show(side: str, row: str, value: float, unit: str) -> None:
    print(f"{side:<42}{row:<22}{value:>10.4g} {unit}", flush=True)


def _load(folder: str, dtype: torch.dtype) -> Any:
    gc.collect()
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(DEVICE)


def _turns(work: Workload) -> list[list[int]]:
    """One room's prompts. Each is a line longer than the last."""
    return [work.long_prompt[: len(work.long_prompt) - LINE_TOKENS * back] for back in range(TURNS, -1, -1)]


@torch.inference_mode()
def _uncached(model: Any, work: Workload) -> torch.Tensor:
    rows = [model(torch.tensor([ids], device=DEVICE), logits_to_keep=1).logits[0, 0] for ids in _turns(work)]
    return torch.stack(rows).float().log_softmax(-1)[:, COMPARED].cpu()


async def _ours(side: str, folder: str, work: Workload, graphs: bool) -> torch.Tensor:
    """Returns what `_uncached` does, from the engine's cache."""
    began = time.perf_counter()
    async with await open_engine(folder, device=DEVICE, graphs=graphs) as engine:
        _show(side, "load", time.perf_counter() - began, "s")
        assert isinstance(engine, TokenEngine)
        await time_ours(engine, work.prompts, 2)
        alone = [await time_ours(engine, [ids], work.tokens) for ids in work.prompts[:ROUNDS]]
        _show(side, "decode", median(stamps.decode for stamps in alone), "tokens/s")
        long = [await time_ours(engine, [work.long_prompt], work.tokens) for _ in range(ROUNDS)]
        _show(side, "decode: long prompt", median(stamps.decode for stamps in long), "tokens/s")
        _show(side, "read: long prompt", 1000 * median(stamps[1] - stamps[0] for stamps in long), "ms")
        many = [await time_ours(engine, work.prompts, work.tokens) for _ in range(ROUNDS)]
        _show(side, f"{ROOMS} rooms", median(stamps.overall for stamps in many), "tokens/s")
        scores, seconds = [], []
        for ids in _turns(work):
            began = time.perf_counter()
            scores.append(await engine.next_logprobs(Request([], key="room"), ids, COMPARED))
            seconds.append(time.perf_counter() - began)
        _show(side, "read: one more line", 1000 * median(seconds), "ms")
    return torch.tensor(scores)


def _peers(model: Any, work: Workload) -> None:
    side = "generate"
    alone = [time_stock(model, ids, work.tokens) for ids in work.prompts[:ROUNDS]]
    _show(side, "decode", median(stamps.decode for stamps in alone), "tokens/s")
    long = [time_stock(model, work.long_prompt, work.tokens) for _ in range(ROUNDS)]
    _show(side, "decode: long prompt", median(stamps.decode for stamps in long), "tokens/s")
    _show(side, "read: long prompt", 1000 * median(stamps[1] - stamps[0] for stamps in long), "ms")
    _show(side, f"{ROOMS} rooms", median(stamps.overall for stamps in alone), "tokens/s, one at a time")
    for graphs in (False, True):
        # Its flash attention would be a download.
        rate = batched_rate(model, work, auto_switch_to_flash=False, use_cuda_graph=graphs)
        _show(f"continuous batching, use_cuda_graph={graphs}", f"{ROOMS} rooms", rate, "tokens/s")
    # With a static cache, `generate` compiles the model during its first calls.
    runs = [time_stock(model, work.prompts[0], work.tokens, cache_implementation="static") for _ in range(4)]
    _show("generate, compiled", "decode", max(stamps.decode for stamps in runs), "tokens/s")


def measure() -> bool:
    """Returns whether cached turns are as close to float32 as uncached ones."""
    with TemporaryDirectory() as folder:
        save_with_tokenizer(seeded_model("qwen3", torch.bfloat16, DEVICE, **QWEN3_4B), folder)
        work = workload(AutoTokenizer.from_pretrained(folder), REPLY_TOKENS)
        sides = {f"chimein, graphs={graphs}": graphs for graphs in (True, False)}
        scores = {side: anyio.run(_ours, side, folder, work, graphs) for side, graphs in sides.items()}
        exact = _uncached(_load(folder, torch.float32), work)
        model = _load(folder, torch.bfloat16)
        scores["uncached transformers"] = _uncached(model, work)
        errors = {side: (each - exact).abs().mean().item() for side, each in scores.items()}
        for side, error in errors.items():
            _show(side, "error from float32", error, "in a log-probability")
        _peers(model, work)
    return all(error <= TOLERANCE * errors["uncached transformers"] for error in errors.values())


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device.")
    transformers.logging.disable_progress_bar()
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}, transformers {transformers.__version__}"
    )
    tests_pass = subprocess.run([sys.executable, "-m", "pytest", "-q", "--tb=short", TESTS]).returncode == 0
    passed = measure() and tests_pass
    print("The check passed." if passed else "The check FAILED.")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
