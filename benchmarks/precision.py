"""How often lower precisions agree with float32 on SmolLM2-1.7B.

Each int8 scheme is simulated by rounding the weights and computing in float32, which is its best case.
"""

import gc
from collections.abc import Callable
from datetime import date
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, DynamicCache

from benchmarks.common import SPEED_MODEL, Rows, chatter, rate
from chimein import Agent, calculator
from chimein.actions import RESPONSE, SILENCE
from chimein.agents.instructions import preamble
from chimein.engines.token_level import common_prefix, load_template

MESSAGES, PASSAGES, PASSAGE_TOKENS = 200, 3, 500
TOKEN_GATE, DECISION_GATE = 95, 98


def _int8(group: int | None) -> Callable[[Any], Any]:
    """A scale for each `group` of weights, or for each row. The output layer is left exact."""

    def round_weights(model: Any) -> Any:
        for layer in model.float().model.modules():
            if isinstance(layer, nn.Linear):
                groups = layer.weight.data.view(-1, group or layer.in_features)
                scales = groups.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
                groups.div_(scales).round_().mul_(scales)
        return model

    return round_weights


SCHEMES: dict[str, Callable[[Any], Any]] = {
    "bfloat16": lambda model: model.bfloat16(),
    "int8 by row": _int8(None),
    "int8 by 32": _int8(32),
}


@torch.inference_mode()
def _outcomes(convert: Callable[[Any], Any]) -> tuple[Tensor, Tensor]:
    """The next token throughout some passages, and the choice of silence, answer or delegation."""
    gc.collect()
    model, template = convert(AutoModelForCausalLM.from_pretrained(SPEED_MODEL)), load_template(SPEED_MODEL)
    encode, lines = template.tokens.encode, [": ".join(line) for line in chatter(MESSAGES + 400)]
    passages = torch.tensor(encode("\n".join(lines[MESSAGES:]))[: PASSAGES * PASSAGE_TOKENS])
    tokens = model(passages.view(PASSAGES, -1)).logits.argmax(-1)
    # The model's delegations begin as the prompt's examples do.
    speak, keep_silent, delegate = encode(RESPONSE)[1], encode(SILENCE)[1], encode(" Let me check.")[0]
    (examples, (opening,)), cache = (
        preamble(Agent("Ada", delegates=[calculator]), True, date.today()),
        DynamicCache(),
    )
    read, decisions = [], []
    for line in lines[:MESSAGES]:
        ids = encode(
            template.render([*examples, {"role": "user", "content": f"{opening}\n{line}"}]) + RESPONSE
        )
        shared = common_prefix(read, ids[:-3])
        cache.crop(shared - len(read))
        logits, read = model(torch.tensor([ids[shared:]]), cache=cache, logits_to_keep=3).logits[0], ids
        speaks = logits[0, speak] >= logits[0, keep_silent]
        decisions.append(1 + int(logits[2].argmax() == delegate) if speaks else 0)
    return tokens, torch.tensor(decisions)


def run(quick: bool) -> Rows:
    if quick:
        return {}
    exact, rows = _outcomes(lambda model: model.float()), {}
    for name, convert in SCHEMES.items():
        gates = {"tokens": TOKEN_GATE, "decisions": DECISION_GATE}
        for (kind, gate), ours, right in zip(gates.items(), _outcomes(convert), exact, strict=True):
            agreement = 100 * (ours == right).float().mean().item()
            rows[f"{name}: {kind}"] = rate(agreement, gate, "% as in float32; the peer is the bar")
    return rows
