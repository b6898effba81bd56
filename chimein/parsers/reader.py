"""What a format is made of, and what its decoders work with."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from chimein.parsers.events import (
    CallArguments,
    CallComplete,
    CallFailed,
    CallStarted,
    Content,
    Event,
    Reasoning,
)
from chimein.parsers.lexer import BLANK, EndOfOutput, Markers, Sink, Steps, discard, gather, markers
from chimein.parsers.values import Malformed, Tool, load_json, parameter_schemas

CUT_OFF = "cut off by the end of the output"

type Decoder = Callable[[Reader, Call], Steps[None]]
"""Reads one call: names it with `call.start`, then writes its arguments as JSON with `call.write`."""

type Section = Callable[[Reader, str], Steps[object]]
"""Reads whatever follows a marker in the answer. It is given that marker."""


@dataclass(frozen=True, kw_only=True)
class Signs:
    """How to tell that a model uses a format."""

    in_template: tuple[tuple[str, ...], ...] = ()
    """Alternatives. All the strings of one must be in the chat template."""
    model_types: tuple[str, ...] = ()
    needs_model_type: bool = False
    """The template alone proves nothing."""
    reasons_unasked: tuple[str, ...] | None = None
    """Template strings that mean the model may open reasoning itself. By default, the reasoning markers."""


@dataclass(frozen=True, kw_only=True)
class Format:
    """How one model family writes reasoning, content and calls."""

    name: str
    reasoning: Mapping[str, str] = field(default_factory=dict)
    """Each opener, with its closer."""
    calls: Mapping[str, Section] = field(default_factory=dict)
    """Each marker that starts call markup, with what reads on from it."""
    call_closers: tuple[str, ...] = ()
    """Outside a string, these and the markers in `calls` break off an unfinished call."""
    ends_reasoning: Mapping[str, str] = field(default_factory=dict)
    """Markers in `calls` that end reasoning, each with the text that must come next ("" for any)."""
    text_after_calls: bool = True
    dropped: tuple[str, ...] = ()
    """Markers that are left out of content."""
    citations: bool = False
    stops: tuple[str, ...] = ()
    preamble: Callable[[Reader, str], Steps[None]] | None = None
    """Runs where the answer starts, given the blank text that has been passed over."""
    grammar: Callable[[Reader, bool], Steps[NoReturn]] | None = None
    """Replaces the usual order of reasoning, then content and calls."""
    skip_reasoning: str | None = None
    """How the model's template closes an empty block, if not with the bare closer."""
    start_reasoning: str = ""
    """Ends the prompt when reasoning is asked for, if the model might otherwise do without."""
    answer_opener: str = ""
    call_opener: str = ""
    """Begins a required call. By default a marker in `calls`, which a small model may follow with prose."""
    inner_tokens: tuple[str, ...] = ()
    """Markers inside calls and headers that are single tokens, for the stand-in tokenizer."""
    signs: Signs = Signs()


class Reader:
    """One output's events, and the reads that every decoder needs."""

    def __init__(self, format: Format, tools: Iterable[Tool]) -> None:
        self.format = format
        self.schemas = parameter_schemas(tools)
        self.fences = (*format.calls, *format.call_closers)
        self.events: list[Event] = []
        self.calls_seen = self.content_length = self.reasoning_length = 0

    def content(self, text: str) -> None:
        if text:
            self.content_length += len(text)
            self.events.append(Content(text))

    def reasoning(self, text: str) -> None:
        if text:
            self.reasoning_length += len(text)
            self.events.append(Reasoning(text))

    def until(
        self, *consumed: str, peek: tuple[str, ...] = (), only: str | None = None, drop_cut: bool = False
    ) -> Markers:
        """`lexer.markers`, with the format's stop tokens."""
        return markers(*consumed, peek=peek, only=only, stops=self.format.stops, drop_cut=drop_cut)

    def field(self, *ends: str) -> Steps[tuple[str, str]]:
        """Read a name or other markup inside a call. Returns it, stripped, and which of `ends` followed."""
        text, marker = yield from gather(self.until(*ends, peek=self.fences))
        if marker not in ends:
            raise broken_off(marker)
        return text.strip(), marker

    def look_ahead(self, *expected: str, release: Sink = discard) -> Steps[tuple[str, str]]:
        """Pass over blank text. Returns it, and which of `expected` is next (still unread) or `OTHER`.

        If the output ends first, the blank text goes to `release`.
        """
        blank: list[str] = []
        try:
            marker = yield self.until(peek=expected, only=BLANK), blank.append
        except EndOfOutput:
            release("".join(blank))
            raise
        return "".join(blank), marker

    def skip(self, marker: str) -> Steps[None]:
        """Take `marker` off the input if it is the very next text."""
        yield self.until(marker, only=""), discard

    def attempt(self, decoder: Decoder) -> Steps[bool]:
        """Read one call and report how it ended. Returns False if it broke off with markup still to come."""
        call = Call(self)
        try:
            yield from decoder(self, call)
        except EndOfOutput:
            call.fail(CUT_OFF)
            raise
        except Malformed as error:
            call.fail(str(error))
            return False
        call.complete()
        return True


def broken_off(marker: str) -> Malformed:
    return Malformed(f"broken off by {marker}")


class Call:
    """A call that is being read. Every format's arguments become JSON, so they are checked in one place."""

    def __init__(self, reader: Reader) -> None:
        self.name: str | None = None
        self._events = reader.events
        self._index = reader.calls_seen
        self._id = f"call{self._index:05}"  # Mistral's templates insist on nine letters or digits.
        self._fragments: list[str] = []
        reader.calls_seen += 1

    def start(self, name: str, id: str | None = None) -> None:
        if not name:
            raise Malformed("no tool name")
        self.name, self._id = name, id or self._id
        self._events.append(CallStarted(self._index, self._id, name))

    def write(self, fragment: str) -> None:
        self._fragments.append(fragment)
        self._events.append(CallArguments(self._index, fragment))

    def complete(self) -> None:
        if self.name is None:
            return self.fail("no tool name")
        if not self._fragments:
            self.write("{}")
        try:
            arguments = load_json("".join(self._fragments))
        except Malformed as error:
            return self.fail(str(error))
        if not isinstance(arguments, dict):
            return self.fail("the arguments are not an object")
        return self._events.append(CallComplete(self._index, self._id, self.name, arguments))

    def fail(self, reason: str) -> None:
        self._events.append(CallFailed(self._index, self.name, reason))
