"""A silent turn that the model decides, beside a bare forward pass over the same new tokens.

The smallest model is used because it makes the runtime's own share the largest. Each turn is followed by
two bare passes on caches that hold the same tokens: one with our kernels and one with transformers' own.
"""

import time
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import anyio
import torch
from transformers import AutoModelForCausalLM, DynamicCache

from benchmarks.common import SMALL_MODEL, Rows, always_silent, chatter, cost, seconds_until
from chimein import Agent, Runtime
from chimein.engines.embedded import TransformersEngine
from chimein.engines.embedded.packed import PackedForward
from chimein.engines.embedded.weights import load_weights
from chimein.engines.token_level import common_prefix

TURNS, SAMPLE = 200, 15
# Each thread's OpenMP workers spin for a while after a pass, and would slow the other thread's next one.
REST_SECONDS = 0.1


class Bare:
    """Keeps up with a prompt, timing only the pass over its new tokens."""

    def __init__(self) -> None:
        self._forward = PackedForward(load_weights(SMALL_MODEL, "cpu", None))
        self._stock: Any = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
        self._cache, self._stock_cache = self._forward.new_cache(), DynamicCache()

    @torch.inference_mode()
    def read(self, ids: list[int]) -> tuple[float, float]:
        shared = common_prefix(self._cache.ids, ids)
        self._stock_cache.crop(shared - len(self._cache.ids))
        self._cache.rewind(shared)
        time.sleep(REST_SECONDS)
        began = time.perf_counter()
        self._forward([(self._cache, ids[shared:])])
        between = time.perf_counter()
        self._stock(torch.tensor([ids[shared:]]), cache=self._stock_cache, logits_to_keep=1)
        ended = time.perf_counter()
        time.sleep(REST_SECONDS)
        return between - began, ended - between


async def _measure() -> list[tuple[float, float, float]]:
    bare, prompts, times = Bare(), [], []
    async with TransformersEngine.load(SMALL_MODEL) as engine:
        score = engine.next_logprobs

        async def recording(request: Any, ids: list[int], wanted: Any) -> list[float]:
            prompts.append(ids)
            return await score(request, ids, wanted)

        engine.next_logprobs = recording  # type: ignore[method-assign]
        engine.context *= 4  # So that no summary shortens the history. The prompt still fits the model.
        with TemporaryDirectory() as folder:
            options = {"decide": always_silent, "history_tokens": 10**6}
            async with Runtime(engine, store=f"{folder}/rooms.db", markers=True, **options) as runtime:
                room = await runtime.room("bench", [Agent("Ada")])
                for turn, (speaker, text) in enumerate(chatter(TURNS)):
                    seconds = await seconds_until(room, (speaker, text[:40]))
                    if turn <= SAMPLE or turn >= TURNS - SAMPLE - 1:
                        times.append((seconds, *bare.read(prompts[-1])))
    return times


def run(quick: bool) -> Rows:
    times, rows = anyio.run(_measure), {}
    for turn, sample in ((10, times[1 : SAMPLE + 1]), (TURNS, times[-SAMPLE:])):
        ours, bare, stock = (median(column) * 1000 for column in zip(*sample, strict=True))
        rows[f"silent_pass: turn {turn}"] = cost(ours, bare, "ms; the peer is a bare pass, our kernels")
        rows[f"silent_pass: turn {turn}, stock"] = cost(
            ours, stock, "ms; the peer is a bare transformers pass"
        )
    return rows
