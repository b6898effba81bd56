"""Which architectures may leave transformers' own attention and cache, and what the others need."""

from transformers import PreTrainedModel

# Each is tested against transformers. A model's flags do not tell: some that accept another attention keep
# their window in the mask (phimoe, qwen2_moe), or attend twice in a layer (diffllama).
PACKED = frozenset(
    """
    apertus arcee bitnet cohere cohere2 cohere2_moe cwm deepseek_v2 deepseek_v3 dots1 ernie4_5 ernie4_5_moe
    exaone exaone4 exaone_moe flex_olmo gemma gemma3_text gemma3n_text gemma4 gemma4_text gemma4_unified_text
    glm glm4 glm4_moe glm4_moe_lite gpt2 gpt_bigcode gpt_neox granite granitemoe granitemoeshared helium
    hunyuan_v1_dense hunyuan_v1_moe hyperclovax internlm3 jais2 llama mellum minicpm3 minimax_m2 ministral
    ministral3 mistral mixtral nanochat olmo olmo2 olmo3 olmoe phi phi3 qwen2 qwen3 qwen3_moe seed_oss smollm3
    solar_open starcoder2 youtu
    """.split()  # noqa: SIM905
)
# These start their recurrent state again when they are given several tokens at once.
TOKEN_BY_TOKEN = frozenset({"falcon_mamba", "jamba", "mamba", "zamba"})


def can_pack(model: PreTrainedModel) -> bool:
    """Whether tokens meet only in plain causal attention that takes everything it needs as arguments."""
    config = model.config.get_text_config()
    return (
        model.config.model_type in PACKED
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
        and not getattr(config, "attn_logit_softcapping", None)
        and rescales_after(model) is None
    )


def rescales_after(model: PreTrainedModel) -> int | None:
    """The length past which the model encodes every position differently, earlier ones too (longrope).

    transformers chooses the encoding once for a whole pass, so such a model cannot share one.
    """
    rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    for each in (rope, *rope.values()):  # Some models have a set for each type of layer.
        if isinstance(each, dict) and each.get("rope_type") == "longrope":
            return int(each["original_max_position_embeddings"])
    return None
