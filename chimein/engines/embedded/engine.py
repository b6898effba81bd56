"""The embedded engine: loads a model, and passes work between the event loop and the model's thread."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import anyio
import torch
from torch import Tensor
from transformers import PreTrainedModel

from chimein.engines.base import Request
from chimein.engines.devices import is_out_of_memory, out_of_memory
from chimein.engines.embedded import int8
from chimein.engines.embedded.cores import CoreShare
from chimein.engines.embedded.cuda import STEP_TOKENS, CudaForward, can_flash
from chimein.engines.embedded.draft import Draft
from chimein.engines.embedded.families import can_pack
from chimein.engines.embedded.forward import Forward
from chimein.engines.embedded.packed import PackedForward
from chimein.engines.embedded.scheduler import Job, Scheduler
from chimein.engines.embedded.shelf import Shelf
from chimein.engines.embedded.stock import StockForward
from chimein.engines.embedded.weights import load_weights
from chimein.engines.threads import in_throwaway_thread
from chimein.engines.token_level import EmitIds, TokenEngine, cannot_load, common_prefix, load_template
from chimein.errors import ChimeinError, EngineError, InputError
from chimein.prompts.template import ChatTemplate

DEFAULT_CACHE_BYTES = 3 * 2**30
CPU_STEP_TOKENS, INT8_STEP_TOKENS = 64, 128


def forward_for(model: PreTrainedModel, cache_bytes: int, graphs: bool) -> Forward:
    if not graphs:
        return PackedForward(model) if can_pack(model) else StockForward(model)
    if not can_flash(model):
        raise InputError(
            "graphs=True needs an NVIDIA GPU from Ampere on, and a 16-bit model with ordinary attention."
        )
    return CudaForward(model, cache_bytes)


def _load_draft(name: str, model: PreTrainedModel, template: ChatTemplate) -> Draft:
    if load_template(name).tokenizer.get_vocab() != template.tokenizer.get_vocab():
        raise InputError(f"The draft model {name!r} must have the same tokenizer as {model.name_or_path!r}.")
    small = load_weights(name, str(model.device), "int8" if int8.is_used_by(model) else None)
    if not (can_pack(small) and can_pack(model)):
        raise InputError("A draft model works only when both models are of families that share passes.")
    return Draft(PackedForward(small.train(False)), len(template.tokenizer))


class TransformersEngine(TokenEngine):
    """Keeps a KV cache for each request key within `cache_bytes`, and reads only the tokens that are new.

    The engine takes `model` over: it replaces its attention, so the model cannot be called directly.
    """

    read_ahead_tokens = 32  # Its cache has no blocks, so a small lot wastes little.

    def __init__(
        self,
        model: PreTrainedModel,
        template: ChatTemplate,
        *,
        cache_bytes: int | None = None,
        graphs: bool = False,
        context: int | None = None,
        draft: Draft | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        name = model.name_or_path or "the model"
        longest = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        if context and longest and context > longest:
            raise InputError(f"The context of {name} holds up to {longest:,} tokens, not {context:,}.")
        super().__init__(name, template, context or longest or self.context)
        self._device = model.device
        stops = model.generation_config.eos_token_id
        self._stops = {template.tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])}
        if cache_bytes is None:
            on_cuda = model.device.type == "cuda"
            cache_bytes = torch.cuda.mem_get_info(model.device)[0] // 2 if on_cuda else DEFAULT_CACHE_BYTES
        step_tokens, cores = STEP_TOKENS, None
        if model.device.type == "cpu":
            step_tokens, cores = INT8_STEP_TOKENS if int8.is_used_by(model) else CPU_STEP_TOKENS, CoreShare()
        forward = forward_for(model.train(False), cache_bytes, graphs)
        self.scheduler = Scheduler(
            forward, cache_bytes=cache_bytes, step_tokens=step_tokens, cores=cores, draft=draft, shelf=shelf
        )
        self._has_shelf = shelf is not None

    @classmethod
    def load(
        cls,
        model: str,
        *,
        device: str = "cpu",
        dtype: str | None = None,
        cache_bytes: int | None = None,
        graphs: bool = False,
        context: int | None = None,
        format: str | None = None,
        draft: str | None = None,
    ) -> TransformersEngine:
        """Load from a folder or the Hugging Face Hub. This blocks."""
        template = load_template(model, format)
        try:
            weights = in_throwaway_thread(load_weights, model, device, dtype)
            small = in_throwaway_thread(_load_draft, draft, weights, template) if draft else None
            return cls(
                weights,
                template,
                cache_bytes=cache_bytes,
                graphs=graphs,
                context=context,
                draft=small,
                shelf=Shelf(model, weights.config) if int8.is_used_by(weights) else None,
            )
        except ChimeinError:
            raise
        except (OSError, ValueError, RuntimeError, MemoryError) as error:
            raise (
                out_of_memory(model, device) if is_out_of_memory(error) else cannot_load(model, error)
            ) from error

    async def next_logprobs(self, request: Request, ids: list[int], wanted: Sequence[int]) -> list[float]:
        scores: list[float] = []

        def choose(logits: Tensor) -> None:
            scores.extend(logits.float().log_softmax(-1)[list(wanted)].tolist())

        await self._run(request, ids, choose, lambda _: None)
        return scores

    async def continue_ids(self, request: Request, ids: list[int], emit: EmitIds) -> bool:
        barred = [token for token in self._stops if token is not None and request.start]

        def choose(logits: Tensor) -> int | None:
            if barred:
                logits[barred] = -torch.inf
                barred.clear()
            if request.temperature > 0:
                token = int(torch.multinomial((logits.float() / request.temperature).softmax(-1), 1))
            else:
                token = int(logits.argmax())
            return None if token in self._stops else token

        return await self._run(request, ids, choose, emit) < request.max_tokens

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.scheduler.close)

    async def _run(
        self, request: Request, ids: list[int], choose: Callable[[Tensor], int | None], emit: EmitIds
    ) -> int:
        """Run one job, and return how many tokens it produced."""
        loop = anyio.lowlevel.current_token()
        send, receive = anyio.create_memory_object_stream[int | Exception | None](request.max_tokens + 1)
        produced = 0

        def post(item: int | Exception | None) -> None:
            with suppress(anyio.RunFinishedError, anyio.ClosedResourceError, anyio.BrokenResourceError):
                anyio.from_thread.run_sync(send.send_nowait, item, token=loop)

        def step(logits: Tensor) -> int | None:
            nonlocal produced
            if (token := choose(logits)) is not None:
                produced += 1
                self.count(request, output=1)
                post(token)
            return token if produced < request.max_tokens else None

        begun = partial(self.count, request)
        fixed = common_prefix(self.fixed_ids(request), ids) if self._has_shelf else 0
        job = Job(request.key, list(ids), request.priority, step, post, begun, request.max_tokens, fixed)
        with send, receive:
            # Requests that were made together get ready first, and so arrive in time to share a pass.
            await anyio.lowlevel.checkpoint()
            try:
                self.scheduler.submit(job)
                while isinstance(item := await receive.receive(), int):
                    emit([item])
            finally:
                job.cancelled = True
        if item is not None and is_out_of_memory(item):
            raise out_of_memory(self.name, self._device) from item
        if item is not None:
            raise EngineError(f"{self.name} failed: {item!r}") from item
        return produced
