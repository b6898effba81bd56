"""Seeing inside a turn: what each call to the model costs, its prompt, and OpenTelemetry spans.

The spans follow the GenAI conventions. They cost next to nothing until the application installs an SDK.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

from opentelemetry import context, trace

from chimein import parsers
from chimein.core.events import Delegation, Tokens
from chimein.engines import Emit, Engine, Request
from chimein.engines.base import Usage
from chimein.errors import ApprovalNeededError, DeclinedError, first_cause
from chimein.prompts.template import ChatMessage

CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
PROVIDER = "chimein"

_tracer = trace.get_tracer("chimein")


@contextmanager
def turn_span(agent: str, engine: Watched) -> Iterator[None]:
    with _span("invoke_agent", agent, {"gen_ai.agent.name": agent, **engine.attributes}, root=True) as opened:
        try:
            yield
        finally:
            _record_tokens(opened, engine.tokens)


@contextmanager
def job_span(job: Delegation) -> Iterator[trace.Span]:
    attributes = {
        "gen_ai.agent.name": job.agent,
        "gen_ai.conversation.id": job.room,
        "gen_ai.tool.name": job.to or "",
        "gen_ai.tool.call.id": job.job,
        "gen_ai.tool.type": "function",
    }
    with _span("execute_tool", job.to or "", attributes, root=True) as opened:
        if captures_content(opened):
            opened.set_attribute("gen_ai.tool.call.arguments", json.dumps({"question": job.question}))
        yield opened


@contextmanager
def _span(
    operation: str, subject: str, attributes: dict[str, Any], *, root: bool = False
) -> Iterator[trace.Span]:
    """An error is recorded by its type alone, since its text may hold a key or someone's words.

    A room's tasks inherit the context of whoever opened it, so a `root` span starts a trace of its own.
    """
    opened = _tracer.start_span(
        f"{operation} {subject}",
        context.Context() if root else None,
        trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
        {"gen_ai.operation.name": operation, **attributes},
    )
    if opened is trace.INVALID_SPAN:  # There is no SDK, so a turn need not pay for the rest.
        yield opened
        return
    with trace.use_span(opened, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            yield opened
        except Exception as error:
            if not isinstance(error, ApprovalNeededError | DeclinedError):
                opened.set_attribute("error.type", type(first_cause(error)).__name__)
                opened.set_status(trace.StatusCode.ERROR)
            raise


def captures_content(opened: trace.Span) -> bool:
    wanted = ("true", "span_only", "span_and_event")
    return opened.is_recording() and os.environ.get(CAPTURE_CONTENT, "").lower() in wanted


def _record_tokens(opened: trace.Span, tokens: Tokens) -> None:
    if opened.is_recording():
        opened.set_attribute("gen_ai.usage.input_tokens", tokens.prompt)
        opened.set_attribute("gen_ai.usage.cache_read.input_tokens", tokens.cached)
        opened.set_attribute("gen_ai.usage.output_tokens", tokens.output)


class Watched(Engine):
    """An engine as one turn or job uses it. `show` is given each prompt, as messages and as text."""

    def __init__(
        self, engine: Engine, room: str, show: Callable[[Sequence[ChatMessage], str], None] | None = None
    ) -> None:
        self.name, self.context, self.usage = engine.name, engine.context, engine.usage
        self.keeps_cache, self.scripted = engine.keeps_cache, engine.scripted
        self.attributes = {
            "gen_ai.provider.name": PROVIDER,
            "gen_ai.conversation.id": room,
            "gen_ai.request.model": self.name,
        }
        self._engine = engine
        self._show = show
        self._tallies: list[Usage] = []

    @property
    def tokens(self) -> Tokens:
        """So far, over all its calls."""
        return reduce(add, map(_tokens, self._tallies or [Usage()]))

    async def generate(self, request: Request, emit: Emit) -> bool:
        written: list[parsers.Event] = []

        def keep(event: parsers.Event) -> None:
            written.append(event)
            emit(event)

        with self._call(request) as (counted, opened):
            complete = True  # A turn is cancelled as soon as it has all that it needs.
            try:
                complete = await self._engine.generate(counted, keep if captures_content(opened) else emit)
            finally:
                if written:
                    reply = _as_json("assistant", parsers.collect(written).content)
                    reply["finish_reason"] = "stop" if complete else "length"
                    opened.set_attribute("gen_ai.output.messages", json.dumps([reply]))
            opened.set_attribute("gen_ai.response.finish_reasons", ["stop" if complete else "length"])
            return complete

    async def score(self, request: Request, choices: Sequence[str]) -> list[float] | None:
        with self._call(request) as (counted, _):
            return await self._engine.score(counted, choices)

    def render(self, request: Request) -> str | None:
        return self._engine.render(request)

    async def warm(self, request: Request) -> None:
        await self._engine.warm(request)

    @contextmanager
    def _call(self, request: Request) -> Iterator[tuple[Request, trace.Span]]:
        if self._show:
            plain = "\n\n".join(f"[{each['role']}]\n{_text_of(each)}" for each in request.messages)
            self._show(request.messages, self.render(request) or plain)
        self._tallies.append(tally := Usage())
        attributes = {
            **self.attributes,
            "gen_ai.request.max_tokens": request.max_tokens,
            "gen_ai.request.temperature": request.temperature,
        }
        with _span("chat", self.name, attributes) as opened:
            if captures_content(opened):
                messages = [_as_json(each["role"], _text_of(each)) for each in request.messages]
                opened.set_attribute("gen_ai.input.messages", json.dumps(messages))
            try:
                yield replace(request, tally=tally), opened
            finally:
                _record_tokens(opened, _tokens(tally))


def _tokens(tally: Usage) -> Tokens:
    return Tokens(tally.prompt_tokens, tally.cached_tokens, tally.output_tokens)


def _text_of(message: ChatMessage) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "[image]") for part in content)


def _as_json(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}
