"""Forward passes over conversations that each keep their own KV cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, DynamicCache, PreTrainedModel

# Buffers grow by this many tokens at a time, so that a new token does not copy all the earlier ones.
GROWTH = 256


class Cache(ABC):
    """What the model has read of one conversation."""

    def __init__(self) -> None:
        self.ids: list[int] = []

    @property
    @abstractmethod
    def bytes(self) -> int: ...

    @abstractmethod
    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens, or more if the model cannot go back."""

    def borrow(self, other: "Cache", length: int) -> None:  # noqa: B027
        """Take a copy of another conversation's first `length` tokens, if the model allows it."""


class PackedCache(Cache):
    """Keys and values for each layer, shaped (heads, capacity, width)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: dict[int, list[Tensor]] = {}

    @property
    def bytes(self) -> int:
        return sum(buffer.nbytes for pair in self.layers.values() for buffer in pair)

    def rewind(self, length: int) -> None:
        del self.ids[length:]

    def borrow(self, other: Cache, length: int) -> None:
        assert isinstance(other, PackedCache)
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
    larger = buffer.new_empty(buffer.shape[0], (needed // GROWTH + 1) * GROWTH, buffer.shape[2])
    larger[:, :keep] = buffer[:, :keep]
    return larger


class StockCache(Cache):
    """transformers' own cache, for models with recurrent layers or unusual attention."""

    def __init__(self) -> None:
        super().__init__()
        self.inner: DynamicCache | None = None

    @property
    def bytes(self) -> int:
        layers = self.inner.layers if self.inner else []
        return sum(_bytes_in(vars(layer)) for layer in layers)

    def rewind(self, length: int) -> None:
        if length >= len(self.ids):
            return
        if (
            length
            and self.inner
            and all(type(layer).__name__ == "DynamicLayer" for layer in self.inner.layers)
        ):
            self.inner.crop(length - len(self.ids))
            del self.ids[length:]
        else:
            self.ids, self.inner = [], None


def _bytes_in(value: object) -> int:
    if isinstance(value, dict | list | tuple):
        return sum(map(_bytes_in, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, Tensor) else 0


Step = Sequence[tuple[Cache, list[int]]]
"""Conversations, each with the tokens to read next."""


class Forward:
    """Runs a step. Where the model allows, all its conversations share one pass over the weights."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model
        self.packs = can_pack(model)
        if self.packs:
            AttentionInterface.register("chimein", _packed_attention)
            model.set_attn_implementation("chimein")

    def new_cache(self) -> Cache:
        return PackedCache() if self.packs else StockCache()

    def __call__(self, step: Step) -> Tensor:
        """The logits after each conversation's last new token."""
        logits = self._packed(step) if self.packs else torch.stack([self._alone(*part) for part in step])
        for cache, ids in step:
            cache.ids += ids
        return logits

    def _packed(self, step: Step) -> Tensor:
        positions = [len(cache.ids) + offset for cache, ids in step for offset in range(len(ids))]
        logits: Tensor = self.model(
            input_ids=self._tensor([[token for _, ids in step for token in ids]]),
            position_ids=self._tensor([positions]),
            logits_to_keep=self._tensor([len(ids) for _, ids in step]).cumsum(0) - 1,
            use_cache=False,
            step=step,
            step_masks={},
        ).logits
        return logits[0]

    def _alone(self, cache: Cache, ids: list[int]) -> Tensor:
        assert isinstance(cache, StockCache)
        if cache.inner is None:
            cache.inner = DynamicCache(config=self.model.config)
        output = self.model(
            input_ids=self._tensor([ids]), cache=cache.inner, use_cache=True, logits_to_keep=1
        )
        logits: Tensor = output.logits
        return logits[0, -1]

    def _tensor(self, values: list[Any]) -> Tensor:
        return torch.tensor(values, device=self.model.device)


def can_pack(model: PreTrainedModel) -> bool:
    """Whether tokens meet only in plain attention that takes everything it needs as arguments."""
    config = model.config.get_text_config()
    return (
        all(
            getattr(model, f"_supports_{name}", False) for name in ("attention_backend", "flash_attn", "sdpa")
        )
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
        and not getattr(model, "_is_stateful", False)
        and not getattr(config, "attn_logit_softcapping", None)
    )


def _packed_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    step: Sequence[tuple[PackedCache, list[int]]],
    step_masks: dict[tuple[int, ...], Tensor],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Attention for conversations laid end to end, each attending to its own cache."""
    heads, key_heads = query.shape[1], key.shape[1]
    outputs, start = [], 0
    for cache, ids in step:
        new, end = len(ids), start + len(ids)
        keys, values = cache.store(module.layer_idx, key[0, :, start:end], value[0, :, start:end])
        mask = None
        if new > 1 or sliding_window:
            shape = (new, keys.shape[2], sliding_window or keys.shape[2], heads // key_heads)
            if shape not in step_masks:
                step_masks[shape] = _mask(*shape, like=query)
            mask = step_masks[shape]
        # Heads that share keys are folded into the query's length, so the keys need no copies.
        folded = query[:, :, start:end].reshape(1, key_heads, -1, query.shape[3])
        output = torch.nn.functional.scaled_dot_product_attention(folded, keys, values, mask, scale=scaling)
        outputs.append(output.reshape(1, heads, new, -1).transpose(1, 2))
        start = end
    return torch.cat(outputs, dim=1), None


def _mask(new: int, total: int, window: int, copies: int, *, like: Tensor) -> Tensor:
    visible = torch.ones(new, total, dtype=torch.bool, device=like.device)
    visible = visible.tril(total - new).triu(total - new - window + 1)
    return like.new_zeros(new, total).masked_fill_(~visible, -torch.inf).repeat(copies, 1)
