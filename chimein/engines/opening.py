"""Choosing an engine for a model name or a URL."""

from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

import anyio

from chimein import parsers
from chimein.engines.base import Engine
from chimein.engines.token_level import hide_progress_in_logs
from chimein.errors import InputError

GPU_MODEL = "Qwen/Qwen3-4B-Instruct-2507"
CPU_MODEL = "HuggingFaceTB/SmolLM3-3B"
# For a device that has no room for those.
SMALL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

Backend = Literal["auto", "transformers", "vllm", "chat"]


async def open_engine(
    model: str | None = None, *, url: str | None = None, backend: Backend = "auto", **options: Any
) -> Engine:
    """Load a model, or connect to the server at `url`. The caller closes the engine.

    Without a URL, `auto` is vLLM where it is installed and there is a CUDA device, and otherwise
    transformers. With one, it is token level for a vLLM server and `chat` for any other. `options` go to
    the engine that is chosen. Several URLs, with commas between them, make an `EnginePool`.
    """
    if backend not in (allowed := ("auto", "vllm", "chat" if url else "transformers")):
        raise InputError(
            f"{'With' if url else 'Without'} a URL, backend is one of {allowed}, not {backend!r}."
        )
    options = {name: value for name, value in options.items() if value is not None}
    _check(model, url, options)
    if url:
        from chimein.engines.connecting import connect

        return await connect(url, model, backend, **options)
    return await anyio.to_thread.run_sync(partial(_load, model, backend, **options), abandon_on_cancel=True)


def _check(model: str | None, url: str | None, options: dict[str, Any]) -> None:
    """Refuse what no engine would take, before any download."""
    if model and "\0" in model:
        raise InputError(f"A model's name cannot hold a NUL character: {model!r:.60}.")
    if url and "device" in options:
        raise InputError("A device is for a model in this process. A server chooses its own.")
    if not isinstance(context := options.get("context", 1), int) or context < 1:
        raise InputError(f"context is a whole number of tokens above 0, not {context!r:.60}.")
    if "format" in options:
        parsers.get_format(options["format"])


def _load(model: str | None, backend: Backend, device: str | None = None, **options: Any) -> Engine:
    from chimein.engines import devices, placement

    hide_progress_in_logs()
    if device:
        devices.check_device(device)
    first = device or devices.best_device()
    if backend == "vllm" and not first.startswith("cuda"):
        if device and devices.best_device() == "cuda":
            raise InputError(f"vLLM runs on the GPU here. For {device}, choose the transformers engine.")
        first = "cpu"
    # vLLM is built for one kind of device, so it cannot move to the CPU.
    tried = [first] if device or backend == "vllm" else [first, "cpu"]
    places = [(each, where) for where in tried for each in ([model] if model else _defaults(where))]
    # Where nothing fits, a model that was asked for stays on the GPU, whose error for that is the clearest.
    otherwise = places[0 if model else -1]
    model, where = placement.first_that_fits(places, otherwise, options.get("dtype"))
    for_any_engine = not device and options.keys() <= {"context", "format"}
    if backend == "vllm" or (backend == "auto" and where == "cuda" and for_any_engine and find_spec("vllm")):
        from chimein.engines.vllm_local import VllmEngine

        return VllmEngine.load(model, device=where, **options)
    from chimein.engines.embedded import TransformersEngine

    return TransformersEngine.load(model, device=where, **options)


def _defaults(device: str) -> list[str]:
    """The best comes first."""
    return [CPU_MODEL, SMALL_MODEL] if device == "cpu" else [GPU_MODEL, CPU_MODEL, SMALL_MODEL]
