"""How much of a reply people have heard."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from chimein.core.speech.inputs import Played
from chimein.core.speech.plain import Spoken

# Counted in letters: what a word takes besides its own, a spoken digit, and the pause at a mark.
WORD_LENGTH, DIGIT_LENGTH, MARK_LENGTH = 2, 6, 3
# A phrase with fewer words says too little about the voice's pace.
PACE_WORDS = 4


@dataclass(frozen=True, slots=True)
class _Span:
    """A phrase's place among the reply's words, and how long the phrase has taken by the end of each."""

    first: int
    lengths: list[int]

    @property
    def end(self) -> int:
        return self.first + len(self.lengths)

    def place(self, report: Played) -> float:
        if report.words is not None:
            return min(self.first + report.words, self.end)
        length = report.share * self.lengths[-1]
        if (whole := bisect_right(self.lengths, length)) == len(self.lengths):
            return self.end
        before = self.lengths[whole - 1] if whole else 0
        return self.first + whole + (length - before) / (self.lengths[whole] - before)


class Playback:
    """A place in the reply, in words. It moves at `pace` words a second from the last report or, for a
    player that sends none, from the moment that each phrase is sent."""

    def __init__(self, pace: float, *, reported: bool) -> None:
        self.pace = pace
        self.paused = False
        self._reported = reported
        self._text = ""
        self._word_ends: list[int] = []
        self._spans: dict[int, _Span] = {}
        self._place = self._confirmed = 0.0
        self._since = 0.0
        self._limit = 0
        """How far the place can move without news."""
        self._phrase_began: float | None = None

    def add(self, phrase: int, said: Spoken, now: float) -> None:
        self._settle(now)
        if said.words:
            self._spans[phrase] = _Span(len(self._word_ends), list(accumulate(map(_length, said.words))))
        self._word_ends += [len(self._text) + end for end in said.ends]
        self._text += said.written
        if not self._reported:
            self._limit = len(self._word_ends)

    def report(self, report: Played, now: float) -> None:
        span = self._spans.get(report.phrase)
        if span is None or (place := span.place(report)) < self._confirmed:
            return  # It is about an earlier reply, or was overtaken.
        if place == span.end and self._phrase_began is not None and len(span.lengths) >= PACE_WORDS:
            measured = len(span.lengths) / max(now - self._phrase_began, 0.001)
            self.pace = (self.pace + min(measured, 2 * self.pace)) / 2
        if place in (span.first, span.end):
            self._phrase_began = now if place == span.first else None
        self._place = self._confirmed = place
        self._since, self._limit, self._reported = now, span.end, True

    def set_paused(self, paused: bool, now: float) -> None:
        self._settle(now)
        self.paused, self._phrase_began = paused, None

    def words_heard(self, now: float) -> int:
        return int(self._place_at(now) + 0.5)

    def text(self, start: int = 0, end: int | None = None) -> str:
        """The reply as it was written, between two places."""
        ends = [0, *self._word_ends]
        return self._text[ends[max(start, 0)] : ends[-1 if end is None else min(end, len(ends) - 1)]].strip()

    def ends_at(self, patience: float) -> float | None:
        """When all that was sent will have been played. A player that falls silent gets `patience` more."""
        words = len(self._word_ends)
        if self._confirmed >= words:
            return self._since
        if self.paused:
            return None
        return self._since + (words - self._place) / self.pace + patience * self._reported

    def _place_at(self, now: float) -> float:
        return self._place if self.paused else min(self._place + (now - self._since) * self.pace, self._limit)

    def _settle(self, now: float) -> None:
        self._place, self._since = self._place_at(now), now


def _length(word: str) -> int:
    spoken = sum(DIGIT_LENGTH if character.isdigit() else character.isalpha() for character in word)
    return WORD_LENGTH + spoken + MARK_LENGTH * (not word[-1].isalnum())
