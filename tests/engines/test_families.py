"""Every architecture gives what transformers gives uncached, whichever path the engine picks for it."""

import copy
import random

import pytest
import torch
from transformers import AutoConfig

from benchmarks.seeded import seeded_model
from chimein.engines.embedded.engine import forward_for
from chimein.engines.embedded.families import PACKED
from chimein.engines.embedded.packed import PackedForward

# A family takes those of these that it knows. Windows are shorter than the conversations.
TINY = {
    **dict.fromkeys(["hidden_size", "intermediate_size", "intermediate_size_mlp"], 32),
    **dict.fromkeys(["moe_intermediate_size", "shared_expert_intermediate_size", "mamba_d_head"], 16),
    **dict.fromkeys(["num_hidden_layers", "num_attention_heads", "mamba_n_heads"], 4),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"], 4),
    **dict.fromkeys(["num_key_value_heads", "num_experts_per_tok", "moe_k", "max_window_layers"], 2),
    **dict.fromkeys(["n_group", "topk_group", "n_shared_experts", "first_k_dense_replace"], 1),
    **dict.fromkeys(["sliding_window", "attention_chunk_size", "mamba_chunk_size", "mamba_d_state"], 8),
    **dict.fromkeys(["head_dim", "v_head_dim", "qk_rope_head_dim", "qk_nope_head_dim"], 8),
    **dict.fromkeys(["kv_lora_rank", "q_lora_rank", "hidden_size_per_layer_input"], 8),
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8),
    **dict.fromkeys(["vocab_size", "vocab_size_per_layer_input"], 256),
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "num_kv_shared_layers": 0,
    "use_sliding_window": True,
    "initializer_range": 0.3,
}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 16,
}
SHARED_KEYS = {"num_kv_shared_layers": 2, "layer_types": ["sliding_attention", "full_attention"] * 2}
CHANGES = {"gemma3n_text": SHARED_KEYS, "gemma4_text": SHARED_KEYS | {"global_head_dim": 16}}
COMMON = {"llama", "qwen2", "qwen3", "qwen3_moe", "smollm3", "granite", "phi3", "gemma4_text", "mixtral"}


def tiny_shape(family):
    known = AutoConfig.for_model(family)
    if (text := known.get_text_config()) is not known:
        return {"text_config": tiny_shape(text.model_type)}
    shape = {
        name: value
        for name, value in TINY.items()
        if (name == "head_dim" or hasattr(known, name))
        and not isinstance(getattr(type(known), name, None), property)
    }
    return shape | ({"num_key_value_heads": 4} if "kv_lora_rank" in shape else {}) | CHANGES.get(family, {})


@torch.inference_mode()
def check(family, **changes):
    """Two conversations share passes, grow, go back and grow again. Returns the path that was used."""
    model = seeded_model(family, torch.float32, **tiny_shape(family) | changes)
    forward, chance = forward_for(copy.deepcopy(model), 0, False), random.Random(0)
    caches = [forward.new_cache(), forward.new_cache()]
    for lengths in ((5, 3), (1, 14), (13, 1), (1, 1), "back", (2, 6)):
        if lengths == "back":
            caches[0].rewind(6)
            continue
        step = [
            (cache, chance.choices(range(3, 256), k=new)) for cache, new in zip(caches, lengths, strict=True)
        ]
        for cache, logits in zip(caches, forward(step), strict=True):
            right = model(torch.tensor([cache.ids]), use_cache=False).logits[0, -1]
            assert (logits - right).norm() / right.norm() < 2e-4
    return type(forward)


@pytest.mark.parametrize(
    "family",
    [pytest.param(name, marks=() if name in COMMON else pytest.mark.live) for name in sorted(PACKED)],
)
def test_every_packed_family_matches(family):
    assert check(family) is PackedForward


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("phi3", {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 16}),
        ("phimoe", {}),
        ("phimoe", {"rope_parameters": LONG_ROPE | {"short_mscale": 1.0, "long_mscale": 1.3}}),
        ("qwen2_moe", {}),
        ("diffllama", {}),
        ("nemotron", {}),
        ("afmoe", {}),
        ("gpt_oss", {}),
        ("llama4_text", {}),
        ("qwen3_5_text", {}),
        ("minimax", {}),
        ("falcon_mamba", {}),
        ("jamba", {"attn_layer_period": 2, "attn_layer_offset": 1}),
        ("bamba", {"attn_layer_indices": [1]}),
        ("granitemoehybrid", {"layer_types": ["mamba", "attention"] * 2}),
        ("recurrent_gemma", {}),
        ("rwkv", {}),
    ],
)
def test_the_others_match_on_the_stock_path(family, changes):
    assert check(family, **changes) is not PackedForward
