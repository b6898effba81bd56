"""How long a pause has to last before it is the end of a turn."""

from collections.abc import Iterable

from chimein.runtime.settings import VoiceSettings
from chimein.runtime.speech.words import QUESTION_MARKS, classes, ends_with, spoken_words

_TRAILING_OFF = (",", "，", "、", ":", "-", "—", "…", "...")
_FULL_STOPS = (".", "!", "。", "！", "।")


def wait_after(text: str, names: Iterable[str], settings: VoiceSettings) -> float:
    """Seconds. A question hands the turn over, whereas a statement is often followed by another."""
    if is_unfinished(text, names):
        return settings.long_wait
    return settings.short_wait if ends_with(text, QUESTION_MARKS) else settings.wait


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
    return len(words) <= 2 and words[-1] in called and "halt" not in classes(words)[0]
