"""Linear layers that multiply in 8-bit integers: half the memory to read, and far faster arithmetic.

Rounding each row to 8 bits as it stands garbles a model, because a few of its values dwarf the rest. So both
the weights and the inputs are first rotated, which spreads those values out and leaves the product the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from chimein.engines.devices import has_avx2, has_avx512, has_vnni

# Raise this with any change to what `round_weights` gives, since that is kept on disk.
FORMAT = 3
# How many values are mixed together. More spreads a large one further, and costs more arithmetic.
BLOCK = 64
LARGEST = 127
# With AVX2 alone, oneDNN's matrix product rearranges the weights on every call, which makes writing three
# times as slow. Its convolution does not, and one of size 1 x 1 gives the same result.
BY_CONVOLUTION = not (has_vnni() or has_avx512())
# Without VNNI, the processor adds pairs of products in 16 bits, and larger weights would overflow that.
LARGEST_WEIGHT = LARGEST if has_vnni() else 64
# The processor wants its inputs unsigned, so this is added to them.
MIDDLE = 128
# The row count that oneDNN lays weights out for. Any other count works too.
TYPICAL_ROWS = 16
# The stride, padding, dilation and groups of a plain convolution.
_PLAIN = ([1, 1], [0, 0], [1, 1], 1)
# The output is neither scaled nor passed through another operation.
_IN_FLOAT: tuple[object, ...] = (1.0, 0, torch.float32, "none", [], "")
# Weights are rounded this many rows at a time, so that their wide copy stays in the processor's cache.
CHUNK_ROWS = 64
# As tensors, since torch would make one of a number on every call. Converting to an integer rounds down,
# so the half makes it round to the nearest.
_LARGEST, _SHIFT = torch.tensor(float(LARGEST)), torch.tensor(MIDDLE + 0.5)


def _hadamard(size: int) -> Tensor:
    """A rotation that gives each value an equal share in every other."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix.div(size**0.5)


@cache
def _rotation() -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(_hadamard(BLOCK), TYPICAL_ROWS)
    return packed


def float_product(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight.T` through oneDNN. On AMD's processors that is twice as fast as torch's own choice."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(rows, weight, None, "none", [], "")
    return product


def _rotated(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows after rotation, and the size of the largest value in each."""
    rotated = float_product(rows.reshape(-1, BLOCK), _rotation()).view(rows.shape)
    return rotated, rotated.abs().amax(-1, keepdim=True)


@dataclass(frozen=True, slots=True)
class Rounded:
    """A matrix of weights as oneDNN multiplies by it. This form can be kept on disk."""

    packed: Tensor
    scales: Tensor
    offsets: Tensor
    """Takes `MIDDLE` out of each output again."""
    memory: Tensor | None = None
    """Keeps alive what `packed` points to, if it does not own that."""

    def times(self, rows: Tensor) -> Tensor:
        # Going by way of 16 bits is three times as fast as going straight to 8.
        levels = rows.add_(_SHIFT).short().byte()
        weights = (self.packed, self.scales, _zeros(len(self.scales)), self.offsets)
        if not BY_CONVOLUTION:
            product: Tensor = torch.ops.onednn.qlinear_pointwise.default(levels, 1.0, 0, *weights, *_IN_FLOAT)
            return product
        # Each row is a pixel of one image, and its values are that pixel's channels.
        image = levels.view(1, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)
        product = torch.ops.onednn.qconv_pointwise.default(image, 1.0, 0, *weights, *_PLAIN, *_IN_FLOAT)
        return torch.reshape(product.permute(0, 2, 3, 1), (*rows.shape[:-1], -1))


@cache
def _zeros(count: int) -> Tensor:
    return torch.zeros(count, dtype=torch.int64)


def round_weights(weight: Tensor) -> Rounded:
    levels, steps = torch.empty(weight.shape, dtype=torch.int8), torch.empty(len(weight), 1)
    sums = torch.empty(len(weight))
    for start in range(0, len(weight), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        rotated, largest = _rotated(weight[chunk].detach().float())
        steps[chunk] = largest.clamp(min=1e-20) / LARGEST_WEIGHT
        levels[chunk] = rotated.div_(steps[chunk]).round_().short()
        sums[chunk] = rotated.sum(1)
    scales = steps.flatten() / LARGEST
    if BY_CONVOLUTION:
        image_shape = [1, weight.shape[1], 1, TYPICAL_ROWS]
        packed = torch.ops.onednn.qconv_prepack(levels[..., None, None], scales, 1.0, 0, *_PLAIN, image_shape)
    else:
        packed = torch.ops.onednn.qlinear_prepack(levels, [TYPICAL_ROWS, weight.shape[1]])
    return Rounded(packed, scales, -MIDDLE * sums * scales)


class Product:
    """One product for all the layers that take the same input, such as the query, key and value.

    Each row of the input has a scale of its own, so a row's result does not depend on the others.
    """

    def __init__(self, weights: Rounded, widths: Sequence[int]) -> None:
        self.weights, self._widths = weights, widths
        self._rows: Tensor | None = None
        self._unclaimed: dict[int, Tensor] = {}

    def part(self, index: int, rows: Tensor) -> Tensor:
        """One layer's output. The first layer to ask works out those of the others too."""
        if len(self._widths) == 1:
            return self._multiply(rows)
        if rows is not self._rows or index not in self._unclaimed:
            self._unclaimed = dict(enumerate(self._multiply(rows).split_with_sizes(self._widths, -1)))
        output = self._unclaimed.pop(index)
        self._rows = rows if self._unclaimed else None
        return output

    def _multiply(self, rows: Tensor) -> Tensor:
        rotated, largest = _rotated(rows)
        return self.weights.times(rotated.mul_(_LARGEST / largest)).mul_(largest)


class Int8Linear(nn.Module):
    def __init__(self, product: Product, index: int, bias: Tensor | None) -> None:
        super().__init__()
        self._product, self._index = product, index
        self.bias = None if bias is None else bias.detach().float()
        self.weight = torch.empty(0)  # Some models look at its type and device.

    def forward(self, rows: Tensor) -> Tensor:
        output = self._product.part(self._index, rows)
        return output if self.bias is None else output + self.bias


def can_multiply() -> bool:
    """Whether this processor has the instructions (AVX2), and this build of torch the private operators."""
    if not has_avx2():
        return False
    # After rotation every value here is the largest, so a product that could overflow does.
    spike = torch.eye(1, BLOCK)
    try:
        return abs(Product(round_weights(spike), [1]).part(0, spike).item() - 1) < 0.01
    except AttributeError, RuntimeError, TypeError:
        return False


def is_used_by(model: nn.Module) -> bool:
    return any(isinstance(each, Int8Linear) for each in model.modules())
