"""Which passages have each word, at eight bytes for each pair of them.

SQLite's FTS5 is as compact, but the dozen queries of one look-up cost more CPU than the rest of a turn.
"""

from array import array
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

_BUCKETS = 64
_PASSAGE_BITS = 28
_PASSAGE_MASK = (1 << _PASSAGE_BITS) - 1
_WORD_MASK = (1 << 63) - 1 - _PASSAGE_MASK


class Hits:
    """The passages with one word. It is a view, and is good only until the next passage is added."""

    __slots__ = ("_bucket", "_end", "_start", "_word", "count")

    def __init__(self, bucket: array[int], word: int, before: int) -> None:
        self._bucket, self._word = bucket, word
        self._start = bisect_left(bucket, word)
        self._end = bisect_left(bucket, word + before, self._start)
        self.count = self._end - self._start

    def latest(self, most: int) -> list[int]:
        return [
            entry & _PASSAGE_MASK for entry in self._bucket[max(self._start, self._end - most) : self._end]
        ]

    def __contains__(self, passage: int) -> bool:
        at = bisect_left(self._bucket, self._word + passage, self._start, self._end)
        return at < self._end and self._bucket[at] == self._word + passage


class Postings:
    """An entry is a word's hash with a passage's number in its low bits. Each bucket is kept sorted."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, array[int]] = defaultdict(partial(array, "q"))

    def add(self, passage: int, words: Iterable[str]) -> None:
        for hashed in map(hash, words):
            insort(self._buckets[hashed % _BUCKETS], (hashed & _WORD_MASK) + passage)

    def remove(self, passages: range) -> None:
        for key, bucket in self._buckets.items():
            self._buckets[key] = array("q", [each for each in bucket if each & _PASSAGE_MASK not in passages])

    def find(self, word: str, before: int) -> Hits:
        hashed = hash(word)
        return Hits(self._buckets[hashed % _BUCKETS], hashed & _WORD_MASK, before)
