"""Choosing an engine for a server, from what the server says about itself."""

import re
from functools import partial
from typing import Any

import anyio

from chimein.engines.base import Engine
from chimein.engines.chat import ChatEngine
from chimein.engines.chat_request import TOOLS
from chimein.engines.http import Server
from chimein.engines.pool import EnginePool
from chimein.engines.token_level import load_template
from chimein.engines.vllm_http import THINKING_OFF, VLLM_CHAT_FIELDS, WITH_USAGE, VllmServerEngine
from chimein.errors import EngineError
from chimein.log import log

# Ollama's smallest default. It drops the oldest messages of a longer prompt, and says nothing.
OLLAMA_CONTEXT = 4096

# By the `owned_by` of a model's card. Mistral refuses to be asked for usage, and sends it anyway.
_FIELDS: dict[str, dict[str, Any]] = {
    "vllm": VLLM_CHAT_FIELDS,
    "sglang": {"skip_special_tokens": False, **THINKING_OFF, **WITH_USAGE},
    "llamacpp": THINKING_OFF | WITH_USAGE,
    "mistralai": {},
}
_CONTEXT_KEYS = ("max_model_len", "context_window", "max_context_length", "context_length", "n_ctx")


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
        cards = await server.models()
        card = _pick(cards, model, server.label)
        props = await _ask(server, "/props") if card.get("owned_by") == "llamacpp" else None
        listed = (
            _size(card) or _size(card.get("meta")) or _size(_member(props, "default_generation_settings"))
        )
        context = context or listed or await _ollama_context(server, card["id"], cards) or Engine.context
        server.hide_address()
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
        fields = _FIELDS.get(card.get("owned_by", ""), WITH_USAGE)
        # Where a template has no place for tools or their calls, llama.cpp drops them without a word.
        abilities = _member(props, "chat_template_caps")
        lacks_tools = any(
            _member(abilities, each) is False for each in ("supports_tools", "supports_tool_calls")
        )
        refused = {TOOLS} if lacks_tools else set()
        return ChatEngine(
            server,
            card["id"],
            context=context,
            format=format,
            fields=fields,
            refused=refused,
            lists_logprobs=card.get("owned_by") == "llamacpp",
        )
    except BaseException:
        with anyio.CancelScope(shield=True):
            await server.aclose()
        raise


async def _ollama_context(server: Server, model: str, cards: list[dict[str, Any]]) -> int | None:
    """Ollama does not name itself, but its models have tags. It tells the size only of one that is loaded."""
    if not cards or not all(":" in each["id"] or each.get("owned_by") == "library" for each in cards):
        return None
    loaded = _member(await _ask(server, "/api/ps"), "models") or ()
    sizes = (_size(each) for each in loaded if _member(each, "name") in (model, f"{model}:latest"))
    return next(sizes, 0) or OLLAMA_CONTEXT


async def _ask(server: Server, path: str) -> Any:
    try:
        return await server.get(path)
    except EngineError:  # A proxy in front of the server may let only /v1 through.
        return None


def _member(data: Any, key: str) -> Any:
    return data.get(key) if isinstance(data, dict) else None


def _size(data: Any) -> int:
    sizes = (_member(data, key) for key in _CONTEXT_KEYS)
    return next((size for size in sizes if isinstance(size, int) and size > 0), 0)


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
