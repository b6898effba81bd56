"""What this machine's devices can run, and what a model needs of them. Importing this loads torch."""

import psutil
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from chimein.errors import EngineError, InputError
from chimein.log import log

# What a model needs beside its weights, for a pass and a few rooms' caches.
WORKING_BYTES = 2 * 10**9
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "alloc_failed")


def best_device() -> str:
    """A GPU that works, or else the CPU."""
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        check_device(device)
    except InputError as error:
        log.warning("using_the_cpu", because=str(error))
        return "cpu"
    return device


def check_device(device: str) -> None:
    """Compute something, since torch also lists a card that is full, or too old for its build."""
    try:
        (torch.ones(1, device=device) + 1).item()
    # torch reports a build without that kind of device with an assertion, or a missing module.
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"The device {device!r:.60} cannot be used (most are cpu, cuda, cuda:1 or mps): {reason}"
        ) from error


def free_bytes(device: str) -> int:
    match torch.device(device).type:
        case "cpu":
            return int(psutil.virtual_memory().available)
        case "mps":
            return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    free: int = torch.get_device_module(device).mem_get_info(device)[0]
    return free


def needed_bytes(weight_bytes: int, device: str, dtype: str | None = None) -> int:
    """`weight_bytes` is at 16 bits. Only x86 processors can compute in float32 on weights of that size."""
    if torch.device(device).type == "cpu" and dtype in (None, "float32", "int8"):
        if not has_avx2():
            weight_bytes *= 2
        elif dtype != "float32":
            weight_bytes //= 2
    return weight_bytes + WORKING_BYTES


def has_avx2() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2"))


def has_avx512() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bw"))


def has_vnni() -> bool:
    """Whether the processor has the instructions that multiply fastest in int8."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_vnni") or capabilities.get("avx_vnni"))


def weight_bytes(model: str) -> int | None:
    """At 16 bits, worked out from the config alone. None if it is quantised, or transformers cannot tell."""
    try:
        config = AutoConfig.from_pretrained(model, trust_remote_code=False)
        with torch.device("meta"):
            empty = AutoModelForCausalLM.from_config(config, trust_remote_code=False)  # type: ignore[no-untyped-call]
    except Exception:  # The engine that loads the model says what is wrong with it.
        return None
    return None if getattr(config, "quantization_config", None) else 2 * int(empty.num_parameters())


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an error type for it."""
    text = str(error).lower()
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(s in text for s in _OUT_OF_MEMORY)


def out_of_memory(model: str, device: str | torch.device) -> EngineError:
    return EngineError(
        f"The model {model!r} ran out of memory on {device}. "
        "Free some, or choose a smaller model, a shorter context or another device."
    )
