"""The usual shape of an output: perhaps reasoning, then content and calls."""

import re
from dataclasses import dataclass
from typing import NoReturn

from chimein.parsers.lexer import OTHER, EndOfOutput, Steps, discard
from chimein.parsers.prose import CitedProse, Prose
from chimein.parsers.reader import CUT_OFF, Call, Decoder, Reader

_LIST_PUNCTUATION = re.compile(r"(?:\s*+[\[\],}])*+")


def read_output(reader: Reader, thinking: bool) -> Steps[NoReturn]:
    format = reader.format
    thinking = thinking and bool(format.reasoning)
    release = reader.reasoning if thinking else reader.content
    blank, opener = yield from reader.look_ahead(*format.reasoning, release=release)
    marker = OTHER
    if opener or thinking:
        blank, marker = "", (yield from _read_reasoning(reader, opener))
    if format.preamble:
        yield from format.preamble(reader, blank)
    else:
        reader.content(blank)
    prose = _prose(reader, in_reasoning=False)
    while True:
        if marker in format.calls:
            yield from format.calls[marker](reader, marker)
        if marker in format.calls and not format.text_after_calls:
            marker = yield reader.until(*format.calls), discard
        else:
            marker = yield from prose.read(*format.calls, *format.dropped)


def _prose(reader: Reader, *, in_reasoning: bool) -> Prose:
    return (CitedProse if reader.format.citations else Prose)(reader, in_reasoning=in_reasoning)


def _read_reasoning(reader: Reader, opener: str) -> Steps[str]:
    """Returns the marker that ended it. `opener` is still unread, or empty if the prompt opened the block."""
    pairs, ends = reader.format.reasoning, reader.format.ends_reasoning
    closers = [pairs[opener]] if opener else list(pairs.values())
    while opener:
        yield from reader.skip(opener)
        _, opener = yield from reader.look_ahead(*pairs, release=reader.reasoning)
    prose = _prose(reader, in_reasoning=True)
    while True:
        marker = yield from prose.read(*closers, *ends)
        if not ends.get(marker) or (yield from _comes_next(reader, prose, marker)):
            return marker


def _comes_next(reader: Reader, prose: Prose, marker: str) -> Steps[bool]:
    """Whether a call's opener is followed by a call. If not, it was only mentioned, and is put back."""
    blank, found = yield from reader.look_ahead(
        reader.format.ends_reasoning[marker], release=lambda blank: prose.write(marker + blank)
    )
    if found == OTHER:
        prose.write(marker + blank)
    return found != OTHER


@dataclass(frozen=True)
class Single:
    """Call markup that is one call, from its opener to wherever `decoder` stops."""

    decoder: Decoder

    def __call__(self, reader: Reader, opener: str) -> Steps[None]:
        if not (yield from reader.attempt(self.decoder)):
            format = reader.format
            yield reader.until(*format.call_closers, peek=tuple(format.calls)), discard


@dataclass(frozen=True)
class Block:
    """Call markup that runs to `closer` and holds any number of calls, each beginning with `item`."""

    item: str
    decoder: Decoder
    closer: str

    def __call__(self, reader: Reader, opener: str) -> Steps[None]:
        other_markup = (*reader.format.calls, *reader.format.dropped)
        until = reader.until(self.item, self.closer, peek=other_markup, drop_cut=True)
        intact: bool | None = None  # How the latest call ended, once there is one.
        while True:
            stray: list[str] = []
            try:
                marker = yield until, stray.append
            except EndOfOutput:
                _settle_unclosed(reader, opener, "".join(stray), intact)
                raise
            if marker != self.item:
                break
            intact = yield from reader.attempt(self.decoder)
        if marker != self.closer:
            _settle_unclosed(reader, opener, "".join(stray), intact)
        elif intact is None and _past_punctuation("".join(stray)).strip():
            Call(reader).fail("no call between the markers")


def _settle_unclosed(reader: Reader, opener: str, stray: str, intact: bool | None) -> None:
    """With no closer to make it markup, text in a block is the answer going on."""
    words = _past_punctuation(stray)
    if not words.strip():
        if intact is None:
            Call(reader).fail(CUT_OFF)
    elif intact is None:
        reader.content(opener + stray)
    elif intact and reader.format.text_after_calls:
        reader.content(words)


def _past_punctuation(stray: str) -> str:
    return _LIST_PUNCTUATION.sub("", stray, count=1)


def no_call(reader: Reader, opener: str) -> Steps[None]:
    """For a marker that only announces calls, each of which has an opener of its own."""
    yield from ()
