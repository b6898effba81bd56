"""A vLLM server, driven with token ids through its completions call."""

from collections.abc import Sequence
from typing import Any

from chimein.engines.base import Emit, Request
from chimein.engines.chat import ChatEngine
from chimein.engines.http import Server
from chimein.engines.token_level import EmitIds, TokenEngine
from chimein.prompts.template import ChatTemplate

# vLLM would otherwise strip markers that are special tokens, and put spaces around those that it keeps.
VLLM_CHAT_FIELDS = {"skip_special_tokens": False, "spaces_between_special_tokens": False}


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
        return await (self._chat.generate if request.has_images else super().generate)(request, emit)

    async def next_logprobs(self, request: Request, ids: list[int], wanted: Sequence[int]) -> list[float]:
        def read(reply: Any) -> list[float]:
            self._count(reply.get("usage"))
            scores = reply["choices"][0]["logprobs"]["top_logprobs"][0]
            return [float(scores[f"token_id:{token}"]) for token in wanted]

        scoring = {"logprobs": 0, "logprob_token_ids": list(wanted), "return_tokens_as_token_ids": True}
        return await self._server.post("completions", self._body(request, ids, max_tokens=1, **scoring), read)

    async def continue_ids(self, request: Request, ids: list[int], emit: EmitIds) -> bool:
        def take(choice: Any) -> bool:
            new_ids = choice.get("token_ids") or []
            emit(new_ids[:-1] if choice.get("finish_reason") == "stop" else new_ids)  # Less the stop token.
            return True

        body = self._body(
            request, ids, max_tokens=request.max_tokens, return_token_ids=True, skip_special_tokens=False
        )
        body["min_tokens"] = int(bool(request.start))
        body["stream_options"] = {"include_usage": True}
        return await self._server.stream("completions", body, take, self._count) != "length"

    async def check(self) -> None:
        await self._chat.check()

    async def aclose(self) -> None:
        await self._server.aclose()

    def _count(self, usage: Any) -> None:
        """The server reports cached tokens if it was started with --enable-prompt-tokens-details."""
        if usage:
            self.usage.prompt_tokens += usage.get("prompt_tokens") or 0
            self.usage.cached_tokens += (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0

    def _body(self, request: Request, ids: list[int], **fields: Any) -> dict[str, Any]:
        return {
            "model": self.name,
            "prompt": ids,
            "temperature": request.temperature,
            "priority": int(request.priority),
            **fields,
        }
