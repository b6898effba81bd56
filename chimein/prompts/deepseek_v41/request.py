"""What the encoder accepts: Chat Completions messages and tools, and its own options."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BaseModel, Field, StrictInt, StrictStr, ValidationError, model_validator

from chimein.errors import InputError
from chimein.prompts.deepseek_v41.prompt import IMAGE_TOKENS

_NAMED_EFFORTS = {"low": 50, "high": 75, "xhigh": 75, "max": 100}


class TextPart(BaseModel):
    type: Literal["text", "input_text", "output_text"]
    text: StrictStr = ""


class ImagePart(BaseModel):
    type: Literal["image_url", "input_image", "image_pil", "image_embeds"]


class ToolReference(BaseModel):
    type: Literal["tool_reference"]
    name: StrictStr


Part = Annotated[TextPart | ImagePart | ToolReference, Field(discriminator="type")]


class Function(BaseModel):
    name: StrictStr
    arguments: Any = None

    @property
    def parameters(self) -> dict[str, Any]:
        decoded = self.arguments
        with suppress(ValueError):
            for _ in range(2):  # Some clients encode arguments that were already JSON.
                if isinstance(decoded, str):
                    decoded = json.loads(decoded)
        return decoded if isinstance(decoded, dict) else {"arguments": self.arguments}


class ToolCall(BaseModel):
    id: str | None = None
    function: Function


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: StrictStr | list[Part] | None = None
    reasoning: StrictStr | None = Field(None, validation_alias=AliasChoices("reasoning", "reasoning_content"))
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None

    @property
    def parts(self) -> list[Part]:
        if isinstance(self.content, list):
            return self.content
        return [TextPart(type="text", text=self.content or "")]


class Tool(BaseModel):
    function: dict[str, Any]
    defer_loading: bool | None = None

    @model_validator(mode="after")
    def _has_name(self) -> Self:
        if not isinstance(self.function.get("name"), str):
            raise ValueError("the function needs a name")
        return self

    @property
    def deferred(self) -> bool:
        return bool(self.defer_loading or self.function.get("defer_loading"))

    @property
    def line(self) -> str:
        return to_json({k: v for k, v in self.function.items() if v is not None and k != "defer_loading"})


class Options(BaseModel):
    """As in a chat template, options that are meant for other models are ignored."""

    thinking: bool | None = None
    enable_thinking: bool | None = None
    reasoning_effort: (
        Literal["none", "low", "high", "xhigh", "max"] | Annotated[StrictInt, Field(ge=1, le=100)] | None
    ) = None
    drop_thinking: bool | None = True
    add_generation_prompt: bool | None = True
    continue_final_message: bool | None = False
    image_token: StrictStr = IMAGE_TOKENS[0]

    @property
    def effort(self) -> int | None:
        """From 1 to 100, or None when thinking is off."""
        switched = self.model_fields_set & {"thinking", "enable_thinking"}
        if self.reasoning_effort == "none" or (switched and not (self.thinking or self.enable_thinking)):
            return None
        effort = self.reasoning_effort or "high"
        return effort if isinstance(effort, int) else _NAMED_EFFORTS[effort]


class Request(BaseModel):
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool]
    options: Options

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        try:
            request = cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"Bad DeepSeek V4.1 request. {_describe(error)}") from None
        if request.tools and all(tool.deferred for tool in request.tools):
            raise InputError("Every tool has defer_loading. Leave at least one for the model to start with.")
        if request.options.continue_final_message and request.messages[-1].role != "assistant":
            raise InputError("continue_final_message needs the last message to be the assistant's.")
        return request


def _describe(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(str(step) for step in problem['loc'] if '[' not in str(step))}: {problem['msg']}"
        f" (got {problem['input']!r:.40})"
        for problem in error.errors()[:2]
    )


def to_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Tools and call arguments must be JSON data: {error}") from None
