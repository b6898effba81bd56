"""Telling a request that goes on applying ("from now on…", "tell me when…") from one that is over."""

import re
from collections.abc import Sequence

MAX_KEPT = 8
MAX_CHARACTERS = 300

_CLEAR = re.compile(
    r"\b(?:from now on|going forward|in future|call me(?! an? | back)|keep an eye|watch (?:for|out)|"
    r"(?:(?:warn|alert|notify) (?:me|us)|let (?:me|us) know) (?:when|if|once|as soon)|"
    r"ab jetzt|ab sofort|merk dir|"
    r"a partir de a[hg]ora|av[ií]s[ae]|désormais|dorénavant|préviens|d.ora in poi|запомни)"
    r"|从现在|记住|これから|今後|覚えて|앞으로|기억해"
)
# These are as common in ordinary questions: "why is the sky always blue?"
_POSSIBLE = re.compile(
    r"\b(?:always|never|whenever|(?:each|every) time|remember|don.?t forget|immer|bescheid|si?empre|"
    r"tell (?:me|us) (?:when|if|as soon)|recuerda|lembr[ae]|toujours|ricorda|всегда)|以后|항상"
)
_QUESTION = re.compile(r"[?？]|^(?:\S+ ){0,2}?(?:wh(?:at|y|o|ich|ere)|how|is|are|do(?! not)|does|did)\b")
_ABOUT_FACTS = re.compile(
    r"\b(?:remember|don.?t forget|i (?:always|never)|(?:me|us|know) (?:when|if)|keep an eye)\b"
)
_POLITE = re.compile(r"\b(?:(?:can|could|would|will) you|please)\b")


def is_lasting(text: str) -> bool:
    if len(text) > MAX_CHARACTERS:
        return False
    text = text.lower()
    if _CLEAR.search(text):
        return True
    return bool(_POSSIBLE.search(text) and (_POLITE.search(text) or not _QUESTION.search(text)))


def sets_style(request: str) -> bool:
    """Whether a lasting request may be about how the agent speaks, and not something to keep in mind."""
    return not _ABOUT_FACTS.search(request.lower())


def most_worth_keeping(requests: Sequence[str]) -> tuple[str, ...]:
    """Up to `MAX_KEPT`, in order. The clearly worded ones come before the others, and then the newest."""
    distinct = list(dict.fromkeys(reversed(requests)))
    kept = set(sorted(distinct, key=lambda text: not _CLEAR.search(text.lower()))[:MAX_KEPT])
    return tuple(text for text in reversed(distinct) if text in kept)
