"""One conversation at a time in transformers' own cache, for recurrent layers or unusual attention."""

import torch
from torch import Tensor
from transformers import DynamicCache

from chimein.engines.embedded.forward import Cache, Forward, Step


class StockCache(Cache):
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


class StockForward(Forward):
    def new_cache(self) -> StockCache:
        return StockCache()

    def _read(self, step: Step) -> Tensor:
        return torch.stack([self._alone(*part) for part in step])

    def _alone(self, cache: StockCache, ids: list[int]) -> Tensor:
        if cache.inner is None:
            cache.inner = DynamicCache(config=self.model.config)
        output = self.model(
            input_ids=self._tensor([ids]), cache=cache.inner, use_cache=True, logits_to_keep=1
        )
        logits: Tensor = output.logits
        return logits[0, -1]
