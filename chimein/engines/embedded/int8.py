"""Linear layers that multiply in 8-bit integers: half the memory to read, and far faster arithmetic.

Rounding each row to 8 bits as it stands garbles a model, because a few of its values dwarf the rest. So both
the weights and the inputs are first rotated, which spreads those values out and leaves the product the same.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

# Raise this with any change to what `round_weights` gives, since that is kept on disk.
FORMAT = 1
# How many values are mixed together. More spreads a large one further, and costs more arithmetic.
BLOCK = 64
LARGEST = 127
# The processor wants its inputs unsigned, so this is added to them.
MIDDLE = 128
# The row count that oneDNN lays weights out for. Any other count works too.
TYPICAL_ROWS = 16
# Weights are rounded this many rows at a time, so that their wide copy stays in the processor's cache.
CHUNK_ROWS = 64


def _hadamard(size: int) -> Tensor:
    """A rotation that gives each value an equal share in every other."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix.div(size**0.5)


_ROTATION = _hadamard(BLOCK)
# Converting to an integer rounds down, so the half makes it round to the nearest.
_SHIFT = torch.tensor(MIDDLE + 0.5)


def _rotated(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows after rotation, and the size of the largest value in each."""
    rotated = rows.reshape(-1, BLOCK).mm(_ROTATION).view(-1, rows.shape[-1])
    return rotated, rotated.abs().amax(1, keepdim=True)


@dataclass(frozen=True, slots=True)
class Rounded:
    """A matrix of weights, ready to multiply."""

    packed: Tensor
    scales: Tensor
    offsets: Tensor
    """Takes `MIDDLE` out of each output again."""
    memory: Tensor | None = None
    """Keeps alive what `packed` points to, if it does not own that."""


def round_weights(weight: Tensor) -> Rounded:
    levels, steps = torch.empty(weight.shape, dtype=torch.int8), torch.empty(len(weight), 1)
    sums = torch.empty(len(weight))
    for start in range(0, len(weight), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        rotated, largest = _rotated(weight[chunk].detach().float())
        steps[chunk] = largest.clamp(min=1e-20) / LARGEST
        levels[chunk] = rotated.div_(steps[chunk]).round_()
        sums[chunk] = rotated.sum(1)
    scales = steps.flatten() / LARGEST
    packed = torch.ops.onednn.qlinear_prepack(levels, [TYPICAL_ROWS, weight.shape[1]])
    return Rounded(packed, scales, -MIDDLE * sums * scales)


class Int8Linear(nn.Module):
    """Each row of the input has a scale of its own, so a row's result does not depend on the others."""

    def __init__(self, rounded: Rounded, bias: Tensor | None) -> None:
        super().__init__()
        self._rounded = rounded
        self._zero_points = torch.zeros(len(rounded.scales), dtype=torch.int64)
        self.bias = None if bias is None else bias.detach().float()
        self.weight = torch.empty(0)  # Some models look at its type and device.

    def forward(self, rows: Tensor) -> Tensor:
        rotated, largest = _rotated(rows)
        levels = torch.addcdiv(_SHIFT, rotated, largest, value=LARGEST).to(torch.uint8)
        weights = self._rounded
        product: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            *(levels, 1.0, 0),
            *(weights.packed, weights.scales, self._zero_points, weights.offsets),
            *(1.0, 0, torch.float32, "none", [], ""),
        ).mul_(largest)
        if self.bias is not None:
            product += self.bias
        return product.view(*rows.shape[:-1], -1)


def can_multiply() -> bool:
    """Whether this processor has the instructions (VNNI), and this build of torch the private operators."""
    capabilities = torch.cpu.get_capabilities()
    if not (capabilities.get("avx512_vnni") or capabilities.get("avx_vnni")):
        return False
    # After rotation every value here is the largest, so a product that could overflow does.
    spike = torch.eye(1, BLOCK)
    try:
        return abs(Int8Linear(round_weights(spike), None).forward(spike).item() - 1) < 0.01
    except (AttributeError, RuntimeError, TypeError):
        return False
