"""How closely each `dtype` follows float32 on the default model, over the next token throughout a chat."""

import gc

import torch
from torch import Tensor

from benchmarks.common import Rows, chatter, cost, rate
from chimein.engines import CPU_MODEL
from chimein.engines.embedded import int8
from chimein.engines.embedded.weights import load_weights
from chimein.engines.token_level import load_template

PASSAGES, PASSAGE_TOKENS = 3, 300
# Past these, run the exam before trusting a change.
LEAST_AGREEMENT, MOST_DIVERGENCE = 95, 0.01


@torch.inference_mode()
def _logprobs(dtype: str, passages: Tensor) -> Tensor:
    gc.collect()
    model = load_weights(CPU_MODEL, "cpu", dtype)
    return torch.cat(
        [model(ids[None], use_cache=False).logits[0].float().log_softmax(-1) for ids in passages]
    )


def run(quick: bool) -> Rows:
    if quick:
        return {}
    ids = load_template(CPU_MODEL).tokens.encode("\n".join(": ".join(line) for line in chatter(400)))
    passages = torch.tensor(ids[: PASSAGES * PASSAGE_TOKENS]).view(PASSAGES, -1)
    exact, rows = _logprobs("float32", passages), {}
    for dtype in ("bfloat16", "int8") if int8.can_multiply() else ("bfloat16",):
        ours = _logprobs(dtype, passages)
        same = 100 * (ours.argmax(-1) == exact.argmax(-1)).float().mean().item()
        apart = (exact.exp() * (exact - ours)).sum(-1).mean().item()
        rows[f"{dtype}: tokens"] = rate(same, LEAST_AGREEMENT, "% as in float32; the peer is the bar")
        rows[f"{dtype}: divergence"] = cost(apart, MOST_DIVERGENCE, "nats (KL); the peer is the bar")
    return rows
