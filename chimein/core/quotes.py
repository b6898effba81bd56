"""Finding where a text repeats somebody's words."""

import re
from collections.abc import Iterator

from chimein.core.events import DELETED
from chimein.prompts.escaping import defuse_markers

_WORD = re.compile(r"\w+")


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


class Quotes:
    """To quote a source is to repeat `words` of it in a row, or all of it if it has enough `characters`."""

    def __init__(self, characters: int = 4, words: int = 4) -> None:
        self._characters, self._words = characters, words
        self._wholes: set[str] = set()
        self._runs: set[tuple[str, ...]] = set()

    def add(self, source: str) -> None:
        for text in {source, defuse_markers(source)} - {
            DELETED
        }:  # The runtime passes words on in both forms.
            self._runs.update(run for run, _, _ in self._runs_in(text))
            if len(whole := text.strip(" ?.!")) >= self._characters:
                self._wholes.add(whole)

    def removed_from(self, text: str) -> str:
        found = [(start, end) for run, start, end in self._runs_in(text) if run in self._runs]
        for whole in self._wholes:
            if len(whole) <= len(text) and whole.casefold() in text.casefold():
                found += [each.span() for each in re.finditer(re.escape(whole), text, re.IGNORECASE)]
        kept, upto = [], 0
        for start, end in sorted(found):
            if start >= upto:
                kept += [text[upto:start], DELETED]
            upto = max(upto, end)
        return "".join([*kept, text[upto:]])

    def _runs_in(self, text: str) -> Iterator[tuple[tuple[str, ...], int, int]]:
        """Each with where it starts and ends."""
        found = list(_WORD.finditer(text))
        words = [each[0].casefold() for each in found]
        for first in range(len(found) - self._words + 1):
            last = first + self._words - 1
            yield tuple(words[first : last + 1]), found[first].start(), found[last].end()
