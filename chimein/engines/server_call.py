"""A tool call that a chat server wants to see again."""

from dataclasses import dataclass
from typing import Any

from chimein.parsers import CallComplete

SERVER_FIELDS = "server_fields"
"""The key, in an assistant message or one of its calls, of what goes back to the server unchanged."""


@dataclass(frozen=True, slots=True)
class ServerCall(CallComplete):
    """Some servers refuse the next step unless it repeats what came with the call, such as a signature."""

    call_fields: dict[str, Any]
    message_fields: dict[str, Any]
