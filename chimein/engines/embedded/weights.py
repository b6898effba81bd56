"""Loading a model's weights in the form that runs fastest on the device."""

import ctypes
import platform
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, PreTrainedModel

from chimein.engines.embedded.packed import can_pack
from chimein.engines.token_level import cannot_load

# The row count that oneDNN lays weights out for. Any other count works too.
TYPICAL_ROWS = 16
PACKING_THREADS = 4


def load_weights(model: str, device: str, dtype: str | None) -> PreTrainedModel:
    """Without a `dtype`, a CPU computes in float32, and other devices in the checkpoint's own type."""
    widen = device == "cpu" and dtype in (None, "float32")
    try:
        # Layers are converted one by one, so that memory never holds a wide copy of them all.
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            model, dtype="auto" if widen else dtype or "auto", trust_remote_code=False
        )
        if device == "cpu" and can_pack(loaded):
            _prepack(loaded, torch.float32 if widen else loaded.dtype)
        ready: PreTrainedModel = (loaded.float() if widen else loaded).to(device)
    # torch reports a missing CUDA build with an assertion.
    except (OSError, ValueError, RuntimeError, AssertionError) as error:
        raise cannot_load(model, error) from error
    return ready


class _HalfStoredLinear(nn.Module):
    """Float32 arithmetic on weights that stay at the checkpoint's 16 bits, through FBGEMM. Writing a token
    is bound by reading the weights, so this halves its time as well as the memory."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.detach().float()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.detach().float(), bias)
        self.weight = torch.empty(0)  # Some models look at its type and device.

    def forward(self, rows: Tensor) -> Tensor:
        product: Tensor = torch.ops.quantized.linear_dynamic_fp16(rows, self._packed)
        return product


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


def _prepack(model: nn.Module, dtype: torch.dtype) -> None:
    """Replace the linear layers, on the x86 processors that gain by it."""
    needs = {torch.float32: "avx2", torch.bfloat16: "avx512_bf16"}.get(dtype, "")
    if not torch.cpu.get_capabilities().get(needs) or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return

    def replace(name: str) -> None:
        linear: Any = model.get_submodule(name)
        halved = dtype == torch.float32 and _fits_in_half(linear.weight)
        model.set_submodule(name, _HalfStoredLinear(linear) if halved else _PrepackedLinear(linear, dtype))

    names = [name for name, module in model.named_modules() if type(module) is nn.Linear]
    with ThreadPoolExecutor(min(torch.get_num_threads(), PACKING_THREADS)) as pool:
        list(pool.map(replace, names))
    if platform.libc_ver()[0] == "glibc":
        # It would hold on to the memory of the wide copies, which is 1 GB for the default model.
        ctypes.CDLL(None).malloc_trim(0)


def _fits_in_half(weight: Tensor) -> bool:
    """Float16 holds every bfloat16 value in its range, except that the tiniest move by up to 3e-8."""
    return (
        hasattr(torch.ops.quantized, "linear_prepack_fp16")
        and weight.dtype in (torch.bfloat16, torch.float16)
        and weight.detach().abs().max().item() <= torch.finfo(torch.float16).max
    )
