"""Events as the `delta` objects of OpenAI's streaming chat completions."""

from collections.abc import Iterable
from typing import Any

from chimein.parsers.events import (
    CallArguments,
    CallComplete,
    CallFailed,
    CallStarted,
    Content,
    Event,
    Reasoning,
)

Delta = dict[str, Any]


class OpenAIDeltas:
    """Converts one output's events.

    That protocol cannot take a call back, so a call's deltas wait until it is complete and a failed call is
    never sent. With `eager` they go out as they arrive, and clients must check each call's JSON themselves.
    """

    def __init__(self, *, eager: bool = False) -> None:
        self._eager = eager
        self._waiting: list[Delta] = []
        self._index = 0  # Clients expect no gaps, so calls that were never sent are not counted.

    def feed(self, events: Iterable[Event]) -> list[Delta]:
        deltas: list[Delta] = []
        for event in events:
            match event:
                case Reasoning(text):
                    deltas.append({"reasoning_content": text})
                case Content(text):
                    deltas.append({"content": text})
                case CallStarted(_, id, name):
                    self._add(id=id, type="function", function={"name": name, "arguments": ""})
                case CallArguments(_, text):
                    self._add(function={"arguments": text})
                case CallFailed(_, name):
                    self._index += self._eager and name is not None
                    self._waiting.clear()
                case CallComplete():
                    self._index += 1
            if self._eager or isinstance(event, CallComplete):
                deltas += self._waiting
                self._waiting.clear()
        return deltas

    def _add(self, **fields: Any) -> None:
        self._waiting.append({"tool_calls": [{"index": self._index, **fields}]})
