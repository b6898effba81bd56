"""Loading a model's weights in the form that runs fastest on the device."""

import ctypes
import mmap
import platform
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, PreTrainedModel

from chimein.engines.embedded.families import can_pack

# The row count that oneDNN lays weights out for. Any other count works too.
TYPICAL_ROWS = 16
PACKING_THREADS = 4
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def load_weights(model: str, device: str, dtype: str | None) -> PreTrainedModel:
    """Without a `dtype`, a CPU computes in float32, and other devices in the checkpoint's own type."""
    widen = device == "cpu" and dtype in (None, "float32")
    # Layers are converted one by one, so that memory never holds a wide copy of them all.
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        model, dtype="auto" if widen else dtype or "auto", trust_remote_code=False
    )
    if device == "cpu" and can_pack(loaded):
        _prepack(loaded, torch.float32 if widen else loaded.dtype)
    ready: PreTrainedModel = (loaded.float() if widen else loaded).to(device)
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
    if not torch.cpu.get_capabilities().get(needs):
        return
    can_halve = dtype == torch.float32 and _works(_HalfStoredLinear, dtype)
    can_prepack = _works(partial(_PrepackedLinear, dtype=dtype), dtype)
    owners = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))

    def replace(name: str) -> None:
        linear: Any = model.get_submodule(name)
        if can_halve and _fits_in_half(linear.weight):
            model.set_submodule(name, _HalfStoredLinear(linear))
        elif can_prepack:
            model.set_submodule(name, _PrepackedLinear(linear, dtype))
        else:
            return
        if owners[linear.weight.data_ptr()] == 1:
            _release(linear.weight)

    # The largest go first, so that their wide copies come and go while little else is in memory.
    sizes = {name: each.weight.numel() for name, each in model.named_modules() if type(each) is nn.Linear}
    with ThreadPoolExecutor(min(torch.get_num_threads(), PACKING_THREADS)) as pool:
        list(pool.map(replace, sorted(sizes, key=lambda name: -sizes[name])))
    if GLIBC:
        # It would hold on to the memory of the wide copies, which is 1 GB for a 1.7B model.
        GLIBC.malloc_trim(0)


def _works(replacement: Callable[[nn.Linear], nn.Module], dtype: torch.dtype) -> bool:
    """Both replacements call private operators, which any build of torch may lack or change."""
    try:
        replacement(nn.Linear(16, 16))(torch.zeros(1, 16, dtype=dtype))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def _release(weight: Tensor) -> None:
    """Give up the pages of a weight that will not be read again. It is part of a mapped file, which would
    otherwise stay in this process's memory until the last layer had been replaced."""
    start = -(-weight.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
    length = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if GLIBC and length > 0 and weight.is_contiguous():
        GLIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_DONTNEED)


def _fits_in_half(weight: Tensor) -> bool:
    """Float16 holds every bfloat16 value in its range, except that the tiniest move by up to 3e-8."""
    return (
        weight.dtype in (torch.bfloat16, torch.float16)
        and weight.detach().abs().max().item() <= torch.finfo(torch.float16).max
    )
