"""Telling a request that goes on applying ("from now on…", "tell me when…") from one that is over."""

import re

MAX_STANDING = 8
MAX_CHARACTERS = 300

_PHRASES = (
    "from now on|going forward|in future|always|never|whenever|(?:each|every) time|call me|remind|remember|"
    "don.?t forget|keep an eye|watch (?:for|out)|(?:tell|warn|alert|notify) (?:me|us) (?:when|if|as soon)|"
    "let (?:me|us) know|ab jetzt|ab sofort|immer|merk dir|bescheid|a partir de a[hg]ora|si?empre|av[ií]s[ae]|"
    "recuerda|lembr[ae]|désormais|dorénavant|toujours|préviens|d.ora in poi|ricorda|всегда|запомни|напомни"
)
_UNSPACED = "以后|从现在|记住|提醒|これから|今後|覚えて|앞으로|항상|기억해"
_STANDING = re.compile(rf"\b(?:{_PHRASES})|{_UNSPACED}")


def is_standing_request(text: str) -> bool:
    return len(text) <= MAX_CHARACTERS and _STANDING.search(text.lower()) is not None
