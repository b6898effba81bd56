"""Granite 3's template explains reasoning and calls only when there is no system message. So we do."""

from typing import Any

_CALLS = (
    "To use a tool, reply with only <|tool_call|> and then a JSON list of calls, "
    'each with its "name" and "arguments".'
)
_REASONING = (
    "Before each reply, reason between <think></think>. Then give the reply between <response></response>."
)


def instructed(messages: list[dict[str, Any]], *, tools: bool, thinking: bool) -> list[dict[str, Any]]:
    """The conversation, with what the model needs to know at the end of its system message."""
    added = [_CALLS] * tools + [_REASONING] * thinking
    if not added:
        return messages
    has_system = bool(messages) and messages[0]["role"] == "system"
    own = [messages[0]["content"]] if has_system else []
    return [{"role": "system", "content": "\n\n".join([*own, *added])}, *messages[has_system:]]
