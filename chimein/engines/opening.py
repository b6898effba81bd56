"""Choosing an engine for a model name or a URL."""

from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

import anyio

from chimein.engines.base import Engine
from chimein.engines.token_level import hide_progress_in_logs
from chimein.errors import InputError

GPU_MODEL = "Qwen/Qwen3-4B-Instruct-2507"
CPU_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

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
    if url:
        from chimein.engines.connecting import connect

        return await connect(url, model, backend, **options)
    return await anyio.to_thread.run_sync(partial(_load, model, backend, **options), abandon_on_cancel=True)


def _load(model: str | None, backend: Backend, **options: Any) -> Engine:
    import torch

    hide_progress_in_logs()
    device = options.get("device") or _best_device()
    model = model or (CPU_MODEL if device == "cpu" else GPU_MODEL)
    if backend == "vllm" or (
        backend == "auto" and torch.cuda.is_available() and not options and find_spec("vllm")
    ):
        from chimein.engines.vllm_local import VllmEngine

        return VllmEngine.load(model, **options)
    from chimein.engines.embedded import TransformersEngine

    options["device"] = device
    return TransformersEngine.load(model, **options)


def _best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
