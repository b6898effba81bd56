"""Choosing an engine for a model name or a URL."""

import re
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

import anyio

from chimein.engines.base import Engine
from chimein.engines.pool import EnginePool
from chimein.engines.token_level import hide_progress_in_logs, load_template
from chimein.errors import EngineError, InputError
from chimein.log import log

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
    if url and len(urls := re.split(r"\s*,\s*(?=https?://)", url)) > 1:  # A password may hold a comma.
        return await EnginePool(urls, partial(_connect, model=model, backend=backend, **options)).open()
    if url:
        return await _connect(url, model, backend, **options)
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


async def _connect(
    url: str,
    model: str | None,
    backend: Backend,
    *,
    format: str | None = None,
    context: int | None = None,
    **server_options: Any,
) -> Engine:
    from chimein.engines.chat import ChatEngine
    from chimein.engines.http import Server
    from chimein.engines.vllm_http import VLLM_CHAT_FIELDS, VllmServerEngine

    server = Server(url, **server_options)
    try:
        card = _pick(await server.models(), model, server.label)
        context = (
            context or card.get("max_model_len") or (card.get("meta") or {}).get("n_ctx") or Engine.context
        )
        if backend == "vllm" or (backend == "auto" and card.get("owned_by") == "vllm"):
            # A LoRA adapter's root is its own folder, and the tokenizer is its parent's.
            source = card.get("parent") or card.get("root") or card["id"]
            try:
                template = await anyio.to_thread.run_sync(
                    load_template, source, format, abandon_on_cancel=True
                )
                return VllmServerEngine(server, card["id"], template, context)
            except EngineError as error:
                if backend == "vllm":
                    raise
                log.warning("using_message_level", because=str(error))
        fields = VLLM_CHAT_FIELDS if card.get("owned_by") == "vllm" else None
        return ChatEngine(server, card["id"], context=context, format=format, fields=fields)
    except BaseException:
        with anyio.CancelScope(shield=True):
            await server.aclose()
        raise


def _pick(cards: list[dict[str, Any]], model: str | None, label: str) -> dict[str, Any]:
    names = ", ".join(card["id"] for card in cards[:20])
    is_vllm = any(card.get("owned_by") == "vllm" for card in cards)
    if model is None:
        if len(cards) == 1 or is_vllm:
            return cards[0]
        if not cards:
            raise EngineError(f"{label} lists no models. Check that it is the /v1 base, or name the model.")
        raise EngineError(f"{label} serves several models, so name one: {names}.")
    for card in cards:
        if model in (card["id"], card.get("root")):
            return card
    if is_vllm:
        raise EngineError(f"{label} does not serve the model {model!r}. It serves: {names}.")
    return {"id": model}  # Other servers take names that they do not list.
