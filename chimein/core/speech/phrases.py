"""Cuts a reply, as it streams, into phrases that a voice can begin on."""

import re
from bisect import bisect_left
from itertools import pairwise

from chimein.core.speech.plain import URL, WORD, spoken
from chimein.core.speech.words import classes, ends_with, spoken_words

__all__ = ["WORD", "Phraser"]

# People are waiting for the first phrase. Later ones are made while it plays, and sound better long.
FIRST_CLAUSE_WORDS = 2
CLAUSE_WORDS = 5
MAX_WORDS = 24
# While no mark has come, the first phrase may end before "because" or "in" once it has this many words.
BREATH_WORDS = 4
# With this many, it may end before any word.
FIRST_MOST_WORDS = 8

# A full stop needs the space after it, which tells "3. Then" from "3.5". A comma after a letter does not.
_BREAK = re.compile(
    r"""(?P<sentence>[.!?…؟।]++["'”’»)\]*]*+(?=\s)|[。！？]++[」』”）]*+|\n)"""
    r"""|(?<=[^\W\d]),|[,;:]["'”’»)]*+(?=\s)|[，、；：،—]"""
)
_NEEDS_MORE = frozenset({"joins", "opens", "leans"})
_SHORTENED = re.compile(
    r"(?:\b(?:Mrs?|Ms|Dr|Prof|Sra?|Jr|St|Mt|Mme|Hr|Fr|Nr|vs|approx|bzw|ca|cf|Fig)"
    r"|(?<![\w'’°])[^\W\d_]|^\s*\d{1,2})\.$"  # Initials, "e.g." and the number of a step.
)


class Phraser:
    """The phrases add up to the text that was fed, so a place in one is a place in the reply."""

    def __init__(self) -> None:
        self._text = ""
        self._is_first = True

    def feed(self, text: str) -> list[str]:
        self._text += text
        phrases = []
        while end := self._first_break():
            phrases.append(self._text[:end])
            self._text, self._is_first = self._text[end:], False
        return phrases

    def finish(self) -> list[str]:
        """What is left, unless it holds nothing to say."""
        rest, self._text = self._text, ""
        return [rest] if _speakable(rest) else []

    def _first_break(self) -> int:
        ends = [word.end() for word, _ in zip(WORD.finditer(self._text), range(MAX_WORDS + 1), strict=False)]
        longest = ends[MAX_WORDS - 1] if len(ends) > MAX_WORDS else 0
        links = [link.span() for link in URL.finditer(self._text, 0, longest or len(self._text))]
        for mark in _BREAK.finditer(self._text):
            if longest and mark.end() > longest:
                break
            if not self._text[mark.end() :][:1].isspace() and any(a < mark.end() <= b for a, b in links):
                continue
            phrase, words = self._text[: mark.end()], bisect_left(ends, mark.end()) + 1
            if mark["sentence"]:
                fits = not _SHORTENED.search(phrase)
            elif self._is_first:
                fits = words >= FIRST_CLAUSE_WORDS or _is_yes_or_no(phrase)
            else:
                fits = words >= CLAUSE_WORDS
            if fits and _speakable(phrase):
                return mark.end()
        return longest or (self._breath(ends) if self._is_first else 0)

    def _breath(self, ends: list[int]) -> int:
        """Where the first phrase may end without a mark. A sentence that seems whole is left so."""
        if ends_with(self._text, (".", "!", "?")):
            return 0
        for count, (end, next_end) in enumerate(pairwise(ends[BREATH_WORDS - 1 :]), BREATH_WORDS):
            phrase, following = self._text[:end], self._text[end:next_end]
            joins = any("joins" in tags for tags in classes(spoken_words(following)))
            dangles = any(tags & _NEEDS_MORE for tags in classes(spoken_words(phrase))[-1:])
            is_place = following[0].isspace() and not dangles and (joins or count >= FIRST_MOST_WORDS)
            if is_place and _speakable(phrase):
                return end
        return 0


def _is_yes_or_no(text: str) -> bool:
    """It is an answer in itself, whereas a name and then a gap would invite its owner to speak."""
    return len(text) < 20 and any(tags & {"agreement", "refusal"} for tags in classes(spoken_words(text)))


def _speakable(text: str) -> bool:
    return any(character.isalnum() for character in spoken(text).text)
