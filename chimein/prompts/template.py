"""A model's chat template, rendered so that the same conversation always gives the same prefix."""

import json
import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal

from chimein import parsers
from chimein.errors import EngineError
from chimein.prompts import granite
from chimein.prompts.escaping import map_text
from chimein.prompts.tokens import BREAK, PromptTokenizer
from chimein.prompts.tools import CALL_WRITERS, SPELLED_OUT_OPENER, calls_as_content, defuse_tags, spell_out

if TYPE_CHECKING:
    from transformers import TokenizersBackend

ChatMessage = dict[str, Any]
"""One message in the OpenAI chat shape."""
ToolSchema = dict[str, Any]
Thinking = bool | Literal["low", "medium", "high"]

# SmolLM3's template obeys these words in a system message, which may quote people, and then deletes them.
_SWITCHES = ("/think", "/no_think", "/system_override")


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
        self._knows_think = "<think>" in (self.source or "")
        self._switches = [switch for switch in _SWITCHES if f'"{switch}"' in (self.source or "")]

    def render(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[ToolSchema] = (),
        thinking: Thinking = False,
        today: date | None = None,
    ) -> str:
        """The prompt, up to where the assistant's turn begins. Pass it to `tokens.encode`.

        `today` replaces the date that some templates print.
        """
        if self.format == "deepseek-v41":
            return self._render_deepseek(list(messages), list(tools) or None, thinking)
        guarded, schemas = map_text(self._guard_tags if tools else self._guard, [messages, tools])
        if tools:
            guarded, schemas = self._with_tools(guarded, schemas)
        if self.format == "granite":
            reasons = bool(thinking) and self._knows_think
            guarded = granite.instructed(guarded, tools=bool(schemas), thinking=reasons)
        if not self._takes_system and len(guarded) > 1 and guarded[0]["role"] == "system":
            system, first, *rest = guarded
            guarded = [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]
        prompt = self._render(guarded, schemas or None, thinking, today)
        return prompt + self._reasoning_start(prompt) if thinking else prompt

    @cached_property
    def call_opener(self) -> str:
        """The text with which this model begins a call."""
        if self.format == "hermes" and not self._shown >= {"tool", "result"}:
            return SPELLED_OUT_OPENER
        return parsers.call_opener(
            self.format, "".join([self.source or "", *self.tokenizer.get_added_vocab()])
        )

    def _reasoning_start(self, prompt: str) -> str:
        """A model that may choose whether to reason often does not, if its instructions ask for brevity."""
        has_choice = self.format == "granite" or parsers.may_reason(self.format, self.source, prompt)
        if has_choice and self._knows_think and not parsers.opens_reasoning(self.format, prompt):
            return parsers.get_format(self.format).start_reasoning
        return ""

    def _guard(self, text: str) -> str:
        for switch in self._switches:
            text = text.replace(switch, switch[0] + BREAK + switch[1:])
        return self.tokens.guard(text)

    def _guard_tags(self, text: str) -> str:
        return self._guard(defuse_tags(text))

    def _with_tools(
        self, messages: list[ChatMessage], tools: list[ToolSchema]
    ) -> tuple[list[ChatMessage], list[ToolSchema]]:
        """Write out as text whatever the template would leave out."""
        if self._shown == {"tool", "call", "result"}:
            return messages, tools
        if self._shown == {"tool", "result"} and self.format in CALL_WRITERS:
            return [calls_as_content(message, self.format) for message in messages], tools
        if self.format in ("hermes", "granite"):  # Both parse the calls that `spell_out` asks for.
            return spell_out(messages, tools), []
        raise EngineError(
            f"The chat template of {self.tokenizer.name_or_path} has no place for tools. "
            'Open the engine with format="hermes" to have them described in the prompt.'
        )

    @cached_property
    def _shown(self) -> set[str]:
        """Which of a tool, a call and its result the template shows."""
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
        except EngineError, TypeError:
            return set()
        return {part for part in ("tool", "call", "result") if f"probe-{part}" in prompt}

    def _render(
        self,
        messages: list[ChatMessage],
        tools: list[Any] | None,
        thinking: Thinking,
        today: date | None = None,
    ) -> str:
        from jinja2 import TemplateError

        # Each family has its own name for the switch, and ignores the others.
        options: dict[str, Any] = dict.fromkeys(("enable_thinking", "thinking", "reasoning"), bool(thinking))
        if isinstance(thinking, str):
            options["reasoning_effort"] = thinking
        elif not thinking and self.format == "harmony":
            options["reasoning_effort"] = "low"  # These models have no way to switch it off.
        if not thinking and self.format == "seed-oss":
            options["thinking_budget"] = 0
        today = today or date.today()
        options["date_string"] = f"{today:%d %b %Y}"  # Without it, Llama 3.1's prints a day in 2024.
        try:
            prompt = self.tokenizer.apply_chat_template(
                messages,
                tools=tools,
                tokenize=False,
                add_generation_prompt=True,
                chat_template=_dated(self.tokenizer.get_chat_template(tools=tools), today),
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
def _dated(source: str, today: date) -> str:
    """A template that printed the time of day would keep changing the first tokens of every prompt."""
    call = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    return re.sub(call, lambda found: json.dumps(today.strftime(found[2])), source)
