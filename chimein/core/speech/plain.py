"""What a voice should say for a piece of a reply: its words, without markdown, links or emoji.

A markdown parser would need the whole reply, and would not say where in it each word came from.
"""

import re
from dataclasses import dataclass
from functools import partial

CJK = "\u3040-\u30ff\u3400-\u9fff"
# A word, for timing. Chinese and Japanese have no spaces, and about two characters to a word.
WORD = re.compile(rf"[{CJK}]{{1,2}}[^\w\s]*|[^\s{CJK}]+")

_IN_URL = rf"[^\s<>()\[\]`*\"{CJK}\u3000-\u303f\uff00-\uffef]"
URL = re.compile(
    r"(?i:(?<![a-z])[a-z]{2,8}://|(?<![a-z])www\.|(?<![a-z\d.@-])(?:[a-z\d-]++\.)+(?:com|org|net|io|gov|edu)/)"
    rf"(?:{_IN_URL}|\({_IN_URL}*+\))*"
)
# Most languages have borrowed the word.
SAID_FOR_URL = "link"

_PICTURE = "\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a-\u23ff\u25a0-\u25ff\u203c\u2049\u2139"
_EMOJI = rf"[{_PICTURE}\ufe0f\u20e3][{_PICTURE}\ufe0f\u20e3\u200d\U000e0020-\U000e007f]*+"

# Each match is replaced and then padded with `_GONE`, so that every character keeps its place.
_GONE = "\0"
_RULES = [
    (re.compile(pattern, re.MULTILINE), said)
    for pattern, said in [
        (r"^ *+(?:```|~~~)[\w+#-]* *$", ""),  # A fence, with its language.
        (r"^[ |:]*+[-*_=]{3}[-*_= |:]*$", ""),  # A rule, or the line under a table's head.
        (r"^ *+(?:(?:#{1,6}|[-*+•]|\[[ xX]\]) +|> *(?![\d=])|\|)+", ""),  # A heading, item, quotation or row.
        (r"\]\((?:[^()\n]|\([^()\n]*\))*+\)?|\]\[\w*\]", ""),  # Where a link leads.
        (rf"<{URL.pattern}>|{URL.pattern}(?<![.,;:!?'_])", SAID_FOR_URL),
        (r"</?(?:br|p|li|ul|ol|div|h\d) ?/?>", " "),
        (r"</?(?:a|b|i|u|em|strong|code|span|sub|sup)(?: \w+=[^<>]*)?>", ""),
        (r"(?<![ |\0]) ++\|(?= |$)", ","),  # The end of a table's cell.
        (r"&amp;", "&"),
        (rf"(?<=\w){_EMOJI}(?=\w)", " "),
        (rf" ?{_EMOJI}(?!\w)|{_EMOJI}", ""),
        (r"!?\[|\]|`|~~|\\(?=[^\w\s])|(?<= )#+$", ""),
        # Emphasis. The marks in "2 * 3", "2*3" and "snake_case" are meant to be read.
        (r"(?!(?<= )\* |(?<=\d)\*\d)\*+|(?<![^\W_])_+|(?<!_)_++(?![^\W_])", ""),
    ]
]


@dataclass(frozen=True, slots=True)
class Spoken:
    written: str
    words: list[str]
    ends: list[int]
    """Where in `written` each word ends, with whatever markup closes it."""
    text: str


def spoken(written: str, *, before: str = "", verbatim: bool = False) -> Spoken:
    """`before` is the text that it follows. Only at the start of a line is "- 3" an item of a list."""
    lead = ";" if before and not before.endswith("\n") else ""
    masked = written if verbatim else _masked(lead + written)[len(lead) :]
    places = [place for place, character in enumerate(masked) if character != _GONE]
    kept = masked.replace(_GONE, "")
    found = list(WORD.finditer(kept))
    ends = [places[word.end()] for word in found[:-1]] + [len(written.rstrip())] * bool(found)
    return Spoken(written, [word[0] for word in found], ends, " ".join(kept.split()))


def _masked(text: str) -> str:
    for pattern, said in _RULES:
        text = pattern.sub(partial(_padded, said), text)
    return text


def _padded(said: str, found: re.Match[str]) -> str:
    return said.ljust(len(found[0]), _GONE)
