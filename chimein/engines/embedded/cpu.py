"""Faster matrix products on x86 processors, with the same weights and the same precision."""

import torch
from torch import Tensor, nn

# The row count that oneDNN lays weights out for. Any other count works too.
TYPICAL_ROWS = 16


class _PrepackedLinear(nn.Module):
    """`nn.Linear` rearranges its weights on every call, which for a few rows costs more than the product.
    This does it once, with the oneDNN operators that `torch.compile` uses for frozen weights."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), TYPICAL_ROWS)
        self.bias = None if linear.bias is None else linear.bias.detach().to(dtype)

    def forward(self, rows: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")
        return product


def prepack(model: nn.Module, dtype: torch.dtype) -> None:
    """Replace the linear layers where this processor gains by it, converting them to `dtype` one by one."""
    features = torch.cpu.get_capabilities()
    needs = {torch.float32: "avx2", torch.bfloat16: "avx512_bf16"}.get(dtype, "")
    if not features.get(needs) or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return
    for parent in [module for module in model.modules() if type(module) is not nn.Linear]:
        for name in [name for name, child in parent.named_children() if type(child) is nn.Linear]:
            setattr(parent, name, _PrepackedLinear(getattr(parent, name), dtype))
