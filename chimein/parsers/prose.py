"""Running text, with or without Cohere's citation tags."""

import re

from chimein.parsers.events import Citation
from chimein.parsers.lexer import Steps, gather
from chimein.parsers.reader import Reader

_OPENER = "<co>"
_CLOSER_WITH_SOURCES = "</co:"
_CLOSERS = (_CLOSER_WITH_SOURCES, "</co>")
_SOURCE = re.compile(r"(?<![0-9])([0-9]{1,9}):\s*+\[([0-9,\s]*+)\]")


class Prose:
    def __init__(self, reader: Reader, *, in_reasoning: bool) -> None:
        self._reader = reader
        self._in_reasoning = in_reasoning
        self.write = reader.reasoning if in_reasoning else reader.content

    def read(self, *ends: str) -> Steps[str]:
        """Pass text on up to one of `ends`, and return that marker."""
        return (yield self._reader.until(*ends), self.write)


class CitedProse(Prose):
    """Turns `<co>WORDS</co: 0:[1,2]>` into the words and a `Citation`."""

    def read(self, *ends: str) -> Steps[str]:
        outside = self._reader.until(*ends, _OPENER)
        inside = self._reader.until(*ends, _OPENER, *_CLOSERS, drop_cut=True)
        words: list[str] = []

        def cite(text: str) -> None:
            words.append(text)
            self.write(text)

        marker = yield outside, self.write
        while marker == _OPENER:
            words.clear()
            if (marker := (yield inside, cite)) in _CLOSERS:
                yield from self._close("".join(words), marker)
                marker = yield outside, self.write
        return marker

    def _close(self, words: str, closer: str) -> Steps[None]:
        listed = ""
        if closer == _CLOSER_WITH_SOURCES:
            listed, _ = yield from gather(self._reader.until(">", only=r"0-9\s:,\[\]", drop_cut=True))
        sources = tuple(
            (int(call), tuple(map(int, re.findall("[0-9]{1,9}", results))))
            for call, results in _SOURCE.findall(listed)
        )
        reader = self._reader
        end = reader.reasoning_length if self._in_reasoning else reader.content_length
        reader.events.append(Citation(end - len(words), end, words, sources, self._in_reasoning))
