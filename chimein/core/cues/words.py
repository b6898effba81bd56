"""Splits text into words in any script, and gives each the classes that words.toml lists for it."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

Tags = frozenset[str]

UNKNOWN: Tags = frozenset()
LEAD_IN: Tags = frozenset({"greeting", "opener", "more", "thanks"})

# Of a longer message only the two ends are read, which is where people say whom they mean.
MAX_CHARS = 2000

# Thai, hiragana, Han and Hangul are read a character at a time: the first three have no spaces, and
# Korean joins its particles to names. Katakana runs are whole words, most often names.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u309f\u3400-\u9fff\uac00-\ud7af"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # `\w` lacks their vowel signs.
_LETTERS = rf"(?:[^\W_{_UNSPACED}{_KATAKANA}]+|[{_INDIC}])++"
_SPACED = r"(?:(?<=\w)')?{0}(?:[./]{0})*"
_MARK = r"[,、،:;|>.。।!¡?¿؟\n—–]|(?<!\w)@|(?<= )-(?= )"
_WORD = re.compile(f"{_SPACED.format(_LETTERS)}|[{_UNSPACED}]|[{_KATAKANA}]+|{_MARK}")
_ASCII_WORD = re.compile(f"{_SPACED.format('[a-z0-9]++')}|{_MARK}")  # The same words, found sooner.
_OPTIONAL_MARKS = re.compile("[\u0307\u0591-\u05c7\u064b-\u065f]")
_QUOTED = re.compile(r'"[^"]+"|[“„][^“”„]+[”“]|«[^«»]+»|「[^「」]+」|`[^`]+`|https?://\S+|<url>|(?m:^> .*)')
_PERSON = re.compile(r"\b(?:he|she|him|his|hers?|their|hes|shes)\b", re.IGNORECASE)
_QUOTE_MARK = "0quote0"
_UNSPACED_WORD = re.compile(f"[{_UNSPACED}]")

QUESTION_MARKS = frozenset("?¿؟")
_STOP: Tags = frozenset({"pause", "stop"})
_MARKS: dict[str, Tags] = {
    **dict.fromkeys(",、،—–-", frozenset({"pause", "comma"})),
    **dict.fromkeys(":;|>", frozenset({"pause"})),
    **dict.fromkeys(".。।!¡\n", _STOP),
    **dict.fromkeys(QUESTION_MARKS, _STOP | {"question"}),
    "@": frozenset({"at"}),
    _QUOTE_MARK: frozenset({"quote"}),
}


class Tagged(NamedTuple):
    """Words and their classes. A full stop pads each end, so every word has neighbours."""

    words: list[str]
    tags: list[Tags]
    language: str


@dataclass(frozen=True, slots=True)
class _Language:
    tags: dict[str, Tags]
    longest_phrase: dict[tuple[str, str], int]  # By its first two words.


def clip(text: str) -> str:
    half = MAX_CHARS // 2
    return text if len(text) <= MAX_CHARS else f"{text[:half]} {text[-half:]}"


def split(text: str) -> list[str]:
    """Case-folded words and punctuation marks."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    folded = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return _WORD.findall(_OPTIONAL_MARKS.sub("", folded))


def without_quotes(text: str) -> str:
    """Blank out quotations, code and links: a name inside one calls nobody."""
    if (quoted := _QUOTED.search(text)) is None:
        return text
    whole = quoted[0] == text and not text.startswith(("http", "<"))
    return text if whole else _QUOTED.sub(f" {_QUOTE_MARK} ", text)


def has_pronoun(text: str) -> bool:
    """Whether it speaks of a he or a she, whom an earlier line must have named."""
    return _PERSON.search(text, 0, MAX_CHARS) is not None


def is_mark(word: str) -> bool:
    return word in _MARKS


def is_unspaced(word: str) -> bool:
    return _UNSPACED_WORD.match(word) is not None


def is_lead_in(word: str) -> bool:
    """Whether the word opens sentences in any language, since people mix them ("Ciao, what's new?")."""
    return word in _lead_ins() or word.rstrip(word[-1]) + word[-1] in _lead_ins()  # "Heyyy".


def tag(words: list[str]) -> Tagged:
    """Join known phrases and classify the words, in the language that most of them belong to."""
    code = _language_of(words)
    language = _languages()[code]
    tags, longest_phrase = language.tags, language.longest_phrase
    joined, done = ["."], 0
    for start, pair in enumerate(pairwise(words)):
        if pair in longest_phrase and start >= done:
            for end in range(min(start + longest_phrase[pair], len(words)), start + 1, -1):
                if (phrase := " ".join(words[start:end])) in tags:
                    joined += [*words[done:start], phrase]
                    done = end
                    break
    joined += [*words[done:], "."]
    return Tagged(joined, [tags.get(word, UNKNOWN) for word in joined], code)


def _language_of(words: list[str]) -> str:
    if _foreign_words().isdisjoint(words):
        return "en"
    index = _languages_by_word()
    votes = {"en": 0}  # First, so that it wins ties.
    for word in words:
        for code in index.get(word, ()):
            votes[code] = votes.get(code, 0) + 1
    return max(votes, key=votes.__getitem__)


@cache
def _languages() -> dict[str, _Language]:
    listed = tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))
    return {code: _compile(classes) for code, classes in listed.items()}


def _compile(classes: dict[str, str]) -> _Language:
    tags: dict[str, Tags] = dict(_MARKS)
    longest_phrase: dict[tuple[str, str], int] = {}
    for name, entries in classes.items():
        for words in map(split, entries.split()):
            phrase = " ".join(words)
            tags[phrase] = tags.get(phrase, UNKNOWN) | {name}
            if len(words) > 1:
                pair = words[0], words[1]
                longest_phrase[pair] = max(len(words), longest_phrase.get(pair, 0))
    for phrase in [phrase for phrase in tags if " " in phrase and not is_unspaced(phrase)]:
        if not tags[phrase] & {"thanks", "dismissal"}:  # "Can you" still says "you"; "thank you" hardly does.
            tags[phrase] |= {"you"} & set().union(*(tags.get(word, UNKNOWN) for word in phrase.split()))
    return _Language(tags, longest_phrase)


@cache
def _lead_ins() -> frozenset[str]:
    return frozenset(
        word for each in _languages().values() for word, tags in each.tags.items() if tags & LEAD_IN
    )


@cache
def _foreign_words() -> frozenset[str]:
    return frozenset(word for word, codes in _languages_by_word().items() if "en" not in codes)


@cache
def _languages_by_word() -> dict[str, tuple[str, ...]]:
    index: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for code, language in _languages().items():
        for phrase in language.tags.keys() - _MARKS.keys():
            for word in phrase.split():
                index[word][code] = None
    return {word: tuple(codes) for word, codes in index.items()}
