"""Numbers and addresses come in groups, and each group sounds like the last, to a model too."""

import re

from chimein.core.speech.words import QUESTION_MARKS, classes, ends_with, spoken_words

READ_CHARACTERS = 160
# This many figures in a row are dictation, whatever came before. "Twenty one" is only a number.
RUN_OF_FIGURES = 3

# Digits that are no year, amount or time: with a leading zero, many in a row, or in groups.
_CODE = re.compile(r"(?:(?<![\w:.,])0\d+|\d{5}(?<!000)|\d{3}-\d+|\d(?:\.? |, (?!(?:19|20)\d\d\b))\d+)\W*$")
_GROUP = re.compile(r"(?<![$€£\d,.])\d{3,}\W*$")
# A spelled letter, or anything with a digit in it.
_FIGURE = re.compile(r"[a-z]|\D*\d.*")


def is_dictating(text: str, asked: str = "") -> bool:
    """Whether `text` stops in, or just after, a number, a spelling or an address. It may answer `asked`."""
    text, wanted = text[-READ_CHARACTERS:], _kinds(spoken_words(asked))
    words = spoken_words(text)
    return _in_number(text, words, wanted) or _in_address(text, _kinds(words), wanted)


def _in_number(text: str, words: list[str], wanted: set[str]) -> bool:
    before = list(words)
    while before and (_FIGURE.fullmatch(before[-1]) or "digit" in _kinds(before[-1:])):
        before.pop()
    figures = len(words) - len(before)
    if figures >= RUN_OF_FIGURES or _CODE.search(text):
        return True
    # "My code is 7" is dictation, and so is "call me on 555", but "call Lee at 7" is not.
    return figures > 0 and "number" in wanted | _kinds(before if _GROUP.search(text) else before[-2:])


def _in_address(text: str, said: set[str], wanted: set[str]) -> bool:
    has_house = bool(said & {"address", "street"} and re.search(r"\d\b", text))
    return ("address" in wanted or "giving" in said or has_house) and not ends_with(text, QUESTION_MARKS)


def _kinds(words: list[str]) -> set[str]:
    return set().union(*classes(words))
