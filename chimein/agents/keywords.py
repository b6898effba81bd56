"""The words of a text that say what it is about, in any script."""

import re
import unicodedata
from collections.abc import Sequence

MAX_WORD_CHARACTERS = 40

# The opening of an English question that wants information, and not an action.
PLAIN_QUESTION = re.compile(
    r"(?:and )?(?:wh|how|(?:is|are|was|were|does|did|do i|do we|will it) )", re.IGNORECASE
)
# Words that are in every other line, in the commonest languages.
_COMMON = frozenset(
    """
    a about after again all already also am an and any anybody anyone anything are aren as at be because
    been before being both but by can could couldn d did didn do does doesn doing don done for from get gets
    getting go goes going got had has have having he hello her here hers hey hi him his how i idea if im in
    into is isn it its just kind know knows let like ll long m many me mention mentioned might mine much
    must my need no not now of off oh ok okay on one only or our ours out over please re really recall
    remember remind s said say says she should so some someone something t tell than thank thanks that the
    their them then there these they think this those til till to told too until up us ve very want was wasn
    way we well
    were what whats when where which while who whom whose why will with would yeah yes yet you your yours
    auf das dem den der des die du ein eine es ich ist mein meine mit sind und von wann wer wie wir wo zu
    al como con cual cuando de del donde el en esta la las lo los mi para por que quien se su un una y
    au c ce comment dans est et il je l le les ma mon ou quand quel quelle qui une
    che chi da di dove e em o onde os qual quando um uma
    в где и как какая какой когда кто мы на не от с у что это я
    """.split()  # noqa: SIM905
)
# Anything but spaces, punctuation and symbols. `\w` would split Hindi words at their vowel signs.
_WORD = re.compile(
    r"[^\x00-/:-@\[-`{-¿،؛؟।\u2000-\u2bff\u3000-\u3004\u3008-\u303f\ud800-\udfff\ufe00-\ufe0f"
    r"\ufff0-\uffff\U0001f000-\U0001faff]+"
)
_ACCENTS = re.compile(r"[\u0300-\u036f\u064b-\u0652]")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between words, nor Korean before an ending.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
# Japanese endings and particles, and the commonest Chinese ones.
_GRAMMAR = re.compile(r"[\u3041-\u309f]+|什么|多少|哪里|[的是吗呢了]")


def is_question(text: str) -> bool:
    """By its form, however loosely typed: "til when", "any allergies?"."""
    return bool(PLAIN_QUESTION.match(text) or re.search(r"\?|\b(?:wh(?:at|e[nr]|ich|[oy])|how)", text, re.I))


def keywords(text: str) -> list[str]:
    """Each once and in order, in lower case and without accents."""
    if not text.isascii():
        bare = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
        text = _UNSPACED.sub(_in_pairs, bare)
    words = dict.fromkeys(_WORD.findall(text.casefold()))
    return [word[:MAX_WORD_CHARACTERS] for word in words if word not in _COMMON]


def stems(text: str) -> set[str]:
    """The beginnings of its first keywords, which is enough to tell whether two lines share a subject."""
    return {word[:4] for word in keywords(text[:2000])}


def sharing_most(text: str, lines: Sequence[str]) -> list[str]:
    """The lines that share a keyword with the text: those that share most first, and then the latest."""
    asked = stems(text)
    shared = {line: len(asked & stems(line)) for line in reversed(lines)}
    return sorted(filter(shared.__getitem__, shared), key=lambda line: -shared[line])


def _in_pairs(run: re.Match[str]) -> str:
    """Overlapping pairs of characters stand in for words."""
    parts = filter(None, _GRAMMAR.split(run[0]))
    return f" {' '.join(part[at : at + 2] for part in parts for at in range(max(len(part) - 1, 1)))} "
