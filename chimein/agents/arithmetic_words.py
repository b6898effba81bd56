"""Cuts a question into tokens: numbers, operators, and everything else."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from chimein.agents.arithmetic_numbers import NUMBER, ORDINALS, number
from chimein.agents.arithmetic_terms import PI, Term, constant


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    """An operator's name, or one of these:

    `number`; `word`, for anything unknown; `mark`, for punctuation; `code`, for a date, time, phone number or
    version; `unclear`, for digits that can be read in two ways.
    """
    text: str
    term: Term = PI
    """The value, for the kinds that have one."""
    tight: bool = False
    """Whether it follows the token before with no space."""


_IT = "(?: it| that)?"
_PERCENT = r"(?:%|per ?cent(?:age)?)"
# Each operator's spellings, as patterns. Where one begins like another, the longer comes first.
_OPERATORS = {
    # Idioms come first, so that the "one" of "quick one" is not read as a number.
    "word": r"(?:quick|another|this|last|easy|hard|next) (?:one|sum)|one more|one sec|double[- ]check|"
    r"(?:comes?|works?|adds?) (?:out|up)? ?(?:to|at)|work(?:ing)? out|figure out|in (?:total|all)|"
    r"(?:result|value|answer|cost) (?:of|to|for)|off the top of your head|real quick|by the way|of us|"
    r"thanks a lot|\+\+",
    "what percent": rf"(?:is )?what {_PERCENT}|as an? {_PERCENT}(?= of)",
    "as percent": rf"(?:as an?|as|in|to an?|to) {_PERCENT}",
    "as decimal": r"(?:as an?|as|in) decimal",
    "percent change": rf"{_PERCENT} (?:change|increase|decrease|drop|rise)(?: is it)? from",
    "goes into": r"(?:go|goes|fits?) in(?:to)?",
    "how often": r"how many times (?:does|do|will|can)",
    "round": r"round(?:ed)?(?: off)?",
    "^": r"\*\*|\^|(?:raised )?to the power(?: of)?|raised to",
    "*": r"[*×·✕✖⋅]|x|times(?: by)?|multiplied (?:by|with)",
    "lots of": r"(?:lots|groups|sets|packs|packets|boxes|bags|crates|cases|rows|teams|tables|payments) of",
    "/": r"[/÷⁄∕]|d[ie]vided by|out of",
    "over": r"over",
    "+": r"\+|plus|added to",
    "-": r"[-−–]|minus|negative|take away",
    "mod": r"modulo|mod",
    "%": rf"{_PERCENT}(?: (?:sales )?(?:tip|tax|vat|gst|gratuity|service(?: charge)?|commission|interest))?",
    "squared": r"squared",
    "cubed": r"cubed",
    "!": r"!+",
    "factorial": r"factorial(?: of)?",
    "sqrt": r"√|sqrt(?: of)?|(?:square |sq )?root(?: of)?",
    "cbrt": r"∛|cbrt|cubed? root(?: of)?",
    "square": rf"square(?: of)?{_IT}",
    "cube": rf"cube(?: of)?{_IT}",
    "double": rf"twice|double{_IT}",
    "triple": rf"triple{_IT}",
    "halve": rf"halve{_IT}|halved",
    "sum": r"sum(?: of| up)?|total (?:of|up)|add (?:these |them |those )?(?:up|together)",
    "add": r"add",
    "multiply": rf"product of|multiply{_IT}",
    "difference": r"difference (?:between|of)",
    "divide": rf"quotient of|d[ie]vided?{_IT}",
    "split": rf"(?:split|shared?){_IT}",
    "subtract": r"subs?t?ract|deduct|take(?: off)?",
    "average": r"(?:average|avg|mean) of|average|avg",
    "remainder": r"remainder (?:of|when)",
    "more than": r"more than",
    "less than": r"(?:less|fewer) than",
    "less": r"less",
    "increased": r"increased by",
    "decreased": r"(?:decreased|reduced) by",
    "increase": r"increase",
    "decrease": r"decrease|reduce",
    "off": r"off(?: of)?",
    "discount": r"discount",
    "each": r"each|apiece|(?:per|a) (?:person|head)",
    "ways": r"ways",
    "from": r"(?:away )?from",
    "between": r"between|among(?:st)?|across",
    "=": r"[=≈]=?|equal to|equals?|makes?|is",
    "(": r"[(\[]",
    ")": r"[)\]]",
    ",": r",",
    "mark": r"[?.:;…—]+",
    "at": r"at|@",
    **{word: word for word in ("of", "on", "and", "with", "by", "into", "to", "then")},
}
_INSIDE_A_WORD = "(?<=[a-z])[a-z']"
_OPERATOR = re.compile("|".join(f"({each})(?!{_INSIDE_A_WORD})" for each in _OPERATORS.values()))
_KINDS = list(_OPERATORS)

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_CODE = re.compile(
    rf"(?:(?:1[5-9]|2[01])\d\d([-/]){_DAY}\1{_DAY}|{_DAY}([-/]){_DAY}\2(?:1[5-9]|2[01])\d\d)(?!\d)"
    rf"|{_MONTH} \d{{1,4}}(?!\d)(?:st|nd|rd|th)?|{_DAY}(?:st|nd|rd|th)? (?:of )?{_MONTH}"
    r"|\d{1,2}(?::\d\d){1,2}(?: ?[ap]m\b)?|\d{1,2}(?:\.\d\d)? ?(?:[ap]m\b|o'?clock)"
    r"|(?:\d{3}-|\(\d{3}\) ?)\d{3}-\d{4}(?!\d)|1-\d{3}-\d{3}-\d{4}"  # Phone numbers.
    r"|0\d++(?:[-/]\d++)*|0x[\da-f]++"  # No quantity begins with a zero.
    r"|v\d++(?:\.\d++)*|\d++(?:\.\d++){2,}"
)
_UNCLEAR = re.compile(
    r"(?<![-/])(?:\d{3}-\d{4}|(?:19|20)\d\d-[0-3]\d"  # A phone number or a season, or a subtraction.
    r"|[1-9]\d{0,2}(?: \d{3}){1,4}"  # One number, or several.
    rf"|{_DAY}([-/]){_DAY}\1\d\d)(?![-/.]?\d)"  # A date, or two operations.
)
_COMMAS = re.compile(r"\d++(?:[.,]\d++)++")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
# Written tight and set off by spaces, as in "6 divided by 1/2", a fraction is one number.
_FRACTION = re.compile(r"(?:(?<!\S)|(?<= -))(\d{1,9})/([1-9]\d{0,8})(?:(?:rd|th)s?)?(?=[?.,!]?(?: |$))")
_ORDINAL = rf"(?:(?P<digits>\d{{1,9}})(?:st|nd|rd|th)?|(?P<word>{'|'.join(ORDINALS)}))"
_NTH_POWER = re.compile(rf"(?:raised )?to the {_ORDINAL}\b(?![.,]\d)(?: power)?")
_NTH_ROOT = re.compile(rf"(?=\d{{1,9}}[a-z]|[a-z]){_ORDINAL} root(?: of)?")
_SUPERSCRIPT = re.compile("⁻?[⁰¹²³⁴-⁹]+")
_PLACES = {"whole number": 0, "integer": 0, "dollar": 0, "euro": 0, "pound": 0, "cent": 2, "penny": 2}
_PLACES |= {"ten": -1, "hundred": -2, "thousand": -3, "tenth": 1, "hundredth": 2}
_PLACES |= {"one": 1, "two": 2, "three": 3, "four": 4}
_ROUNDING = re.compile(
    rf"to (?:the )?nearest ({'|'.join(_PLACES)})\b"
    r"|to (\d\d?|one|two|three|four) ?(?:decimal places?|decimals?|places?|dp)\b"
)
_WORD = re.compile(r"[^\W\d_⁰¹²³⁴-⁹¼-¾]++(?:'[a-z]++)?|.")
_EMOTICON = re.compile(r"(?<!\S)[:;=]-?[()dp](?!\S)")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_RESPELLED = _FULL_WIDTH | str.maketrans({"’": "'", "\ufe0f": None} | dict.fromkeys('`"“”', " "))


def tokens_of(question: str) -> Iterator[Token]:
    text = " ".join(_EMOTICON.sub("", question.lower().translate(_RESPELLED)).split())
    text = re.sub(r"\bhalf (?=an? \w|the \w)", "half of ", text)
    at = 0
    while at < len(text):
        tokens = _next(text, at)
        yield replace(tokens[0], tight=at > 0 and text[at - 1] != " ")
        yield from tokens[1:]
        at += len(tokens[0].text)
        at += text.startswith(" ", at)


def _next(text: str, at: int) -> list[Token]:
    """The tokens for what stands at `at`. The first of them holds all the text that was read."""
    if found := _CODE.match(text, at):
        return [Token("code", found[0])]
    if found := _UNCLEAR.match(text, at):
        return [Token("unclear", found[0])]
    if (found := _COMMAS.match(text, at)) and "," in found[0] and not _THOUSANDS.fullmatch(found[0]):
        return [Token("unclear", found[0])]
    if found := _FRACTION.match(text, at):
        ratio = Fraction(int(found[1]), int(found[2]))
        return [Token("fraction", found[0], replace(constant(ratio), shown=f"{found[1]}/{found[2]}"))]
    if found := _ROUNDING.match(text, at):
        places = found[1] or found[2]
        return [Token("places", found[0], constant(int(_PLACES.get(places, places))))]
    if found := _NTH_POWER.match(text, at):
        return [Token("^", found[0]), Token("number", "", _nth(found))]
    if found := _NTH_ROOT.match(text, at):
        return [Token("root", found[0], _nth(found))]
    if found := _SUPERSCRIPT.match(text, at):
        exponent = unicodedata.normalize("NFKC", found[0]).replace("−", "-")
        return [Token("superscript", found[0], constant(int(exponent)))]
    if found := _OPERATOR.match(text, at):
        return [Token(_KINDS[(found.lastindex or 1) - 1], found[0])]
    if (found := NUMBER.match(text, at)) and found[0]:
        return [Token("number", found[0], number(found))]
    found = _WORD.match(text, at)
    assert found  # Its last choice is any character.
    return [Token("number" if found[0] in ("pi", "π") else "word", found[0])]


def _nth(found: re.Match[str]) -> Term:
    return constant(int(found["digits"] or ORDINALS[found["word"]]))
