"""A vLLM server, driven with token ids through its completions call."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from chimein.engines.base import Emit, Request
from chimein.engines.chat import ChatEngine, final_once_heard
from chimein.engines.http import Server
from chimein.engines.token_level import EmitIds, TokenEngine
from chimein.prompts.template import ChatTemplate

# Servers that render a chat template take this switch. Without it, models such as Qwen3 reason unasked.
THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
WITH_USAGE = {"stream_options": {"include_usage": True}}
# vLLM would otherwise strip markers that are special tokens, and put spaces around those that it keeps.
VLLM_CHAT_FIELDS = {
    "skip_special_tokens": False,
    "spaces_between_special_tokens": False,
    **THINKING_OFF,
    **WITH_USAGE,
}


class VllmServerEngine(TokenEngine):
    """The server's prefix cache keeps each room's prompt, and hanging up aborts a request."""

    def __init__(self, server: Server, name: str, template: ChatTemplate, context: int) -> None:
        super().__init__(name, template, context)
        self._server = server
        # Only the server can turn an image into tokens.
        self._chat = ChatEngine(
            server, name, context=context, format=template.format, fields=VLLM_CHAT_FIELDS
        )

    async def score(self, request: Request, choices: Sequence[str]) -> list[float] | None:
        return None if request.has_images else await super().score(request, choices)

    async def generate(self, request: Request, emit: Emit) -> bool:
        if request.has_images:
            self._chat.usage = self.usage
            return await self._chat.generate(request, emit)
        with final_once_heard(emit, forced=request.start) as emit:
            return await super().generate(request, emit)

    async def next_logprobs(self, request: Request, ids: list[int], wanted: Sequence[int]) -> list[float]:
        def read(reply: Any) -> list[float]:
            scores = reply["choices"][0]["logprobs"]["top_logprobs"][0]
            return [float(scores[f"token_id:{token}"]) for token in wanted]

        scoring = {"logprobs": 0, "logprob_token_ids": list(wanted), "return_tokens_as_token_ids": True}
        body = self._body(request, ids, max_tokens=1, **scoring)
        return await self._server.post("completions", body, read, partial(self.count, request))

    async def continue_ids(self, request: Request, ids: list[int], emit: EmitIds) -> bool:
        def take(choice: Any) -> bool:
            new_ids = choice.get("token_ids") or []
            emit(new_ids[:-1] if choice.get("finish_reason") == "stop" else new_ids)  # Less the stop token.
            return True

        body = self._body(
            request, ids, max_tokens=request.max_tokens, return_token_ids=True, skip_special_tokens=False
        )
        body["min_tokens"] = int(bool(request.start))
        count = partial(self.count, request)
        return await self._server.stream("completions", body | WITH_USAGE, take, count) != "length"

    async def check(self) -> None:
        await self._chat.check()

    async def aclose(self) -> None:
        await self._server.aclose()

    def _body(self, request: Request, ids: list[int], **fields: Any) -> dict[str, Any]:
        return {
            "model": self.name,
            "prompt": ids,
            "temperature": request.temperature,
            "priority": int(request.priority),
            **fields,
        }
