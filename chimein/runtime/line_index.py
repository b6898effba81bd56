"""A search index of what people said in one room. It holds keywords and places, and no line's text."""

import math
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import anyio

from chimein.agents.keywords import keywords
from chimein.core.events import Message
from chimein.runtime.postings import Hits, Postings
from chimein.runtime.word_forms import index_keys, related

PASSAGE_CHARACTERS = 400
PASSAGES_AT_ONCE = 25
MAX_MATCHES = 3
MAX_SEQUELS = 2
MAX_KEYWORDS = 12
MAX_HITS = 200
"""A keyword puts forward only this many of its latest passages, which bounds the time of a look-up."""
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
NOTHING_NEW_WEIGHT = 0.85

_Term = list[tuple[float, Hits]]
"""The ways to match one word of a question, each with its weight. The heaviest comes first."""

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
        self._columns = self._starts, self._ends, self._sizes, self._traits, self._speakers, self._wordings
        self._postings = Postings()

    async def add(self, message: Message) -> None:
        for start, end in _passages(message.text):
            if self._seqs and (self._seqs[-1], self._starts[-1]) >= (message.seq, start):
                continue  # A call that was cancelled got this far.
            for column in self._columns:
                column.append(0)
            self._seqs.append(message.seq)
            self._fill(len(self._seqs) - 1, message, start, end)
            if not len(self._seqs) % PASSAGES_AT_ONCE:
                await anyio.lowlevel.checkpoint()

    def revise(self, message: Message) -> bool:
        """Give a message's passages its new text. False if that needs more of them than it had."""
        own = range(bisect_left(self._seqs, message.seq), bisect_right(self._seqs, message.seq))
        spans = list(_passages(message.text))
        if len(spans) > min(len(own), PASSAGES_AT_ONCE):
            return False
        self._postings.remove(own)
        for passage, span in zip(own, spans, strict=False):
            self._fill(passage, message, *span)
        for passage in own[len(spans) :]:
            # No word leads to it now, and a question is never taken for a reply or a correction.
            self._traits[passage], self._wordings[passage] = _ASKS, 0
        return True

    def _fill(self, passage: int, message: Message, start: int, end: int) -> None:
        words = keywords(text := message.text[start:end].lower())
        keys = {key for word in words + keywords(message.speaker) for key in index_keys(word)}
        self._postings.add(passage, keys)
        self._starts[passage], self._ends[passage], self._sizes[passage] = start, end, len(words)
        self._speakers[passage], self._wordings[passage] = hash(message.speaker), hash(text)
        traits = _traits(text) if len(message.text) <= PASSAGE_CHARACTERS else 0
        self._traits[passage] = traits | self._traits[passage] & _ANSWERED

    def note_answered(self, seq: int) -> None:
        """An agent answered this message, so the next person's line is not the reply to it."""
        if self._seqs and self._seqs[-1] == seq:
            self._traits[-1] |= _ANSWERED

    def place(self, passage: int) -> tuple[int, int, int]:
        """Its message's `seq`, and where in the text it starts and ends."""
        return self._seqs[passage], self._starts[passage], self._ends[passage]

    def search(self, question: str, upto: int) -> list[int]:
        """The passages that clearly match. The best statement is first or second."""
        terms, possible = self._weigh(_question_words(question), bisect_right(self._seqs, upto), similar=True)
        statements: dict[int, tuple[float, int]] = {}
        telling, answered, own_wording = [], [], hash(question.lower())
        for passage, rank, shared in self._score(terms, min(ENOUGH_SCORE, ENOUGH_SHARE * possible)):
            traits = self._traits[passage]
            if self._wordings[passage] == own_wording:
                traits |= _ASKS
            if not traits & _ASKS:
                rank *= FIGURE_BONUS if traits & _HAS_FIGURE else 1
                rank *= NOTHING_NEW_WEIGHT if self._sizes[passage] <= shared + bool(traits & _ANSWERED) else 1
                statements[self._wordings[passage]] = rank, passage  # Of repeats, the last is kept.
            elif self._sizes[passage] > shared + 1:  # The one more word may be the agent's name.
                telling.append((rank, passage))
            elif self._reply_to(passage) is not None:
                answered.append((rank, passage))
        ranked = sorted(statements.values(), reverse=True)[:MAX_MATCHES]
        least = NEAR_BEST * ranked[0][0] if ranked else 0
        # A question can hold a fact, or lead to one. Each sort gets one place, so copies crowd nothing out.
        ranked += [max(sort, key=lambda each: each[0]) for sort in (telling, answered) if sort]
        if ranked:
            ranked.insert(0, ranked.pop(max(range(len(ranked)), key=lambda at: ranked[at][0])))
        return [passage for rank, passage in ranked if rank >= least]

    def sequels(self, match: int, text: str, upto: int) -> list[int]:
        """The later passages that answer or correct a match, given its text."""
        end = bisect_right(self._seqs, upto)
        found = [reply] if (reply := self._reply_to(match)) is not None and reply < end else []
        terms, possible = self._weigh(keywords(text)[:MAX_KEYWORDS], end, similar=False)
        about_the_same = self._score(terms, max(ENOUGH_SCORE / 2, possible / 4), match + 1)
        scores = {passage: score for passage, score, _ in about_the_same}
        for passage in sorted({*scores, *range(match + 1, min(match + 1 + REPLY_LINES, end))}, reverse=True):
            traits = self._traits[passage]
            is_copy = self._wordings[passage] == self._wordings[match]
            if traits & _ASKS or is_copy or self._seqs[passage] == self._seqs[match]:
                continue
            if traits & _CORRECTS:
                same_speaker = self._speakers[passage] == self._speakers[match]
                if passage in scores or passage == match + 1 or same_speaker:
                    found.append(passage)
            elif scores.get(passage, 0) >= max(ENOUGH_SCORE, possible / 3):
                found.append(passage)
        return found[:MAX_SEQUELS]

    def _reply_to(self, passage: int) -> int | None:
        if self._traits[passage] & (_ASKS | _ANSWERED) == _ASKS:
            for later in range(passage + 1, min(passage + 1 + REPLY_LINES, len(self._seqs))):
                if self._speakers[later] != self._speakers[passage] and not self._traits[later] & _ASKS:
                    return later
        return None

    def _weigh(self, words: list[str], end: int, *, similar: bool) -> tuple[list[_Term], float]:
        """The words that any passage before `end` matches, and the score of one that had them all."""
        terms, possible = [], 0.0
        for word in words:
            own, *others = index_keys(word)
            exact = self._postings.find(own, end)
            rarity = self._rarity(exact.count)
            possible += rarity if exact.count else UNSEEN_WORD_WEIGHT
            term = [(rarity, exact)] if exact.count else []
            if similar:
                others += [index_keys(other)[0] for other in related(word)]
                near = [hits for key in others if (hits := self._postings.find(key, end)).count]
                if near:
                    weight = SIMILAR_WORD_WEIGHT * min(rarity, self._rarity(sum(hits.count for hits in near)))
                    term += [(weight, hits) for hits in near]
            if term:
                terms.append(term)
        return terms, possible

    def _score(self, terms: list[_Term], enough: float, first: int = 0) -> Iterator[tuple[int, float, int]]:
        """Each passage from `first` on that scores enough, in order, with its score and count of terms."""
        terms = sorted(terms, key=lambda term: -term[0][0])
        candidates, left = set(), sum(term[0][0] for term in terms)
        for term in terms:
            if left < enough:
                break  # The commoner words cannot make a match by themselves, so their hits are not listed.
            left -= term[0][0]
            for _, hits in term:
                candidates.update(hits.latest(MAX_HITS))
        for passage in sorted(candidates):
            if passage >= first:
                score, shared = 0.0, 0
                for term in terms:
                    for weight, hits in term:
                        if passage in hits:
                            score, shared = score + weight, shared + 1
                            break
                if (score := score / (1 + LENGTH_PENALTY * self._sizes[passage])) >= enough:
                    yield passage, score, shared

    def _rarity(self, hits: int) -> float:
        # In a small room every word has few hits, and none of them is common yet.
        return 1 - math.log(max(hits, 1)) / math.log(max(len(self._seqs), 1000))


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
