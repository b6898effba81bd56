"""The embedded engine beside transformers' `generate`, on the default model for this machine.

With CHIMEIN_SEEDED=1 the model is built from a config with seeded weights, for machines with no downloads.
"""

import gc
import os
import time
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import anyio
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen3Config, TokenizersBackend

from benchmarks.common import Rows, chatter, rate
from chimein import open_engine
from chimein.engines import CPU_MODEL, GPU_MODEL, Request
from chimein.engines.token_level import TokenEngine

ROOMS = 16
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _prompts(tokenizer: Any) -> list[list[int]]:
    asks = [f"{speaker}: {text[:80]}\nWrite a long story about that." for speaker, text in chatter(ROOMS)]
    chats = ([{"role": "user", "content": ask}] for ask in asks)
    return [tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"] for chat in chats]


async def _ours(model: str, prompts: list[list[int]], tokens: int) -> tuple[float, float]:
    """Tokens a second after the first for one room, and for all rooms with their prompts included."""
    async with await open_engine(model, backend="transformers") as engine:
        assert isinstance(engine, TokenEngine)
        stamps: list[float] = []

        async def generate(ids: list[int]) -> None:
            request = Request([], max_tokens=tokens)
            await engine.continue_ids(request, ids, lambda _: stamps.append(time.perf_counter()))

        await engine.next_logprobs(Request([]), prompts[-1], [0])
        await generate(prompts[0])
        alone = (len(stamps) - 1) / (stamps[-1] - stamps[0])
        stamps.clear()
        began = time.perf_counter()
        await anyio.gather(*map(generate, prompts))
        return alone, len(stamps) / (time.perf_counter() - began)


class _Stamps(list[float]):
    def put(self, ids: Any) -> None:
        self.append(time.perf_counter())

    def end(self) -> None:
        pass


def _stock(model: str, dtype: torch.dtype, prompts: list[list[int]], tokens: int) -> tuple[float, float]:
    """One room at a time, so a few rooms give the rate for all."""
    loaded: Any = AutoModelForCausalLM.from_pretrained(model, dtype=dtype)
    generate = partial(loaded.to(DEVICE).generate, do_sample=False)
    generate(torch.tensor(prompts[-1:], device=DEVICE), max_new_tokens=2)
    rounds = [_Stamps() for _ in prompts]
    for ids, stamps in zip(prompts, rounds, strict=True):
        generate(torch.tensor([ids], device=DEVICE), max_new_tokens=tokens, streamer=stamps)
    # The first stamp is the prompt's, and the second the first token's.
    alone = max((len(stamps) - 2) / (stamps[-1] - stamps[1]) for stamps in rounds)
    return alone, sum(len(stamps) - 1 for stamps in rounds) / sum(s[-1] - s[0] for s in rounds)


def _seeded(folder: str) -> str:
    """A model of Qwen3-0.6B's shape, with a tokenizer of single bytes."""
    vocabulary = {byte: index for index, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    bytewise = Tokenizer(models.BPE(vocabulary, []))
    bytewise.pre_tokenizer, bytewise.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    template = "{% for message in messages %}{{ message.content }}\n{% endfor %}"
    TokenizersBackend(tokenizer_object=bytewise, chat_template=template).save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28}
    config = Qwen3Config(**shape, num_attention_heads=16, num_key_value_heads=8, tie_word_embeddings=True)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return folder


def run(quick: bool) -> Rows:
    with TemporaryDirectory() as folder:
        model = CPU_MODEL if DEVICE == "cpu" else GPU_MODEL
        model = _seeded(folder) if os.environ.get("CHIMEIN_SEEDED") else model
        prompts, tokens = _prompts(AutoTokenizer.from_pretrained(model)), 16 if quick else 40
        ours = anyio.run(_ours, model, prompts, tokens)
        peers = []
        for dtype in (torch.bfloat16, torch.float32):
            peers.append(_stock(model, dtype, prompts[: 1 if quick else 2], tokens))
            gc.collect()
    decode, many_rooms = (max(column) for column in zip(*peers, strict=True))
    return {"decode": rate(ours[0], decode, "tokens/s"), "many_rooms": rate(ours[1], many_rooms, "tokens/s")}
