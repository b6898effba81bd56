"""Sentence embeddings, from a model that is loaded once. Calls block, and must take turns."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from chimein.agents.agent import well_formed
from chimein.engines.token_level import cannot_load, hide_progress_in_logs

if TYPE_CHECKING:
    from torch import Tensor

MAX_TOKENS = 128
BATCH = 64


def embed(model: str, texts: Sequence[str]) -> Tensor:
    """One row of length 1 for each text, so that products of rows are cosines."""
    import torch

    # Tokenizing is not limited by `max_length`, and a question may be of any size.
    texts = [well_formed(text[: MAX_TOKENS * 16]) for text in texts]
    rows = []
    tokenizer, encoder = _load(model)
    for start in range(0, len(texts), BATCH):
        batch = tokenizer(
            texts[start : start + BATCH],
            padding=True,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        )
        with torch.no_grad():
            states = encoder(**batch).last_hidden_state
        rows.append((states * batch["attention_mask"][..., None]).sum(dim=1))
    return unit(torch.cat(rows))


def unit(rows: Tensor) -> Tensor:
    return rows.div(rows.norm(dim=-1, keepdim=True))


@cache
def _load(model: str) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    hide_progress_in_logs()
    try:
        return (
            AutoTokenizer.from_pretrained(model, trust_remote_code=False),
            AutoModel.from_pretrained(model, trust_remote_code=False, dtype="float32"),
        )
    except (OSError, ValueError) as error:
        raise cannot_load(model, error) from error
