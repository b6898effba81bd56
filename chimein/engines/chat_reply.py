"""A chat server's deltas as parser events, whether or not the server splits off reasoning and calls."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from chimein import parsers
from chimein.engines.any_family import AnyFamily
from chimein.engines.base import Emit, Request
from chimein.engines.server_call import ServerCall
from chimein.prompts.template import ToolSchema


@dataclass(slots=True)
class _Call:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)

    def parsed(self) -> dict[str, Any] | None:
        try:
            arguments = json.loads("".join(self.arguments) or "{}")
        except ValueError, RecursionError:
            return None
        return arguments if isinstance(arguments, dict) else None

    def is_over(self, next_id: str) -> bool:
        """Whether a piece that names a function, and has this id, begins another call."""
        if next_id and self.id:
            return next_id != self.id
        return bool(self.arguments) and self.parsed() is not None


class ChatReply:
    """Some templates end the prompt by opening a reasoning block, so that only its closer shows.

    With `hold`, content that could be such reasoning is kept back until a closer or the end of the reply.
    """

    def __init__(self, request: Request, family: AnyFamily, emit: Emit, *, hold: bool) -> None:
        self.began_in_reasoning: bool | None = None
        """What this reply has shown about the template, if anything."""
        self._request = request
        self._family = family
        self._pass_on = emit
        self._answer: list[str] = []
        """Where tools are offered, content waits here, since all of it may prove to be calls."""
        self._hold = hold
        self._parser: parsers.Parser | None = None
        self._held: list[str] = []
        self._head = self._tail = ""
        self._calls: list[_Call] = []
        self._reasoning: dict[str, list[str]] = defaultdict(list)
        self._reasoning_details: list[Any] = []
        self._chunks_left = request.max_tokens + request.reasoning_tokens
        self._answer_chunks_left = request.max_tokens

    def take(self, choice: Any) -> bool:
        """Returns False once the request's limits are reached. They count chunks, for want of tokens."""
        delta = choice.get("delta") or choice.get("message") or {}
        name = "reasoning" if delta.get("reasoning") else "reasoning_content"
        if reasoning := delta.get(name):
            self._reasoning[name].append(reasoning)
            self._take_reasoning(reasoning)
        self._reasoning_details += delta.get("reasoning_details") or ()
        content = delta.get("content") or delta.get("refusal") or ()
        parts: Any = [{"text": content}] if isinstance(content, str) else content  # Mistral sends lists.
        for part in parts:
            if thinking := part.get("thinking"):
                self._take_reasoning("".join(each.get("text", "") for each in thinking))
            elif text := part.get("text"):
                self._take_text(text)
        for piece in delta.get("tool_calls") or ():
            self._take_call(piece)
        self._chunks_left -= 1
        return min(self._chunks_left, self._answer_chunks_left) >= 0

    def finish(self, complete: bool) -> bool:
        """`complete` says whether the server finished. Returns whether the answer is whole."""
        if self._parser is None and self._hold and not complete:
            self._emit(parsers.Reasoning("".join(self._held)))  # Its closer may never have come.
            return False
        # Some models repeat the template's opener, so a reply that has one proves nothing.
        is_plain = self._head and not self._head.startswith(self._family.openers)
        if complete and is_plain and self.began_in_reasoning is None:
            self.began_in_reasoning = False
        parser = self._parser or self._release()
        complete = complete and self._answer_chunks_left >= 0
        for event in parser.finish():
            if not isinstance(event, parsers.Content):
                self._emit(event)
            elif not complete and event.text.startswith(self._family.openers):
                self._emit(parsers.Reasoning(event.text))
            elif self._answer_chunks_left >= 0:
                self._emit(event)
        answer = "".join(self._answer)
        if unmarked := [] if self._calls else _unmarked_calls(answer, self._request.tools):
            self._calls = unmarked
        elif answer:
            self._pass_on(parsers.Content(answer))
        for index, call in enumerate(self._calls):
            self._emit(self._call_event(index, call))
        return complete

    def _emit(self, event: parsers.Event) -> None:
        if self._request.tools and isinstance(event, parsers.Content):
            self._answer.append(event.text)
        else:
            self._pass_on(event)

    def _take_reasoning(self, text: str) -> None:
        self._emit(parsers.Reasoning(text))
        self._hold = self._hold and bool(self._head)  # This server splits reasoning off for us.

    def _take_text(self, text: str) -> None:
        family = self._family
        if len(self._head) < family.longest_marker:
            self._head = (self._head + text).lstrip()
        window = self._tail + text
        self._tail = window[-family.longest_marker :]
        is_clear = self._head.startswith(family.clear_starts)
        closer = None if is_clear or self.began_in_reasoning else family.closer.search(window)
        if self._parser is not None:
            if closer:  # Too late for this reply, but the next is held.
                self.began_in_reasoning = True
            self._parse(self._parser, text)
            return
        self._held.append(text)
        if closer and self._hold:
            self._split_at_closer(len(window) - closer.end(), closer[0])
        elif is_clear or not (self._hold or any(each.startswith(self._head) for each in family.clear_starts)):
            self._release()

    def _split_at_closer(self, after: int, closer: str) -> None:
        text = "".join(self._held)
        reasoning, answer = text[: len(text) - after - len(closer)], text[len(text) - after :]
        if not self._family.opens(reasoning, closer):
            self.began_in_reasoning = True
            self._emit(parsers.Reasoning(reasoning))
            self._held = [answer]
        self._release()

    def _release(self) -> parsers.Parser:
        self._parser = self._family.parser(self._head, list(self._request.tools))
        for text in self._held:
            self._parse(self._parser, text)
        return self._parser

    def _parse(self, parser: parsers.Parser, text: str) -> None:
        if self._answer_chunks_left < 0:
            return
        events = parser.feed(text)
        self._answer_chunks_left -= any(isinstance(event, parsers.Content) for event in events)
        for event in events:
            self._emit(event)

    def _take_call(self, piece: dict[str, Any]) -> None:
        function, index, id = piece.get("function") or {}, piece.get("index"), piece.get("id") or ""
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        call = next((each for each in reversed(self._calls) if index in (None, each.index)), None)
        # Gemini and Mistral may give parallel calls one index, or none.
        if call is None or (name and call.is_over(id)):
            self._calls.append(call := _Call(index))
        call.id = call.id or id
        call.name += name if name != call.name else ""
        if arguments:
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if extra := piece.get("extra_content"):  # Gemini's thought signature.
            call.fields["extra_content"] = extra

    def _call_event(self, index: int, call: _Call) -> parsers.Event:
        if (arguments := call.parsed()) is None:
            return parsers.CallFailed(index, call.name, "the arguments are not a JSON object")
        id = call.id or f"call{index:05}"  # Mistral insists on nine letters or digits.
        echo: dict[str, Any] = {name: "".join(parts) for name, parts in self._reasoning.items()}
        if self._reasoning_details:  # OpenRouter's signatures.
            echo["reasoning_details"] = self._reasoning_details
        if echo or call.fields:
            return ServerCall(index, id, call.name, arguments, call.fields, echo)
        return parsers.CallComplete(index, id, call.name, arguments)


def _unmarked_calls(answer: str, tools: Sequence[ToolSchema]) -> list[_Call]:
    """The calls in an answer that is nothing but their JSON.

    SmolLM3 and Llama write them so, and servers strip a marker that is a special token, as Granite's is.
    """
    names = [tool.get("function", tool).get("name") for tool in tools]
    try:
        written = json.loads(answer.strip().removeprefix("```json").strip("`"))
    except ValueError, RecursionError:
        return []
    calls = []
    for each in written if isinstance(written, list) else [written]:
        match each:
            case {"name": name, "arguments": dict(values)} | {"name": name, "parameters": dict(values)} if (
                name in names
            ):
                calls.append(_Call(None, name=name, arguments=[json.dumps(values)]))
            case _:
                return []
    return calls
