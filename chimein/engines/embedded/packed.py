"""Conversations laid end to end, so that they share one pass over the weights."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, PreTrainedModel

from chimein.engines.devices import has_avx2, has_vnni
from chimein.engines.embedded import int8
from chimein.engines.embedded.forward import Cache, Forward, Step, capacity_for

# With fewer new tokens, a call for each head costs more than oneDNN's faster products save.
ONEDNN_FROM_TOKENS = 16


def replace_attention(model: PreTrainedModel) -> None:
    """From now on, the model's caller supplies its attention, as the argument `attend`."""

    def delegate(*arguments: Any, attend: Callable[..., Tensor], **options: Any) -> tuple[Tensor, None]:
        module, query, key, value, _ = arguments
        scale, window = options.get("scaling"), options.get("sliding_window")
        return attend(module.layer_idx, query[0], key[0], value[0], scale, window)[None], None

    AttentionInterface.register("chimein", delegate)
    model.set_attn_implementation("chimein")


def lay_out(step: Step) -> tuple[list[int], list[int], list[int]]:
    """All the new tokens, their positions, and where each conversation's end among them."""
    return (
        [token for _, ids in step for token in ids],
        [len(cache.ids) + offset for cache, ids in step for offset in range(len(ids))],
        list(accumulate(len(ids) for _, ids in step)),
    )


def run_packed(
    model: PreTrainedModel, tokens: Tensor, positions: Tensor, ends: Tensor, attend: Callable[..., Tensor]
) -> Tensor:
    """`attend` takes (heads, tokens, width) and returns (tokens, heads, width)."""
    logits: Tensor = model(
        input_ids=tokens[None],
        position_ids=positions[None],
        logits_to_keep=ends - 1,
        use_cache=False,
        attend=attend,
    ).logits
    return logits[0]


class PackedCache(Cache):
    """Keys and values for each layer, shaped (heads, capacity, width)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: dict[int, list[Tensor]] = {}

    @property
    def bytes(self) -> int:
        return sum(buffer.nbytes for pair in self.layers.values() for buffer in pair)

    def borrow(self, other: PackedCache, length: int) -> None:
        self.layers = {
            layer: [_grown(buffer, length, length) for buffer in pair] for layer, pair in other.layers.items()
        }
        self.ids = other.ids[:length]

    def store(self, layer: int, keys: Tensor, values: Tensor) -> list[Tensor]:
        """Add the new tokens' keys and values to a layer, and return all that it holds."""
        start, end = len(self.ids), len(self.ids) + keys.shape[1]
        pair = self.layers.get(layer)
        if pair is None or pair[0].shape[1] < end:
            pair = self.layers[layer] = [_grown(buffer, start, end) for buffer in pair or (keys, values)]
        pair[0][:, start:end], pair[1][:, start:end] = keys, values
        return [buffer[None, :, :end] for buffer in pair]


def _grown(buffer: Tensor, keep: int, needed: int) -> Tensor:
    larger = buffer.new_empty(buffer.shape[0], capacity_for(needed), buffer.shape[2])
    larger[:, :keep] = buffer[:, :keep]
    return larger


class PackedForward(Forward):
    """Attention is taken for one conversation after another, which any device can do."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        replace_attention(model)
        self._in_int8 = int8.is_used_by(model)
        # Other kernels, such as those for Arm, may take much longer over two rows than over one.
        if model.device.type == "cuda" or (self._in_int8 and has_vnni()):
            self.cheap_tokens = 8
        elif self._in_int8 or (model.device.type == "cpu" and model.dtype == torch.float32 and has_avx2()):
            self.cheap_tokens = 4

    def new_cache(self) -> PackedCache:
        return PackedCache()

    def _read(self, step: Step) -> Tensor:
        return self._read_guesses(step, [0] * len(step))

    def _read_guesses(self, step: Step, guessed: Sequence[int]) -> Tensor:
        tokens, positions, ends = lay_out(step)
        wanted = [
            each for end, count in zip(ends, guessed, strict=True) for each in range(end - count, end + 1)
        ]
        attend = partial(_attend, step, guessed, {}, self._in_int8)
        return run_packed(
            self.model, self._tensor(tokens), self._tensor(positions), self._tensor(wanted), attend
        )


def _attend(
    step: Sequence[tuple[PackedCache, list[int]]],
    guessed: Sequence[int],
    masks: dict[tuple[int, ...], Tensor],
    in_int8: bool,
    layer: int,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    window: int | None,
) -> Tensor:
    heads, key_heads = query.shape[0], key.shape[0]

    def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        new, mask = queries.shape[1], None
        if new > 1 or window:
            shape = (new, keys.shape[2], window or keys.shape[2], heads // key_heads)
            if shape not in masks:
                masks[shape] = _mask(*shape, like=query)
            mask = masks[shape]
        # Heads that share keys are folded into the query's length, so the keys need no copies.
        folded = queries.reshape(1, key_heads, -1, query.shape[2])
        if in_int8 and mask is not None and new >= ONEDNN_FROM_TOKENS:
            output = _attend_by_onednn(folded[0], keys[0], values[0], mask, scale)
        else:
            output = torch.nn.functional.scaled_dot_product_attention(folded, keys, values, mask, scale=scale)
        return output.reshape(heads, new, -1).transpose(0, 1)

    outputs, start = [], 0
    for (cache, ids), guesses in zip(step, guessed, strict=True):
        end = start + len(ids)
        keys, values = cache.store(layer, key[:, start:end], value[:, start:end])
        # In int8 the least difference can grow into another word. So each guess attends alone, with exactly
        # the arithmetic that it would have had in a pass of its own.
        for later in range(guesses if in_int8 else 0, -1, -1):
            seen = keys.shape[2] - later
            outputs.append(attend(query[:, start : end - later], keys[:, :, :seen], values[:, :, :seen]))
            start = end - later
    return torch.cat(outputs)


def _attend_by_onednn(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float | None
) -> Tensor:
    scaled = query * (scale or query.shape[-1] ** -0.5)
    return torch.stack(
        [
            int8.float_product(int8.float_product(rows, key).add_(mask).softmax(-1), value.T)
            for rows, key, value in zip(scaled, keys, values, strict=True)
        ]
    )


def _mask(new: int, total: int, window: int, copies: int, *, like: Tensor) -> Tensor:
    visible = torch.ones(new, total, dtype=torch.bool, device=like.device)
    visible = visible.tril(total - new).triu(total - new - window + 1)
    return like.new_zeros(new, total).masked_fill_(~visible, -torch.inf).repeat(copies, 1)
