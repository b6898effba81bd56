"""The two passages that the model was trained on word for word. They are cut from DeepSeek's own encoder."""

import json
from functools import cache
from typing import Any

from chimein.errors import EngineError, MissingExtraError

_PROBE_TOOL = {"name": "probe", "description": "probe", "parameters": {"type": "object"}}


def _recipe() -> Any:
    try:
        import deepseek_recipe
    except ImportError as error:
        raise MissingExtraError("A DeepSeek V4.1 prompt with thinking or tools", "deepseek") from error
    return deepseek_recipe


def _split_system_text(placeholder: str, **settings: Any) -> tuple[str, str]:
    """What a probe conversation gets in front of its user turn, on each side of `placeholder`."""
    recipe = _recipe()
    conversation = recipe.Conversation([recipe.SystemMessage(""), recipe.UserMessage("Hi")], **settings)
    prompt = recipe.DeepseekV41Encoding().render_conversation(conversation).prompt
    system_text = prompt.partition("<｜System｜>")[2].partition("<｜User｜>")[0].lstrip("\n")
    before, found, after = system_text.partition(placeholder)
    if not found:
        raise EngineError("This deepseek-recipe writes prompts that chimein does not know. Install 0.2.")
    return before, after


@cache
def around_effort() -> tuple[str, str]:
    return _split_system_text("100", reasoning_effort="max")


@cache
def around_tools() -> tuple[str, str]:
    tool = _recipe().ToolDefinition(**_PROBE_TOOL)
    return _split_system_text(json.dumps(_PROBE_TOOL), thinking_mode=False, tools=[tool])
