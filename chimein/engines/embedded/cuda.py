"""A packed pass as one CUDA graph, with one flash attention call a layer for all its conversations.

A graph spares Python the launch of each kernel in each pass.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from transformers import PreTrainedModel

from chimein.engines.embedded.arena import SCRATCH, Arena, ArenaCache
from chimein.engines.embedded.families import can_pack
from chimein.engines.embedded.forward import MAX_BATCH, Forward, Step
from chimein.engines.embedded.packed import lay_out, replace_attention, run_packed

STEP_TOKENS = 1024
# A graph's shapes are fixed, so a step is padded to the next of these sizes.
SIZES = (1, 4, 16, 32, 64, 128, 256, 384, 512, 768, STEP_TOKENS + MAX_BATCH)


def can_flash(model: PreTrainedModel) -> bool:
    """Whether torch's flash attention takes this model on this device."""
    widths = {module.head_dim for module in model.modules() if hasattr(module, "head_dim")}
    return (
        model.device.type == "cuda"
        and torch.version.cuda is not None
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(model.device) >= (8, 0)
        and model.dtype in (torch.bfloat16, torch.float16)
        and can_pack(model)
        and not hasattr(model.config.get_text_config(), "v_head_dim")
        and len(widths) == 1
        and widths <= set(range(8, 257, 8))
    )


def can_record(model: PreTrainedModel) -> bool:
    """Whether a pass never reads a tensor back, as routing to experts and rescaling positions may."""
    ropes = str([getattr(module, "rope_type", "") for module in model.modules()])
    return (
        model.device.type == "cuda"
        and getattr(model, "_can_compile_fullgraph", False)
        and not any("expert" in name for name, _ in model.named_modules())
        and "dynamic" not in ropes
    )


@dataclass(frozen=True, slots=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    logits: Tensor


class CudaForward(Forward):
    @torch.inference_mode()
    def __init__(self, model: PreTrainedModel, cache_bytes: int) -> None:
        super().__init__(model)
        replace_attention(model)
        self.arena = Arena(cache_bytes)
        self._recordings: dict[int, _Recording] = {}
        self._recorded_at: list[int] = []
        self._stream = torch.cuda.Stream(model.device) if can_record(model) else None  # type: ignore[no-untyped-call]
        self._run(1, self._tensor(_inputs([], 1)))  # It shows the arena the shape of each layer.
        self.arena.make_room(1)
        for size in reversed(SIZES) if self._stream else ():  # Now, so that no turn waits for it.
            self._replay(size, _inputs([], size))

    def new_cache(self) -> ArenaCache:
        return ArenaCache(self.arena)

    def _read(self, step: Step) -> Tensor:
        for cache, ids in step:
            cache.reserve(len(ids))
        size = sum(len(ids) for _, ids in step)
        if self._stream is None:
            return self._run(size, self._tensor(_inputs(step, size)))[: len(step)]
        size = next(padded for padded in SIZES if padded >= size)
        return self._replay(size, _inputs(step, size))[: len(step)]

    def _replay(self, size: int, inputs: list[int]) -> Tensor:
        if self._recorded_at != (addresses := self.arena.addresses):
            self._recordings, self._recorded_at = {}, addresses
        with torch.cuda.device(self.model.device):
            if size not in self._recordings:
                self._recordings[size] = self._record(size, self._tensor(inputs))
            recording = self._recordings[size]
            recording.inputs.copy_(torch.tensor(inputs))
            recording.graph.replay()
        return recording.logits

    def _record(self, size: int, inputs: Tensor) -> _Recording:
        assert self._stream is not None
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._run(size, inputs)  # Libraries set themselves up on first use, which cannot be recorded.
        # Graphs run one at a time, so they can share their working memory.
        pool = next((other.graph.pool() for other in self._recordings.values()), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
            return _Recording(graph, inputs, self._run(size, inputs))

    def _run(self, size: int, inputs: Tensor) -> Tensor:
        tokens, positions, slots = inputs[: 3 * size].view(3, size)
        bounds, starts, lengths = inputs[3 * size :].view(3, -1).int()
        attend = partial(self._attend, slots, bounds, starts, lengths[:-1])
        return run_packed(self.model, tokens, positions, bounds[1:].long(), attend)

    def _attend(
        self,
        slots: Tensor,
        bounds: Tensor,
        starts: Tensor,
        lengths: Tensor,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
    ) -> Tensor:
        keys, values = self.arena.store(layer, slots, key.transpose(0, 1), value.transpose(0, 1))
        return flash(query.transpose(0, 1), keys, values, bounds, starts, lengths, scale, window)


def _inputs(step: Step, size: int) -> list[int]:
    """All that varies between steps of one size, to be sent to the device in one copy. An empty step stands
    for one token that belongs to nobody."""
    tokens, positions, ends = lay_out(step) if step else ([0], [0], [1])
    slots = [cache.start + len(cache.ids) + offset for cache, ids in step for offset in range(len(ids))]
    starts = [cache.start for cache, _ in step]
    lengths = [len(cache.ids) + len(ids) for cache, ids in step] or [1]
    rows = min(size, MAX_BATCH) + 1
    columns = (
        (tokens, size, 0),
        (positions, size, 0),
        (slots, size, SCRATCH),
        ([0, *ends], rows, ends[-1]),
        (starts, rows, SCRATCH),
        (lengths, rows, 0),
    )
    return [value for values, length, fill in columns for value in values + [fill] * (length - len(values))]


def flash(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    bounds: Tensor,
    starts: Tensor,
    lengths: Tensor,
    scale: float | None,
    window: int | None,
) -> Tensor:
    """Causal attention from the queries between each pair of `bounds` to `lengths` keys from `starts`."""
    output = varlen_attn(
        *(query, keys, values, bounds, starts, len(query), len(keys)),
        scale=scale,
        window_size=(window - 1 if window else -1, 0),
        enable_gqa=True,
        seqused_k=lengths,
    )
    assert isinstance(output, Tensor)
    return output
