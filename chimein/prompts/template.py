"""A model's chat template, rendered so that the same conversation always gives the same prefix."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from chimein import parsers
from chimein.errors import EngineError
from chimein.prompts.escaping import map_text
from chimein.prompts.tokens import PromptTokenizer

if TYPE_CHECKING:
    from transformers import TokenizersBackend

ChatMessage = dict[str, Any]
"""One message in the OpenAI chat shape."""
ToolSchema = dict[str, Any]
Thinking = bool | Literal["low", "medium", "high"]


class ChatTemplate:
    """Renders and encodes conversations for one model, and knows the format of its output."""

    def __init__(
        self, tokenizer: TokenizersBackend, model_type: str | None = None, format: str | None = None
    ) -> None:
        self.tokenizer = tokenizer
        self.tokens = PromptTokenizer(tokenizer.backend_tokenizer)
        self.source = str(tokenizer.get_chat_template()) if tokenizer.chat_template else None
        self.format = format or parsers.detect_format(self.source, model_type)
        if self.source is None and self.format != "deepseek-v41":
            raise EngineError(
                f"{tokenizer.name_or_path} has no chat template. Choose an instruction-tuned (chat) model."
            )
        # A template that prints the time would otherwise change the prompt's first tokens on every turn.
        self._loaded_at = datetime.now()
        self._takes_system = self._shows({"role": "system", "content": "probe-text"})

    def render(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[ToolSchema] = (),
        thinking: Thinking = False,
    ) -> str:
        """The prompt, up to where the assistant's turn begins. Pass it to `tokens.encode`."""
        guarded = map_text(self.tokens.guard, messages)
        if not self._takes_system and len(guarded) > 1 and guarded[0]["role"] == "system":
            system, first, *rest = guarded
            guarded = [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]
        return self._render(guarded, map_text(self.tokens.guard, tools) or None, thinking)

    def _render(self, messages: list[ChatMessage], tools: list[Any] | None, thinking: Thinking) -> str:
        from jinja2 import TemplateError

        if self.format == "deepseek-v41":
            return self._render_deepseek(messages, tools, thinking)
        # Each family has its own name for the switch, and ignores the others.
        options: dict[str, Any] = dict.fromkeys(("enable_thinking", "thinking", "reasoning"), bool(thinking))
        if isinstance(thinking, str):
            options["reasoning_effort"] = thinking
        elif not thinking and self.format == "harmony":
            options["reasoning_effort"] = "low"  # These models have no way to switch it off.
        try:
            prompt = self.tokenizer.apply_chat_template(
                messages,
                tools=tools,
                tokenize=False,
                add_generation_prompt=True,
                strftime_now=self._loaded_at.strftime,
                **options,
            )
        except TemplateError as error:
            raise EngineError(f"The model's chat template refused the conversation: {error}") from error
        return str(prompt)

    def _render_deepseek(
        self, messages: list[ChatMessage], tools: list[Any] | None, thinking: Thinking
    ) -> str:
        from chimein.prompts import deepseek_v41

        effort = "low" if thinking == "low" else "high"
        return deepseek_v41.encode(messages, tools, thinking=bool(thinking), reasoning_effort=effort).text

    def _shows(self, probe: ChatMessage) -> bool:
        try:
            return probe["content"] in self._render([probe, {"role": "user", "content": "Hi"}], None, False)
        except EngineError:
            return False
