"""Loading a model's weights in the form that runs fastest on the device."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, PreTrainedModel

from chimein.engines.embedded import int8, pages
from chimein.engines.embedded.families import can_pack
from chimein.engines.embedded.weight_cache import WeightCache
from chimein.errors import InputError

DTYPES = ("int8", "float32", "bfloat16", "float16", "auto")
# A smaller model is quick as it is, and loses more by rounding.
INT8_FROM_PARAMETERS = 10**9
# A narrower layer, such as one that chooses experts, is not worth rounding.
INT8_FROM_OUTPUTS = 256
# Each of these layers takes the same input as the one that it names.
SAME_INPUT = {"k_proj": "q_proj", "v_proj": "q_proj", "up_proj": "gate_proj"}
PACKING_THREADS = 4
# oneDNN builds a kernel for each size of pass, in a millisecond or so. It would keep 700 MB of them.
KEPT_KERNELS = 128

Convert = Callable[[Sequence[str], Sequence[nn.Linear]], Sequence[nn.Module]]
"""Given layers and their names, their replacements, or none to leave them."""


def load_weights(model: str, device: str, dtype: str | None) -> PreTrainedModel:
    """Without a `dtype`, a CPU multiplies in int8 where that is safe and worth it, and otherwise in float32.
    Other devices use the checkpoint's own type."""
    if dtype is not None and str(dtype).removeprefix("torch.") not in DTYPES:
        raise InputError(f"dtype is one of {', '.join(DTYPES)}, not {dtype!r:.60}.")
    for setting in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY") if device == "cpu" else ():
        os.environ.setdefault(setting, str(KEPT_KERNELS))
    if dtype == "int8" and not (device == "cpu" and int8.can_multiply()):
        raise InputError("The dtype int8 needs the device cpu, and an x86 processor with AVX2.")
    widen = device == "cpu" and dtype in (None, "float32", "int8")
    # Layers are converted one by one, so that memory never holds a wide copy of them all.
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        model, dtype="auto" if widen else dtype or "auto", trust_remote_code=False
    )
    if device == "cpu" and can_pack(loaded):
        is_large = loaded.num_parameters() >= INT8_FROM_PARAMETERS
        if dtype == "int8" or (dtype is None and is_large and int8.can_multiply()):
            return _in_int8(loaded, model)
        _prepack(loaded, torch.float32 if widen else loaded.dtype)
    elif dtype == "int8":
        raise InputError(f"The dtype int8 cannot be used with {model!r}, which needs its own layers.")
    ready: PreTrainedModel = (loaded.float() if widen else loaded).to(device)
    return ready


def _in_int8(model: PreTrainedModel, name: str) -> PreTrainedModel:
    """Everything but the products is in float32."""
    cache = WeightCache(name)
    kept = cache.read()
    products: dict[str, int8.Product] = {}

    def convert(names: Sequence[str], linears: Sequence[nn.Linear]) -> Sequence[nn.Module]:
        widths, key = [each.out_features for each in linears], " ".join(names)
        if linears[0].in_features % int8.BLOCK or sum(widths) < INT8_FROM_OUTPUTS:
            return []
        matrices = [each.weight.detach() for each in linears]
        rounded = kept.get(key) or int8.round_weights(torch.cat(matrices) if matrices[1:] else matrices[0])
        product = products[key] = int8.Product(rounded, widths)
        return [int8.Int8Linear(product, index, each.bias) for index, each in enumerate(linears)]

    _replace_linears(model, convert, SAME_INPUT)
    if products.keys() - kept.keys():
        cache.write({key: product.weights for key, product in products.items()})
        # The file gets huge pages and is shared between processes, so even the first start uses it.
        for key, mapped in cache.read().items():
            products[key].weights = mapped
        pages.release_freed()
    # The table of embeddings stays in the checkpoint's file, from which only the rows in use are read.
    embeddings: Any = model.get_input_embeddings()
    table, embeddings.weight = embeddings.weight, nn.Parameter(torch.empty(0))
    nn.Module.float(model)
    if type(embeddings) is nn.Embedding:
        embeddings.weight = table
        embeddings.register_forward_hook(lambda module, ids, rows: rows.float())
    else:
        embeddings.weight = nn.Parameter(table.float())
    return model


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
        weight = linear.weight.detach().to(dtype)
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, int8.TYPICAL_ROWS)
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

    def convert(names: Sequence[str], linears: Sequence[nn.Linear]) -> Sequence[nn.Module]:
        if can_halve and _fits_in_half(linears[0].weight):
            return [_HalfStoredLinear(linears[0])]
        return [_PrepackedLinear(linears[0], dtype)] if can_prepack else []

    _replace_linears(model, convert, {})


def _replace_linears(model: nn.Module, convert: Convert, together: Mapping[str, str]) -> None:
    """A layer whose name is in `together` is converted with the neighbour that it names."""
    owners = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
    groups: dict[tuple[str, str], list[str]] = {}
    sizes = {name: each.weight.numel() for name, each in model.named_modules() if type(each) is nn.Linear}
    for name in sizes:
        parent, _, own = name.rpartition(".")
        groups.setdefault((parent, together.get(own, own)), []).append(name)

    def replace(names: list[str]) -> None:
        linears: list[Any] = [model.get_submodule(name) for name in names]
        for name, linear, converted in zip(names, linears, convert(names, linears), strict=False):
            model.set_submodule(name, converted)
            if owners[linear.weight.data_ptr()] == 1:
                pages.release(linear.weight)

    # The largest go first, so that their wide copies come and go while little else is in memory.
    with ThreadPoolExecutor(min(torch.get_num_threads(), PACKING_THREADS)) as pool:
        list(pool.map(replace, sorted(groups.values(), key=lambda names: -sizes[names[0]])))
    pages.release_freed()


def _works(replacement: Callable[[nn.Linear], nn.Module], dtype: torch.dtype) -> bool:
    """Both replacements call private operators, which any build of torch may lack or change."""
    try:
        replacement(nn.Linear(16, 16))(torch.zeros(1, 16, dtype=dtype))
    except AttributeError, RuntimeError, TypeError:
        return False
    return True


def _fits_in_half(weight: Tensor) -> bool:
    """Float16 holds every bfloat16 value in its range, except that the tiniest move by up to 3e-8."""
    return (
        weight.dtype in (torch.bfloat16, torch.float16)
        and weight.detach().abs().max().item() <= torch.finfo(torch.float16).max
    )
