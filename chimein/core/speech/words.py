"""Reads a transcript as a run of the word classes that words.toml lists."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from chimein.core.cues.words import UNKNOWN, Tags, clip, is_mark, split

QUESTION_MARKS = ("?", "？", "؟")
CLOSERS = "\"'”’»)]」』）*_ \n"

_DRAWN_OUT = re.compile(r"([a-zа-я])\1+")


def spoken_words(text: str) -> list[str]:
    """Without case, marks or doubled letters, since recognisers spell "mmm" and "yeahh" as they please."""
    return [_DRAWN_OUT.sub(r"\1", word) for word in split(clip(text)) if not is_mark(word)]


def classes(words: list[str]) -> list[Tags]:
    """The classes of each word or, where several make a listed phrase, of the longest such phrase."""
    listed, found, start = _listed(), [], 0
    while start < len(words):
        size, tags = 1, UNKNOWN
        for end in range(start + 1, len(words) + 1):
            if (phrase := tuple(words[start:end])) in listed:
                size, tags = end - start, listed[phrase]
            if phrase not in _beginnings():
                break
        found.append(tags)
        start += size
    return found


def without_beginning(words: list[str]) -> list[str]:
    """`words` without an ending that may yet grow into a listed phrase, as "I" does into "I see"."""
    return next((words[:at] for at in range(len(words)) if tuple(words[at:]) in _beginnings()), words)


def ends_with(text: str, marks: tuple[str, ...]) -> bool:
    return text.rstrip(CLOSERS).endswith(marks)


@cache
def _listed() -> dict[tuple[str, ...], Tags]:
    languages = tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))
    listed: dict[tuple[str, ...], Tags] = {}
    for language in languages.values():
        for name, entries in language.items():
            for phrase in map(tuple, map(spoken_words, entries.split())):
                listed[phrase] = listed.get(phrase, UNKNOWN) | {name}
    return listed


@cache
def _beginnings() -> frozenset[tuple[str, ...]]:
    return frozenset(phrase[:size] for phrase in _listed() for size in range(1, len(phrase)))
