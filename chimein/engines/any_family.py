"""Parsing the content from a chat server, which does not say what family its model belongs to."""

import re
from dataclasses import replace
from functools import partial

from chimein import parsers
from chimein.actions import DELEGATION_SPELLINGS, RESPONSE, SILENCE
from chimein.parsers.lexer import EndOfOutput, Steps

# Families that have no format here, because they have no call markup of their own.
_OTHER_REASONING = {
    "<thought>": "</thought>",
    "<thinking>": "</thinking>",
    "<reasoning>": "</reasoning>",
    "◁think▷": "◁/think▷",
}
_HARMONY_OPENERS = ("<|channel|>", "<|start|>")
# The second is the first after a server has stripped the special tokens.
_HARMONY_ANSWERS = ("<|channel|>final<|message|>", "assistantfinal")


class AnyFamily:
    """`format` says how calls are written. Every family's reasoning is recognised, whatever it says."""

    def __init__(self, format: str | None) -> None:
        families = [each for each in map(parsers.get_format, parsers.format_names()) if not each.grammar]
        known = {opener: closer for each in families for opener, closer in each.reasoning.items()}
        self._given = parsers.get_format(format) if format else None
        if self._given is None or self._given.grammar:
            hermes = parsers.get_format("hermes")
            calls = {marker: read for each in (*families, hermes) for marker, read in each.calls.items()}
            dropped = {marker for each in families for marker in each.dropped} - set(known.values())
            stops = {"<|return|>", *(stop for each in families for stop in each.stops if "|" in stop)}
            closers = {closer for each in families for closer in each.call_closers}
            base = replace(
                hermes, calls=calls, call_closers=(*closers,), dropped=(*dropped,), stops=(*stops,)
            )
        else:
            base = self._given
        asides = {opener: partial(_read_aside, closer) for opener, closer in known.items()}
        mentions = {f"`{opener}": _read_mention for opener in known}  # As code, it is being talked about.
        self._format = replace(
            base,
            reasoning=_OTHER_REASONING | known,
            calls={**asides, **mentions, **base.calls},
            preamble=base.preamble or _unwrap_response,
        )
        self.openers = (*self._format.reasoning, *_HARMONY_OPENERS)
        self.clear_starts = (*self.openers, RESPONSE, SILENCE, *DELEGATION_SPELLINGS, *base.calls)
        """An output that begins with one of these did not begin inside a reasoning block."""
        closers = {*known.values(), "</thought>", *_HARMONY_ANSWERS}
        self.closer = re.compile("|".join(map(re.escape, closers)))
        self.longest_marker = max(map(len, (*self.clear_starts, *closers)))

    def opens(self, text: str, closer: str) -> bool:
        """Whether `text` has the opener that goes with `closer`."""
        return any(opener in text for opener, each in self._format.reasoning.items() if each == closer)

    def parser(self, beginning: str, tools: list[dict[str, object]]) -> parsers.Parser:
        format = self._format
        if beginning.lstrip().startswith(_HARMONY_OPENERS):
            format = parsers.get_format("harmony")
        elif self._given and self._given.grammar and self._given.name != "harmony":
            format = self._given
        return parsers.create(format, tools=tools)


def _read_aside(closer: str, reader: parsers.Reader, opener: str) -> Steps[None]:
    """A reasoning block in the middle of an answer. If it never closes, the answer only mentioned it."""
    parts: list[str] = []
    try:
        yield reader.until(closer), parts.append
    except EndOfOutput:
        reader.content(opener + "".join(parts))
        raise
    reader.reasoning("".join(parts))


def _read_mention(reader: parsers.Reader, marker: str) -> Steps[None]:
    reader.content(marker)
    yield from ()


def _unwrap_response(reader: parsers.Reader, blank: str) -> Steps[None]:
    """Granite and ERNIE put these tags around the answer that follows their reasoning."""
    more_blank, tag = yield from reader.look_ahead("<response>", release=reader.content)
    if tag:
        yield from reader.skip(tag)
        yield reader.until("</response>", peek=tuple(reader.format.calls)), reader.content
    else:
        reader.content(blank + more_blank)
