"""These need no download. Without a GPU, plain attention stands in for the flash kernel."""

import copy
import random

import anyio
import pytest
import torch

from benchmarks.seeded import save_with_tokenizer, seeded_model
from chimein import open_engine
from chimein.engines import Request
from chimein.engines.embedded import arena, cuda
from chimein.engines.embedded.cuda import CudaForward, can_flash, can_record
from chimein.errors import InputError

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

SHAPE = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 128,
    "head_dim": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.1,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
WINDOWS = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 2.0}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


def plain_attention(query, keys, values, bounds, starts, lengths, scale, window):
    output = torch.full_like(query, torch.nan)
    for first, last, start, length in zip(bounds, bounds[1:], starts, lengths, strict=False):
        behind = torch.arange(length - (last - first), length)[:, None] - torch.arange(length)
        parts = (query[first:last], keys[start : start + length], values[start : start + length])
        output[first:last] = torch.nn.functional.scaled_dot_product_attention(
            *(part.transpose(0, 1) for part in parts),
            (behind >= 0) & (behind < (window or length)),
            scale=scale,
            enable_gqa=True,
        ).transpose(0, 1)
    return output


@torch.inference_mode()
def shuffled_conversations(forward, steps):
    """Start, grow, rewind, copy and drop conversations. Yields each one's tokens and its logits."""
    chance, caches = random.Random(0), []
    for _ in range(steps):
        caches = chance.sample(caches, min(len(caches), 6))
        caches.append(fresh := forward.new_cache())
        if caches[0].ids and chance.random() < 0.5:
            fresh.borrow(caches[0], chance.randint(1, len(caches[0].ids)))
        if chance.random() < 0.2:
            caches[0].rewind(len(caches[0].ids) // 2)
        served = chance.sample(caches, chance.choice([1, chance.randint(1, len(caches))]))
        step = [(cache, chance.choices(range(256), k=chance.choice([1, 1, 7, 140]))) for cache in served]
        for cache, logits in zip(served, forward(step), strict=True):
            yield list(cache.ids), logits.float().cpu().clone()


@torch.inference_mode()
def error(logits, model, ids):
    right = model(torch.tensor([ids], device=model.device)).logits[0, -1].cpu()
    return ((logits - right).norm() / right.norm()).item()


@pytest.fixture(autouse=True)
def small_arena(monkeypatch):
    monkeypatch.setattr(arena, "FIRST_SLOTS", 600)


def test_conversations_stay_whole_as_the_arena_compacts_and_grows(monkeypatch):
    monkeypatch.setattr(cuda, "flash", plain_attention)
    exact = seeded_model("gemma3_text", torch.float32, **SHAPE, **WINDOWS)
    forward = CudaForward(copy.deepcopy(exact), cache_bytes=1_000_000)
    assert max(error(logits, exact, ids) for ids, logits in shuffled_conversations(forward, 40)) < 1e-4
    assert 600 < forward.arena.slots < 6000  # Forty conversations would need over 10,000.


@pytest.mark.anyio
async def test_graphs_are_refused_where_they_cannot_run(tmp_path):
    folder = save_with_tokenizer(seeded_model("qwen3", torch.bfloat16, **SHAPE), str(tmp_path))
    with pytest.raises(InputError, match="NVIDIA GPU"):
        await open_engine(folder, device="cpu", graphs=True)


def test_the_flash_operator_takes_these_arguments():
    query, keys = torch.empty(7, 4, 32, device="meta"), torch.empty(99, 2, 32, device="meta")
    bounds = torch.empty(3, dtype=torch.int32, device="meta")
    assert cuda.flash(query, keys, keys, bounds, bounds, bounds[1:], 0.5, 8).shape == query.shape


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("family", "options", "recorded"),
    [
        ("qwen3", {}, True),
        ("llama", {"num_key_value_heads": 4}, True),
        ("mistral", {"sliding_window": 8}, True),
        ("gemma3_text", WINDOWS, True),
        ("llama", {"rope_parameters": DYNAMIC_ROPE}, False),
        ("smollm3", {}, True),
        ("granite", {}, True),
        ("qwen3_moe", EXPERTS, False),
    ],
)
def test_the_gpu_is_as_close_to_float32_as_transformers_is(family, options, recorded, dtype):
    stock = seeded_model(family, dtype, "cuda", **SHAPE | options)
    exact = copy.deepcopy(stock).float()
    assert can_flash(stock)
    assert can_record(stock) == recorded
    ours, theirs = [], []
    for ids, logits in shuffled_conversations(CudaForward(copy.deepcopy(stock), 1_000_000), 40):
        ours.append(error(logits, exact, ids))
        with torch.inference_mode():
            theirs.append(error(stock(torch.tensor([ids]).cuda()).logits[0, -1].float().cpu(), exact, ids))
    assert sum(ours) < 1.25 * sum(theirs)
    assert max(ours) < 2 * max(theirs)


@needs_gpu
@pytest.mark.anyio
@pytest.mark.parametrize("graphs", [False, True])
async def test_more_rooms_than_fit_in_a_batch_or_the_cache_are_all_answered(tmp_path, graphs):
    folder = save_with_tokenizer(seeded_model("qwen3", torch.bfloat16, **SHAPE), str(tmp_path))

    async def talk(name):
        messages, lengths = [], []
        for turn in range(3):
            messages.append({"role": "user", "content": f"{name}: what is {turn} doubled? " * 5})
            request, tokens = Request(messages, key=name, max_tokens=20, temperature=0.7), []
            ids = engine.template.tokens.encode(engine.template.render(messages))
            await engine.continue_ids(request, ids, tokens.extend)
            lengths.append(len(tokens))
        return lengths

    async with await open_engine(folder, device="cuda", graphs=graphs, cache_bytes=8_000_000) as engine:
        outcomes = await anyio.gather(*(talk(f"guest{number}") for number in range(50)))
    assert list(outcomes) == [[20] * 3] * 50
    assert engine.usage.cached_tokens > 0
