"""A model's chat template, rendered so that the same conversation always gives the same prefix."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal

from chimein import parsers
from chimein.errors import EngineError
from chimein.prompts.escaping import map_text
from chimein.prompts.tokens import PromptTokenizer
from chimein.prompts.tools import defuse_tags, spell_out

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
        self._loaded_at = datetime.now()

    def render(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[ToolSchema] = (),
        thinking: Thinking = False,
    ) -> str:
        """The prompt, up to where the assistant's turn begins. Pass it to `tokens.encode`."""
        if self.format == "deepseek-v41":
            return self._render_deepseek(list(messages), list(tools) or None, thinking)
        guarded, schemas = map_text(self._guard if tools else self.tokens.guard, [messages, tools])
        if tools and not self._takes_tools:
            guarded, schemas = self._spell_out(guarded, schemas), []
        if not self._takes_system and len(guarded) > 1 and guarded[0]["role"] == "system":
            system, first, *rest = guarded
            guarded = [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]
        return self._render(guarded, schemas or None, thinking)

    def _guard(self, text: str) -> str:
        return self.tokens.guard(defuse_tags(text))

    def _spell_out(self, messages: list[ChatMessage], tools: list[ToolSchema]) -> list[ChatMessage]:
        if self.format != "hermes":
            raise EngineError(
                f"The chat template of {self.tokenizer.name_or_path} has no place for tools. "
                'Open the engine with format="hermes" to have them described in the prompt.'
            )
        return spell_out(messages, tools)

    @cached_property
    def _takes_tools(self) -> bool:
        """Whether the template shows all three of a tool, a call and its result."""
        parameters = {"type": "object", "properties": {"text": {"type": "string", "description": "Text."}}}
        schema = {"name": "probe", "description": "probe-tool", "parameters": parameters}
        id = "probe0000"  # Mistral's templates insist on nine letters or digits.
        call = {
            "id": id,
            "type": "function",
            "function": {"name": "probe", "arguments": {"text": "probe-call"}},
        }
        messages: list[ChatMessage] = [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "name": "probe", "content": "probe-result"},
        ]
        try:
            prompt = self._render(messages, [{"type": "function", "function": schema}], False)
        except (EngineError, TypeError):
            return False
        return all(probe in prompt for probe in ("probe-tool", "probe-call", "probe-result"))

    def _render(self, messages: list[ChatMessage], tools: list[Any] | None, thinking: Thinking) -> str:
        from jinja2 import TemplateError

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
                chat_template=_with_clock_stopped(
                    self.tokenizer.get_chat_template(tools=tools), self._loaded_at
                ),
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
        prompt = deepseek_v41.encode(
            messages, tools, thinking=bool(thinking), reasoning_effort=effort, image_token=self._image_token
        )
        return prompt.guarded(self.tokens)

    @cached_property
    def _image_token(self) -> str:
        from chimein.prompts import deepseek_v41

        return deepseek_v41.image_token_of(self.tokenizer.get_added_vocab())

    @cached_property
    def _takes_system(self) -> bool:
        probe = {"role": "system", "content": "probe-text"}
        try:
            return probe["content"] in self._render([probe, {"role": "user", "content": "Hi"}], None, False)
        except EngineError:
            return False


@lru_cache(maxsize=16)
def _with_clock_stopped(source: str, now: datetime) -> str:
    """A template that prints the date or time would keep changing the first tokens of every prompt."""
    call = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    return re.sub(call, lambda found: json.dumps(now.strftime(found[2])), source)
