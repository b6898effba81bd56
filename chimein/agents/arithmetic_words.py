"""Reads a question in English words or symbols as a row of numbers and operators."""

import re
from fractions import Fraction

from chimein.errors import DeclinedError, DelegateError

MAX_QUESTION = 2000
MAX_DIGITS = 1000

Token = Fraction | str

# Each operator's spellings, as patterns. Where one begins like another, the longer comes first.
_OPERATORS = {
    "^": r"\*\*|\^|(?:raised )?to the power(?: of)?|raised to(?: the)?|to the",
    "*": r"[*×·]|x|times|multiplied (?:by|with)",
    "/": r"[/÷]|divided by|over",
    "+": r"\+|plus|added to",
    "-": r"[-−–]|minus|negative|take away",
    "mod": r"modulo|mod",
    "%": r"%|per ?cent(?:age)?",
    "²": r"²|squared",
    "³": r"³|cubed",
    "!": r"!(?=\s*(?:$|[-+*×/÷)?=]|\s\w))",
    "factorial": r"factorial(?: of)?",
    "sqrt": r"√|sqrt(?: of)?|square root(?: of)?",
    "cbrt": r"∛|cube root(?: of)?",
    "square": r"square(?: of)?",
    "cube": r"cube(?: of)?",
    "twice": r"twice|double",
    "triple": r"triple",
    "sum": r"sum(?: of)?|total of|add up",
    "add": r"add",
    "product": r"product of|multiply",
    "difference": r"difference (?:between|of)",
    "quotient": r"quotient of|divide|split",
    "subtract": r"subtract",
    "mean": r"(?:average|mean) of",
    "remainder": r"remainder (?:of|when)",
    "increased": r"increased by",
    "decreased": r"(?:decreased|reduced) by",
    "off": r"off(?: of)?",
    "of": r"of|(?:tip|tax|vat) on",
    "from": r"from",
    "increase": r"increase",
    "decrease": r"decrease|reduce",
    "and": r"and|with|,(?= ?[-−\d])",
    "by": r"by|between|among",
    "to": r"to",
    "(": r"[(\[]",
    ")": r"[)\]]",
}
_FILLER = (
    r"(?:result|value|answer) (?:of|to|for)|what['’]?s|what|how much|how many|thanks|thank you|"
    r"work out|tell me|give me|can you|"
    r"could you|do (?:you|i|we) get|if you|when you|equal to|equals?|is|are|does|makes?|the|an?|please|"
    r"calculate|compute|evaluate|find|exactly|exact|dollars?|euros?|pounds?|[$€£¥?=:,.\s]"
)
_SMALL = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"]
_SMALL += ["twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_UNITS = {word: value for value, word in enumerate(_SMALL)} | {
    word: 20 + 10 * n for n, word in enumerate(_TENS)
}
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "eighth": 8, "tenth": 10}


def _whole_words(spellings: str) -> str:
    """Matches where neither end of the match splits a word."""
    inside_word = "(?<=[a-z])[a-z]"
    return f"(?!{inside_word})(?:{spellings})(?!{inside_word})"


