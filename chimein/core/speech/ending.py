"""Whether someone who has paused has more to say."""

from collections.abc import Iterable

from chimein.core.speech.words import QUESTION_MARKS, classes, ends_with, spoken_words

_TRAILING_OFF = (",", "，", "、", ":", "-", "—", "…", "...")
_FULL_STOPS = (".", "!", "。", "！", "।")


def is_unfinished(text: str, names: Iterable[str]) -> bool:
    """Recognisers put a full stop after nearly anything, so the last word counts for more than it does."""
    words = spoken_words(text)
    if not words or ends_with(text, _TRAILING_OFF) or _only_calls(words, names):
        return True
    *_, last = classes(words)
    if ends_with(text, QUESTION_MARKS):
        return False
    return bool(last & {"filler", "opens"}) or ("leans" in last and not ends_with(text, _FULL_STOPS))


def _only_calls(words: list[str], names: Iterable[str]) -> bool:
    """As "Hey, Ada" does, before the question."""
    called = {word for name in names for word in spoken_words(name)}
    return words[-1] in called and all(
        "hail" in tags for tags in classes([w for w in words if w not in called])
    )
