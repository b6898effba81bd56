"""Models built from a config with seeded weights, for machines that cannot download one."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, TokenizersBackend

from chimein.testing import byte_tokenizer

QWEN3_4B = {
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": True,
}


def seeded_model(family: str, dtype: torch.dtype, device: str = "cpu", **shape: Any) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        return AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **shape), dtype=dtype).eval()


def save_with_tokenizer(model: Any, folder: str) -> str:
    """Each byte is a token."""
    template = "{% for message in messages %}{{ message.content }}\n{% endfor %}"
    TokenizersBackend(tokenizer_object=byte_tokenizer(), chat_template=template).save_pretrained(folder)
    model.save_pretrained(folder)
    return folder
