"""A search index of what people said in one room. It holds keywords and places, and no line's text."""

import math
import re
import sqlite3
import weakref
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

import anyio

from chimein.core.events import Message
from chimein.runtime.keywords import keywords, related

PASSAGE_CHARACTERS = 400
PASSAGES_AT_ONCE = 100
MAX_MATCHES = 3
MAX_SEQUELS = 2
MAX_KEYWORDS = 12
MAX_HITS = 500
"""Only the latest passages with a keyword are scored, so a look-up takes no longer as the room grows."""
REPLY_LINES = 3
"""How soon after a line its reply or its correction is expected."""

# A passage scores the rarity of each keyword that it shares with the question: 1 for a word said only once.
# It matches with ENOUGH_SCORE, or with ENOUGH_SHARE of what the question's own words would score.
ENOUGH_SCORE = 1.4
ENOUGH_SHARE = 0.42
NEAR_BEST = 0.8
SIMILAR_WORD_WEIGHT = 0.75
UNSEEN_WORD_WEIGHT = 0.6
LENGTH_PENALTY = 0.01
FIGURE_BONUS = 1.1

_ASKS, _CORRECTS, _HAS_FIGURE, _ANSWERED = 1, 2, 4, 8

_LAST_BREAK = re.compile(r".*(?:[.!?]\s|[。！？\n])|.*\s", re.DOTALL)
_ADDRESSEE = re.compile(r"\A(?:@\S{1,40}|[^\s,:]{1,40}[,:]\s|[A-Za-z]{1,40}[，、])")
_QUESTION = re.compile(
    r"[?？؟]\W{0,4}$|^(?:\S{1,40}\s)?(?:wh(?:at|en|ere|ich|o|y)s?|how|(?:tell|remind|give) me)\b"
)
_CORRECTION = re.compile(
    r"\b(?:actually|correction|sorry|oops|meant|instead|wait|scratch|changed|moved|now|no longer|cancell?ed"
    r"|typo|make (?:that|it))\b|^\*|^no\b"
)
_FIGURE = re.compile(r"\d")


