"""vLLM in this process, through `AsyncLLM`."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from typing import Any
from uuid import uuid4

import anyio
import torch

from chimein.engines.base import Request
from chimein.engines.devices import WORKING_BYTES
from chimein.engines.placement import weight_bytes
from chimein.engines.token_level import EmitIds, TokenEngine, load_template
from chimein.errors import EngineError, MissingExtraError
from chimein.prompts.template import ChatTemplate

ABORT_SECONDS = 5
# vLLM refuses to start unless one prompt of the full length fits in memory, and some models declare 256K.
DEFAULT_MAX_CONTEXT = -1  # The longest that fits.
# A worker's own CUDA context comes out of the free memory before vLLM checks that its share is there.
CONTEXT_BYTES = 10**9


def _share_of_memory(model: str, device: str) -> float:
    """What the model needs, and half of what is free beyond that. vLLM would take nine tenths of the card,
    and leave nothing for a delegate's model or a speech recogniser."""
    free, total = torch.cuda.mem_get_info(device)
    needed = (weight_bytes(model) or free // 2) + WORKING_BYTES
    return max(min((needed + free) / 2, free - CONTEXT_BYTES), 1) / total


class VllmEngine(TokenEngine):
    """vLLM batches the rooms and keeps their prompts in its prefix cache. It needs asyncio."""

    def __init__(self, llm: Any, name: str, template: ChatTemplate) -> None:
        super().__init__(name, template, llm.model_config.max_model_len)
        self._llm = llm

    @classmethod
    def load(
        cls,
        model: str,
        *,
        device: str = "cpu",
        context: int | None = None,
        format: str | None = None,
        **engine_args: Any,
    ) -> VllmEngine:
        """Start vLLM; `engine_args` go to its `AsyncEngineArgs`. This blocks."""
        # vLLM would log on standard output, which is the application's, and report usage to its makers.
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        # vLLM would fork, and CUDA does not work in a fork of a process that has so much as looked for a GPU.
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
        try:
            from vllm import AsyncEngineArgs
            from vllm.v1.engine.async_llm import AsyncLLM
        except ModuleNotFoundError as error:
            raise MissingExtraError("Running vLLM in process", "vllm") from error
        template = load_template(model, format)
        defaults: dict[str, Any] = {
            "enable_prefix_caching": True,
            "scheduling_policy": "priority",
            "max_model_len": context or DEFAULT_MAX_CONTEXT,
            "disable_log_stats": True,
        }
        if device.startswith("cuda"):
            defaults["gpu_memory_utilization"] = _share_of_memory(model, device)
        if device.startswith("cuda:"):
            defaults["device_ids"] = [int(device.removeprefix("cuda:"))]
        try:
            llm = AsyncLLM.from_engine_args(AsyncEngineArgs(model=model, **defaults | engine_args))
        except Exception as error:
            # The cause is in a worker process, which hands back none of it.
            raise EngineError(
                f"vLLM could not start with {model!r}: {error} Its log says why. If memory ran out, choose a "
                "smaller model or a shorter context."
            ) from error
        return cls(llm, model, template)

    async def next_logprobs(self, request: Request, ids: list[int], wanted: Sequence[int]) -> list[float]:
        last = await self._run(request, ids, lambda _: None, max_tokens=1, logprob_token_ids=list(wanted))
        return [last.logprobs[0][token].logprob for token in wanted]

    async def continue_ids(self, request: Request, ids: list[int], emit: EmitIds) -> bool:
        def take(output: Any) -> None:
            emit(output.token_ids[:-1] if output.finish_reason == "stop" else output.token_ids)

        last = await self._run(
            request, ids, take, max_tokens=request.max_tokens, min_tokens=int(bool(request.start))
        )
        return bool(last.finish_reason == "stop")

    async def check(self) -> None:
        if self._llm.errored:
            raise EngineError("vLLM has stopped. Its log says why.")

    async def aclose(self) -> None:
        self._llm.shutdown()
        # Its finaliser shuts down again as the interpreter exits, and prints a traceback when that fails.
        self._llm.shutdown = lambda *arguments, **options: None

    async def _run(
        self, request: Request, ids: list[int], take: Callable[[Any], None], **sampling: Any
    ) -> Any:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        params = SamplingParams(
            temperature=request.temperature, detokenize=False, output_kind=RequestOutputKind.DELTA, **sampling
        )
        request_id = uuid4().hex
        stream: AsyncIterator[Any] = self._llm.generate(
            {"prompt_token_ids": ids}, params, request_id, priority=int(request.priority)
        )
        last = None
        try:
            async with aclosing(stream):  # type: ignore[type-var]
                async for output in stream:
                    if last is None:
                        self.count(request, len(ids), output.num_cached_tokens or 0)
                    last = output.outputs[0]
                    self.count(request, output=len(last.token_ids))
                    take(last)
        except anyio.get_cancelled_exc_class():
            # vLLM aborts from inside the cancelled task, where anyio cancels that await as well.
            with anyio.move_on_after(ABORT_SECONDS, shield=True):
                await self._llm.abort(request_id)
            raise
        except Exception as error:
            raise EngineError(f"vLLM failed: {error!r}") from error
        if last is None or last.finish_reason not in ("stop", "length"):
            raise EngineError("vLLM aborted the request.")
        return last
