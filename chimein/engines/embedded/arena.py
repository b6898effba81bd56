"""Every conversation's keys and values side by side, at addresses that a CUDA graph can rely on."""

from weakref import WeakSet

import torch
from torch import Tensor

from chimein.engines.embedded.forward import Cache, capacity_for

# Tokens that only pad a step write to this slot, which nothing reads.
SCRATCH = 0
FIRST_SLOTS = 32_768
# Room beyond what is in use, so that a full arena is not compacted again at once.
HEADROOM = 1.25


class Arena:
    """A cache takes the next free slots, one for each token, and moves when it outgrows them. At the end,
    the gaps are closed. The arena doubles as it is needed, up to `budget` bytes and its headroom, and beyond
    that only by what caches in use demand."""

    def __init__(self, budget: int) -> None:
        self.slots = self._free_from = SCRATCH + 1
        self.token_bytes = 0
        self._budget = budget
        self._layers: dict[int, Tensor] = {}
        """Shaped (slots, 2, heads, width). A layer is added by the first pass that reaches it."""
        self._caches: WeakSet[ArenaCache] = WeakSet()

    def store(self, layer: int, slots: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        """Write new tokens' keys and values, shaped (tokens, heads, width), and return the whole layer's."""
        pairs = torch.stack((key, value), dim=1)
        if layer not in self._layers:
            self._layers[layer] = pairs.new_zeros(self.slots, *pairs.shape[1:])
            self.token_bytes += pairs[0].nbytes
        return self._layers[layer].index_copy_(0, slots, pairs).unbind(1)

    def place(self, cache: ArenaCache, tokens: int, source: ArenaCache, keep: int) -> None:
        """Give a cache room for `tokens`, beginning with a copy of the first `keep` in `source`."""
        capacity = capacity_for(tokens)
        self.make_room(capacity)
        start = self._free_from
        for layer in self._layers.values() if keep else ():
            layer[start : start + keep] = layer[source.start : source.start + keep]
        cache.start, cache.capacity, self._free_from = start, capacity, start + capacity
        self._caches.add(cache)

    def make_room(self, capacity: int) -> None:
        if self._free_from + capacity <= self.slots:
            return
        caches = list(self._caches)
        kept = torch.cat([torch.tensor([SCRATCH]), *(torch.arange(c.capacity) + c.start for c in caches)])
        slots = self.slots
        if (needed := int((len(kept) + capacity) * HEADROOM)) > slots:
            allowed = int(self._budget * HEADROOM / self.token_bytes)
            slots = max(needed, min(max(2 * slots, FIRST_SLOTS), allowed))
        # If memory runs out while layers grow, each is still whole, and the caches still point aright.
        for index in self._layers if slots > self.slots else ():
            self._layers[index] = _extended(self._layers[index], slots)
        self.slots, self._free_from = slots, SCRATCH + 1
        for layer in self._layers.values():
            kept = kept.to(layer.device)
            layer[: len(kept)] = layer[kept]
        for cache in caches:
            cache.start = self._free_from
            self._free_from += cache.capacity

    @property
    def addresses(self) -> list[int]:
        return [layer.data_ptr() for layer in self._layers.values()]


def _extended(layer: Tensor, slots: int) -> Tensor:
    larger = layer.new_zeros(max(slots, len(layer)), *layer.shape[1:])
    larger[: len(layer)] = layer
    return larger


class ArenaCache(Cache):
    """Its slots are free again once nothing holds it."""

    def __init__(self, arena: Arena) -> None:
        super().__init__()
        self.start = self.capacity = 0
        self._arena = arena

    @property
    def bytes(self) -> int:
        return self.capacity * self._arena.token_bytes

    def reserve(self, more: int) -> None:
        if len(self.ids) + more > self.capacity:
            self._arena.place(self, len(self.ids) + more, self, len(self.ids))

    def borrow(self, other: ArenaCache, length: int) -> None:
        self._arena.place(self, length, other, length)
        self.ids = other.ids[:length]
