"""A forward pass over conversations that each keep their own KV cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

MAX_BATCH = 32
# Caches grow by this many tokens at a time, so that a new token does not copy all the earlier ones.
GROWTH = 256


def capacity_for(tokens: int) -> int:
    return (tokens // GROWTH + 1) * GROWTH


class Cache(ABC):
    """What the model has read of one conversation."""

    can_borrow = True

    def __init__(self) -> None:
        self.ids: list[int] = []

    @property
    @abstractmethod
    def bytes(self) -> int: ...

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens, or more if the model cannot go back."""
        del self.ids[length:]

    def borrow(self, other: Any, length: int) -> None:
        """Take a copy of the first `length` tokens in another cache of this kind, if it `can_borrow`."""
        raise NotImplementedError


Step = Sequence[tuple[Any, list[int]]]
"""Up to `MAX_BATCH` caches from one `Forward`, each with the tokens to read next."""


class Forward(ABC):
    cheap_tokens = 1
    """How many tokens a pass reads in little more time than one. Those to spare are used to check guesses."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model

    @abstractmethod
    def new_cache(self) -> Cache: ...

    def __call__(self, step: Step, guessed: Sequence[int] = ()) -> Tensor:
        """The logits after each conversation's last new token. The next call may overwrite them.

        `guessed` says how many of each one's last tokens are guesses. The logits before those come too.
        """
        logits = self._read_guesses(step, guessed) if any(guessed) else self._read(step)
        for cache, ids in step:
            cache.ids += ids
        return logits

    @abstractmethod
    def _read(self, step: Step) -> Tensor: ...

    def _read_guesses(self, step: Step, guessed: Sequence[int]) -> Tensor:
        """Needed only where there are `cheap_tokens`."""
        raise NotImplementedError

    def _tensor(self, values: list[Any]) -> Tensor:
        return torch.tensor(values, device=self.model.device)
