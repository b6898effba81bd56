"""One conversation at a time in transformers' own cache, for recurrent layers or unusual attention."""

from inspect import signature

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

from chimein.engines.embedded.families import TOKEN_BY_TOKEN, rescales_after
from chimein.engines.embedded.forward import Cache, Forward, Step


class StockCache(Cache):
    can_borrow = False

    def __init__(self) -> None:
        super().__init__()
        self.inner: DynamicCache | None = None
        self.rescaled = False
        """Whether its positions were encoded for a long conversation."""

    @property
    def bytes(self) -> int:
        return _bytes_in([vars(layer) for layer in getattr(self.inner, "layers", ())])

    def rewind(self, length: int) -> None:
        if length >= len(self.ids):
            return
        if (
            length
            and type(self.inner) is DynamicCache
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
    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        self._rescales_after = rescales_after(model)
        self._takes_positions = "position_ids" in signature(model.forward).parameters

    def new_cache(self) -> StockCache:
        return StockCache()

    def _read(self, step: Step) -> Tensor:
        return torch.stack([self._alone(*part) for part in step])

    def _alone(self, cache: StockCache, new: list[int]) -> Tensor:
        ids = cache.ids + new
        rescaled = self._rescales_after is not None and len(ids) > self._rescales_after
        if cache.inner is None or rescaled != cache.rescaled:
            cache.inner, cache.rescaled = None, rescaled
            return self._pass(cache, ids, 0)
        if self.model.config.model_type in TOKEN_BY_TOKEN:
            for position in range(len(cache.ids), len(ids) - 1):
                self._pass(cache, [ids[position]], position)
            return self._pass(cache, ids[-1:], len(ids) - 1)
        return self._pass(cache, new, len(cache.ids))

    def _pass(self, cache: StockCache, ids: list[int], start: int) -> Tensor:
        inputs = {"input_ids": self._tensor([ids])}
        if self._takes_positions:
            inputs["position_ids"] = self._tensor([list(range(start, start + len(ids)))])
        output = self.model(**inputs, cache=cache.inner, use_cache=True, logits_to_keep=1)
        # A model that hands back no cache reads the whole conversation each time.
        cache.inner = getattr(output, "cache", None)
        logits: Tensor = output.logits
        return logits[0, -1]
