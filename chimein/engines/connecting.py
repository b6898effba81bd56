"""Choosing an engine for a server, from what the server says about itself."""

import re
from functools import partial
from typing import Any

import anyio

from chimein.engines.base import Engine
from chimein.engines.chat import ChatEngine
from chimein.engines.http import Server
from chimein.engines.pool import EnginePool
from chimein.engines.token_level import load_template
from chimein.engines.vllm_http import VLLM_CHAT_FIELDS, VllmServerEngine
from chimein.errors import EngineError
from chimein.log import log


async def connect(url: str, model: str | None, backend: str, **options: Any) -> Engine:
    """Several URLs, with commas between them, make a pool."""
    if len(urls := re.split(r"\s*,\s*(?=https?://)", url)) > 1:  # A password may hold a comma.
        return await EnginePool(urls, partial(_connect, model=model, backend=backend, **options)).open()
    return await _connect(url, model, backend, **options)


async def _connect(
    url: str,
    model: str | None,
    backend: str,
    *,
    format: str | None = None,
    context: int | None = None,
    **server_options: Any,
) -> Engine:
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
