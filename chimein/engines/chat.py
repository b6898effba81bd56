"""Any OpenAI-compatible chat server."""

import json
from collections import defaultdict
from functools import lru_cache
from typing import Any

from chimein import parsers
from chimein.engines.base import Emit, Engine, Request
from chimein.engines.http import Server
from chimein.prompts.escaping import break_control_shapes, map_text
from chimein.prompts.template import ChatMessage

# The rules and examples open every prompt, and markers recur in every history.
_broken = lru_cache(maxsize=256)(break_control_shapes)


class ChatEngine(Engine):
    """Works at message level, so it can neither score the markers nor force one.

    `fields` are added to every request.
    """

    def __init__(
        self,
        server: Server,
        name: str,
        *,
        context: int = 8192,
        format: str | None = None,
        fields: dict[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.context = context
        self._server = server
        self._format = format or "hermes"
        self._fields = fields or {}

    async def generate(self, request: Request, emit: Emit) -> bool:
        # No token limit is sent: servers disagree on its name and on whether reasoning counts towards it.
        # `_Reply` counts chunks instead, and hanging up stops the server.
        body: dict[str, Any] = {
            "model": self.name,
            "messages": [_on_the_wire(message) for message in request.messages],
            "temperature": request.temperature,
            **self._fields,
        }
        if request.tools:
            body["tools"] = list(request.tools)
        if request.thinking:  # Strict servers refuse these fields, so they go only to those who ask.
            body["chat_template_kwargs"] = {"enable_thinking": True, "thinking": True}
        if isinstance(request.thinking, str):
            body["reasoning_effort"] = request.thinking
        reply = _Reply(request, self._format, emit)
        complete = await self._server.stream("chat/completions", body, reply.take) != "length"
        reply.finish(complete)
        return complete

    async def check(self) -> None:
        await self._server.models()

    async def aclose(self) -> None:
        await self._server.aclose()


def _on_the_wire(message: ChatMessage) -> ChatMessage:
    if isinstance(parts := message.get("content"), list):  # Images are long, and hold no text.
        texts = [{**part, "text": _broken(part["text"])} if "text" in part else part for part in parts]
        return {**message, "content": texts}
    if message.keys() == {"role", "content"}:
        return {"role": message["role"], "content": _broken(message["content"])}
    wire: ChatMessage = map_text(break_control_shapes, message)
    for call in wire.get("tool_calls", ()):
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return wire


class _Reply:
    """Turns deltas into parser events, whether or not the server splits off reasoning and calls."""

    def __init__(self, request: Request, format: str, emit: Emit) -> None:
        self._request = request
        self._format = format
        self._emit = emit
        self._parser: parsers.Parser | None = None
        self._held: list[str] = []
        self._calls: dict[int, dict[str, str]] = defaultdict(lambda: defaultdict(str))
        self._chunks_left = request.max_tokens + request.reasoning_tokens
        self._answer_chunks_left = request.max_tokens

    def take(self, choice: Any) -> bool:
        delta = choice.get("delta") or choice.get("message") or {}
        if reasoning := delta.get("reasoning") or delta.get("reasoning_content"):
            self._emit(parsers.Reasoning(reasoning))
            if self._parser is None and not self._held:  # This server splits reasoning off for us.
                self._start("", thinking=False)
        if text := delta.get("content") or delta.get("refusal"):
            self._take_text(text)
        for call in delta.get("tool_calls") or ():
            parts = self._calls[call.get("index", len(self._calls))]
            parts["id"] = call.get("id") or parts["id"]
            for field in ("name", "arguments"):
                parts[field] += (call.get("function") or {}).get(field) or ""
        self._chunks_left -= 1
        return min(self._chunks_left, self._answer_chunks_left) >= 0

    def finish(self, complete: bool) -> None:
        if self._parser is None:
            text = "".join(self._held)
            # Cut short with no marker, it may well be reasoning whose closer never came.
            self._start(text, thinking="</think>" in text or not complete)
        assert self._parser is not None
        for event in self._parser.finish():
            self._emit(event)
        for index, call in self._calls.items():
            self._emit(_call_event(index, call))

    def _take_text(self, text: str) -> None:
        if self._parser is not None:
            self._parse(text)
        elif self._held or not text.lstrip().startswith("<"):
            # The server's template may have opened a reasoning block that only its closer will reveal.
            # Speech without a marker is not streamed anyway, so holding it delays nothing.
            if self._held or text.strip():
                self._held.append(text)
        else:
            self._start(text, thinking=False)

    def _start(self, text: str, *, thinking: bool) -> None:
        self._parser = parsers.create(self._format, thinking=thinking, tools=list(self._request.tools))
        self._parse(text)

    def _parse(self, text: str) -> None:
        assert self._parser is not None
        for event in self._parser.feed(text):
            self._answer_chunks_left -= isinstance(event, parsers.Content)
            self._emit(event)


def _call_event(index: int, call: dict[str, str]) -> parsers.Event:
    try:
        arguments = json.loads(call["arguments"] or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return parsers.CallFailed(index, call["name"], "the arguments are not a JSON object")
    return parsers.CallComplete(index, call["id"] or f"call_{index}", call["name"], arguments)