class LineIndex:
    """Passages are numbered in the order they were said. Most are whole messages."""

    def __init__(self) -> None:
        # Arrays, since an object for each passage would take ten times the memory.
        self._seqs, self._starts, self._ends = array("I"), array("I"), array("I")
        self._sizes, self._traits = array("H"), array("B")
        self._speakers, self._wordings = array("q"), array("q")
        self._pending: list[tuple[int, str]] = []
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.executescript("""
            PRAGMA page_size = 1024;
            CREATE VIRTUAL TABLE passages USING fts5(
                words, tokenize='porter ascii', content='', detail=none, columnsize=0
            );
        """)

    async def add(self, message: Message) -> None:
        for start, end in _passages(message.text):
            if self._seqs and (self._seqs[-1], self._starts[-1]) >= (message.seq, start):
                continue  # A call that was cancelled got this far.
            words = keywords(text := message.text[start:end].lower())
            self._pending.append((len(self._seqs), " ".join(words + keywords(message.speaker))))
            self._seqs.append(message.seq)
            self._starts.append(start)
            self._ends.append(end)
            self._sizes.append(len(words))
            self._speakers.append(hash(message.speaker))
            self._wordings.append(hash(frozenset(words)))
            self._traits.append(_traits(text) if len(message.text) <= PASSAGE_CHARACTERS else 0)
            if len(self._pending) >= PASSAGES_AT_ONCE:
                self._flush()
                await anyio.lowlevel.checkpoint()

    def note_answered(self, seq: int) -> None:
        """An agent answered this message, so the next person's line is not the reply to it."""
        if self._seqs and self._seqs[-1] == seq:
            self._traits[-1] |= _ANSWERED

    def place(self, passage: int) -> tuple[int, int, int]:
        """Its message's `seq`, and where in the text it starts and ends."""
        return self._seqs[passage], self._starts[passage], self._ends[passage]

    def search(self, question: str, upto: int) -> list[int]:
        """The passages that clearly match. The best statement comes first."""
        words = _question_words(question)
        scores, shared, possible = self._score(words, 0, bisect_right(self._seqs, upto), similar=True)
        enough = min(ENOUGH_SCORE, ENOUGH_SHARE * possible)
        statements: dict[int, tuple[float, int]] = {}
        telling, answered = [], []
        for passage in sorted(passage for passage, score in scores.items() if score >= enough):
            traits, size = self._traits[passage], self._sizes[passage]
            if (rank := scores[passage] / (1 + LENGTH_PENALTY * size)) < enough:
                continue
            if not traits & _ASKS:
                rank *= FIGURE_BONUS if traits & _HAS_FIGURE else 1
                statements[self._wordings[passage]] = rank, passage  # Of repeats, the last is kept.
            elif size > shared[passage] + 1:  # The one more word may be the agent's name.
                telling.append((rank, passage))
            elif self._reply_to(passage) is not None:
                answered.append((rank, passage))
        ranked = sorted(statements.values(), reverse=True)[:MAX_MATCHES]
        least = NEAR_BEST * ranked[0][0] if ranked else 0
        # A question can hold a fact, or lead to one. Each sort gets one place, so copies crowd nothing out.
        ranked += [max(sort, key=lambda each: each[0]) for sort in (telling, answered) if sort]
        return [passage for rank, passage in ranked if rank >= least]

    def sequels(self, match: int, text: str, upto: int) -> list[int]:
        """The later passages that answer or correct a match, given its text."""
        end = bisect_right(self._seqs, upto)
        found = [reply] if (reply := self._reply_to(match)) is not None and reply < end else []
        scores, _, possible = self._score(keywords(text)[:MAX_KEYWORDS], match + 1, end, similar=False)
        for passage in sorted({*scores, *range(match + 1, min(match + 1 + REPLY_LINES, end))}, reverse=True):
            traits, score = self._traits[passage], scores.get(passage, 0)
            score /= 1 + LENGTH_PENALTY * self._sizes[passage]
            if traits & _ASKS or self._wordings[passage] == self._wordings[match]:
                continue
            if traits & _CORRECTS:
                same_speaker = self._speakers[passage] == self._speakers[match]
                is_soon = passage - match <= (REPLY_LINES if same_speaker else 1)
                if is_soon or score >= max(ENOUGH_SCORE / 2, possible / 4):
                    found.append(passage)
            elif score >= max(ENOUGH_SCORE, possible / 3) and self._seqs[passage] != self._seqs[match]:
                found.append(passage)
        return found[:MAX_SEQUELS]

    def _reply_to(self, passage: int) -> int | None:
        if self._traits[passage] & (_ASKS | _ANSWERED) == _ASKS:
            for later in range(passage + 1, min(passage + 1 + REPLY_LINES, len(self._seqs))):
                if self._speakers[later] != self._speakers[passage] and not self._traits[later] & _ASKS:
                    return later
        return None

    def _score(
        self, words: list[str], first: int, end: int, *, similar: bool
    ) -> tuple[dict[int, float], dict[int, int], float]:
        """For passages from `first` to before `end`: their scores, and how many of the words each has.

        Also the score that a passage with all of the words would get.
        """
        self._flush()
        scores, shared, possible = defaultdict[int, float](float), defaultdict[int, int](int), 0.0
        for word in words:
            exact = self._passages_with(f'"{word}"', end)
            rarity = self._rarity(len(exact))
            weights = {}
            if similar and (query := _similar_to(word)):
                near = self._passages_with(query, end)
                weights = dict.fromkeys(near, SIMILAR_WORD_WEIGHT * min(rarity, self._rarity(len(near))))
            weights |= dict.fromkeys(exact, rarity)
            possible += rarity if exact else UNSEEN_WORD_WEIGHT
            for passage, weight in weights.items():
                if passage >= first:
                    scores[passage] += weight
                    shared[passage] += 1
        return scores, shared, possible

    def _rarity(self, hits: int) -> float:
        # In a small room every word has few hits, and none of them is common yet.
        return 1 - math.log(max(hits, 1)) / math.log(max(len(self._seqs), 2 * MAX_HITS))

    def _passages_with(self, query: str, end: int) -> list[int]:
        rows = self._db.execute(
            "SELECT rowid FROM passages(?) WHERE rowid < ? ORDER BY rowid DESC LIMIT ?",
            (query, end, MAX_HITS),
        )
        return [passage for (passage,) in rows]

    def _flush(self) -> None:
        if self._pending:
            with self._db:
                self._db.executemany("INSERT INTO passages (rowid, words) VALUES (?, ?)", self._pending)
            self._pending.clear()


def _passages(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. They overlap, so that a sentence and the next are together in one."""
    start = 0
    while len(text) - start > PASSAGE_CHARACTERS:
        end = _break_in(text, start + PASSAGE_CHARACTERS * 3 // 4, start + PASSAGE_CHARACTERS)
        yield start, end
        start = _break_in(text, start + PASSAGE_CHARACTERS // 4, start + PASSAGE_CHARACTERS * 5 // 8)
    if text:
        yield start, len(text)


def _break_in(text: str, earliest: int, latest: int) -> int:
    return found.end() if (found := _LAST_BREAK.match(text, earliest, latest)) else latest


def _traits(text: str) -> int:
    return (
        (_ASKS if _QUESTION.search(text) else 0)
        | (_CORRECTS if _CORRECTION.search(text) else 0)
        | (_HAS_FIGURE if _FIGURE.search(text) else 0)
    )


def _question_words(question: str) -> list[str]:
    """A long message asks its question at the start or at the end."""
    question = _ADDRESSEE.sub("", question)
    if len(question) > 2 * PASSAGE_CHARACTERS:
        question = f"{question[:PASSAGE_CHARACTERS]} {question[-PASSAGE_CHARACTERS:]}"
    words = keywords(question)
    return words if len(words) <= MAX_KEYWORDS else words[: MAX_KEYWORDS // 2] + words[-MAX_KEYWORDS // 2 :]


def _similar_to(word: str) -> str:
    """A query for words that mean much the same, or that begin alike, as a word's forms do in most languages.

    Keywords hold no quotation mark, so quoting keeps them from being read as FTS5's syntax.
    """
    terms = [f'"{other}"' for other in related(word)]
    if len(word) >= 4 and word.isalpha():
        terms.append(f'"{word[: max(5 if word.isascii() else 4, len(word) - 3)]}"*')
    return " OR ".join(terms)
