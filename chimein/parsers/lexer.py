"""The one incremental lexer.

A grammar is a generator. It yields a `Read`: the markers to wait for, and where to put the text before them.
It is resumed with the marker that came, so it reads as if the whole output were there and never sees a chunk
boundary. A chunk with no marker in it goes straight to the sink without waking the grammar.
"""

import re
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

from chimein.errors import InputError

MAX_OUTPUT_CHARS = 2**25
BLANK = r"\s"
OTHER = ""
"""What a read with `only` is resumed with when other text comes. That text stays unread."""

type Sink = Callable[[str], object]
type Search = Callable[..., re.Match[str] | None]


class EndOfOutput(Exception):
    """Raised inside a grammar, at the read that the output ended in."""


@dataclass(frozen=True, slots=True)
class Markers:
    search: Search
    """Finds a marker, or the start of one at the end of the text."""
    search_whole: Search
    undecided: frozenset[str]
    """Endings whose meaning depends on what comes next."""
    consumed: frozenset[str]
    stops: tuple[str, ...]
    drop_cut: bool


type Read = tuple[Markers, Sink]
type Steps[T] = Generator[Read, str, T]


@cache
def markers(
    *consumed: str,
    peek: tuple[str, ...] = (),
    only: str | None = None,
    stops: tuple[str, ...] = (),
    drop_cut: bool = False,
) -> Markers:
    """Describe what ends a read. Where two markers start together, the longer wins.

    Args:
        consumed: Markers that are taken off the input.
        peek: Markers that end the read but are left for the next.
        only: The inside of a character class. Any other character ends the read with `OTHER`.
        stops: Tokens that are dropped at the very end of the output and are text elsewhere.
        drop_cut: Drop an unfinished marker at the end of the output, which is otherwise text.
    """
    spellings = sorted({*consumed, *peek}, key=len, reverse=True)
    other = [] if only is None else [f"(?=[^{only}])" if only else r"(?=[\s\S])"]
    started = [_or_cut_short(stop) + r"\Z" for stop in stops] + [_or_cut_short(s) for s in spellings]
    prefixes = {s[:length] for s in (*spellings, *stops) for length in range(1, len(s))}
    return Markers(
        search=_search_any(started + other),
        search_whole=_search_any([re.escape(s) for s in spellings] + other),
        undecided=frozenset(prefixes.union(stops)),
        consumed=frozenset(consumed),
        stops=stops,
        drop_cut=drop_cut,
    )


def _or_cut_short(spelling: str) -> str:
    return re.escape(spelling[0]) + "".join(rf"(?:{re.escape(char)}|\Z)" for char in spelling[1:])


def _search_any(patterns: list[str]) -> Search:
    return re.compile("|".join(patterns) or "(?!)").search


def discard(text: str) -> None:
    """The sink for text that nobody needs."""


def gather(until: Markers) -> Steps[tuple[str, str]]:
    """Read up to a marker. Returns the text before it, and the marker."""
    parts: list[str] = []
    marker = yield until, parts.append
    return "".join(parts), marker


class Lexer[T]:
    """Drives `grammar`, which never returns, and hands out whatever it adds to `produced`."""

    __slots__ = ("_grammar", "_held", "_markers", "_produced", "_refusal", "_room", "_sink")

    def __init__(self, grammar: Steps[NoReturn], produced: list[T]) -> None:
        self._grammar = grammar
        self._produced = produced
        self._markers, self._sink = next(grammar)
        self._held = ""
        self._room = MAX_OUTPUT_CHARS
        self._refusal = f"The model's output is longer than the limit of {MAX_OUTPUT_CHARS:,} characters."

    def feed(self, text: str) -> list[T]:
        """Take the next chunk. Raises `InputError` past a limit, and from then on."""
        self._room -= len(text)
        if self._room < 0:
            raise InputError(self._refusal)
        if self._held or self._markers.search(text):
            self._scan(self._held + text, more_to_come=True)
        elif text:
            self._sink(text)
        produced = self._produced.copy()
        self._produced.clear()
        return produced

    def break_marker(self) -> None:
        """Rule out any marker that has begun and not ended."""
        self._scan(self._held, more_to_come=False)

    def finish(self) -> list[T]:
        """End the output, releasing what was held back."""
        self.feed("")
        if self._markers.drop_cut or self._held in self._markers.stops:
            self._held = ""
        self.break_marker()
        with suppress(EndOfOutput):
            self._grammar.throw(EndOfOutput())
        produced = self.feed("")
        self._close("This parser has finished. Create one for each output.")
        return produced

    def _scan(self, text: str, *, more_to_come: bool) -> None:
        position, self._held = 0, ""
        until = self._markers
        while match := (until.search if more_to_come else until.search_whole)(text, position):
            start, end = match.span()
            if start > position:
                self._sink(text[position:start])
            marker = match[0]
            if more_to_come and end == len(text) and marker in until.undecided:
                self._held = marker
                return
            position = end if marker in until.consumed else start
            try:
                until, self._sink = self._grammar.send(marker)
            except InputError as error:
                self._close(str(error))
                raise
            self._markers = until
        if position < len(text):
            self._sink(text[position:])

    def _close(self, refusal: str) -> None:
        # Reusing the size check keeps a second test out of every `feed`.
        self._room, self._refusal = -1, refusal