_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
_UNIT, _SCALE = _whole_words("|".join(_UNITS)), _whole_words("|".join(_SCALES))
_NUMBER = re.compile(
    rf"(?P<digits>{_DIGITS})(?:e(?P<exponent>[-+]?\d+)|(?:st|nd|rd|th)(?: power)?)?(?P<scales>(?: {_SCALE})*)"
    rf"|(?P<words>(?:{_UNIT}|{_SCALE})(?:[- ]{_UNIT}| {_SCALE}(?: and(?= {_UNIT}))?)*)"
)
_PART = re.compile(rf"(?:({_UNIT})[- ])?({'|'.join(_PARTS)})s?(?: of\b|\b)")
# Written tight and set off by spaces, as in "6 divided by 1/2", a fraction is one number.
_SHARE = re.compile(r"(?<!\S)(\d{1,9})/(\d{1,9})(?=[?.,]?(?: |$))")
_ORDINALS = ["second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_ORDINAL_POWER = re.compile(rf"to the ({'|'.join(_ORDINALS)})\b(?: power)?")
_EXCLAMATION = re.compile(r"^([^!]*\b(?:times|plus|minus|by|of|over|squared|cubed)\b[^!]*)![!?]*$")
_A_NUMBER = re.compile(rf"\d[\d,.]*|(?!one)(?:{_UNIT}|{_SCALE}|{_whole_words('half')})")
_OPERATOR = re.compile("|".join(f"({_whole_words(spellings)})" for spellings in _OPERATORS.values()))
_SKIPPED = re.compile(_whole_words(_FILLER))
# A model often ends its question with an answer of its own, which is just what cannot be trusted.
_GUESS = re.compile(r"(?<=[\d)%]) ?[=≈] ?[-$€£]?\d[^=]*$")
_PERCENT_OF_WHAT = re.compile(r"what per ?cent(?:age)? of (?P<whole>.+) is (?P<part>[^?]+)\??")
_IS_WHAT_PERCENT = re.compile(r"(?P<part>.+) (?:is what|as a) per ?cent(?:age)? of (?P<whole>[^?]+)\??")


def read(question: str) -> list[Token]:
    """Any word that is not understood declines the question: skipping it could change the meaning."""
    if len(question) > MAX_QUESTION:
        raise DelegateError(f"The calculator takes questions of up to {MAX_QUESTION:,} characters.")
    text = " ".join(question.lower().split())
    text = _GUESS.sub("", text)
    text = _ORDINAL_POWER.sub(lambda power: f"^ {_ORDINALS.index(power[1]) + 2}", text)
    text = text if "factorial" in text else _EXCLAMATION.sub(r"\1", text)
    text = re.sub(r"\bhalf an? (?=\w)", "half of ", text)
    if share := _PERCENT_OF_WHAT.fullmatch(text) or _IS_WHAT_PERCENT.fullmatch(text):
        text = f"100 * ({share['part']}) / ({share['whole']})"
    if unclear := re.search(r"\d+,(?!\d{3}(?!\d))\d+|\d{4,},\d+|\b0,\d+", text):
        raise DelegateError(f"{unclear[0]} is ambiguous. Write decimals with a point, as in 1.5.")
    tokens: list[Token] = []
    at = 0
    while at < len(text):
        if found := _PART.match(text, at):
            tokens += [Fraction(_UNITS[found[1] or "one"], _PARTS[found[2]])]
            tokens += ["of"] if found[0].endswith(" of") else []
        elif found := _SHARE.match(text, at):
            whole = [tokens.pop(), "+"] if tokens and _is_whole_part(tokens[-1], found) else []
            tokens += ["(", *whole, Fraction(found[1]), "/", Fraction(found[2]), ")"]
        elif found := _NUMBER.match(text, at):
            tokens.append(_number(found))
        elif found := _OPERATOR.match(text, at):
            tokens.append(list(_OPERATORS)[(found.lastindex or 1) - 1])
        elif not (found := _SKIPPED.match(text, at)):
            raise DeclinedError(
                f"That is not plain arithmetic: the calculator stopped at {text[at:].split()[0]!r}."
            )
        at = found.end()
    return tokens


def _is_whole_part(before: Token, share: re.Match[str]) -> bool:
    """Whether `before` and the fraction after it are a mixed number, such as "2 1/2"."""
    if isinstance(before, str):
        return False
    if before.denominator != 1 or int(share[1]) >= int(share[2]):
        raise DeclinedError(f"The calculator found no operator before {share[0]}.")
    return True


def _number(found: re.Match[str]) -> Fraction:
    if found["words"]:
        return Fraction(_spelled(re.findall(r"[a-z]+", found["words"].replace(" and", ""))))
    exponent = int(found["exponent"] or 0)
    if len(found["digits"]) + abs(exponent) > MAX_DIGITS:
        raise too_large()
    value = Fraction(found["digits"].replace(",", "")) * Fraction(10) ** exponent
    for scale in found["scales"].split():
        value *= _SCALES[scale]
    return value


def _spelled(words: list[str]) -> int:
    total = group = 0
    for word in words:
        if word in _SCALES and _SCALES[word] < 1000:
            group = (group or 1) * _SCALES[word]
        elif word in _SCALES:
            if 0 < total < _SCALES[word]:  # "a thousand million"
                total, group = 0, total + group
            total, group = total + (group or 1) * _SCALES[word], 0
        elif group % 100 and (group % 10 or group % 100 < 20 or _UNITS[word] > 9):  # "nineteen eighty"
            raise DeclinedError(f"The calculator cannot read {' '.join(words)!r} as one number.")
        else:
            group += _UNITS[word]
    return total + group


def looks_like_a_sum(question: str) -> bool:
    return len(_A_NUMBER.findall(question.lower())) >= 2


def too_large() -> DelegateError:
    return DelegateError(f"That is too large: the calculator stops at {MAX_DIGITS:,} digits.")
