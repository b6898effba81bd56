"""The other forms of a word, and words of like meaning, under which a look-up should find it."""

from functools import cache, lru_cache
from pathlib import Path

from Stemmer import Stemmer

RELATED_WORDS = Path(__file__).with_name("related_words.txt")

_ENGLISH = Stemmer("english", maxCacheSize=0)


def stem(word: str) -> str:
    """An English word without its plural or tense."""
    return str(_ENGLISH.stemWord(word))


@lru_cache(10_000)
def index_keys(word: str) -> tuple[str, ...]:
    """Its stem and, if it is long enough, its beginning, which its other forms share in most languages."""
    length = 5 if word.isascii() else 4
    return (stem(word), f"{word[:length]}*") if len(word) >= length and word.isalpha() else (stem(word),)


def related(word: str) -> list[str]:
    """English words of much the same meaning. `training/related_words.py` makes the table."""
    return _table().get(word, "").split()


@cache
def _table() -> dict[str, str]:
    lines = RELATED_WORDS.read_text("ascii").splitlines()
    return {word: others for word, _, others in (line.partition(" ") for line in lines)}
