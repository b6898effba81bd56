"""Numbers as people write them: in digits or words, with a currency sign, a scale or a unit."""

import re
import unicodedata
from dataclasses import replace
from decimal import Context
from fractions import Fraction

from chimein.agents.arithmetic_terms import CURRENCIES, MAX_DIGITS, SIGN, Term, constant, too_large

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_SMALL += " sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORD_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
WORD_VALUES |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "grand": 10**3, "k": 10**3}
_SCALES |= {"million": 10**6, "m": 10**6, "billion": 10**9, "bn": 10**9, "trillion": 10**12}
ORDINALS = {"second": 2, "third": 3, "fourth": 4, "fifth": 5, "sixth": 6, "seventh": 7, "eighth": 8}
ORDINALS |= {"ninth": 9, "tenth": 10}
_PARTS = {word: n for word, n in ORDINALS.items() if n > 2} | {"half": 2, "quarter": 4}

# The units of each kind of measure. A unit's first spelling is the one that results use.
_MEASURES = {
    "money": "$|dollar|buck|usd €|euro|eur £|quid|gbp ¥|yen ₹|rupee cents|cent pence|p|penny|pennies "
    "dimes|dime nickels|nickel",
    "length": "km|kilometre|kilometer m|metre|meter cm|centimetre|centimeter mm|millimetre|millimeter "
    "miles|mile yards|yard ft|foot|feet inches|inch",
    "weight": "kg|kilo|kilogram g|gram mg|milligram tonnes|tonne tons|ton pounds|pound|lb oz|ounce stone",
    "volume": "litres|litre|liter|l ml|millilitre|milliliter gallons|gallon pints|pint quarts|quart cups|cup "
    "tbsp|tablespoon tsp|teaspoon",
    "time": "seconds|second|sec minutes|minute|min hours|hour|hr|h days|day nights|night weeks|week "
    "fortnights|fortnight months|month years|year|yr decades|decade centuries|century",
    "data": "bits|bit bytes|byte KB|kb|kilobyte MB|mb|megabyte GB|gb|gigabyte TB|tb|terabyte",
    "energy": "kWh|kwh",
}
KINDS = {unit.split("|")[0]: kind for kind, units in _MEASURES.items() for unit in units.split()}
UNITS = {
    spelling + ending: unit.split("|")[0]
    for units in _MEASURES.values()
    for unit in units.split()
    for spelling in unit.split("|")
    for ending in (("", "s") if len(spelling) > 1 else ("",))
}


def _any_of(words: list[str]) -> str:
    return rf"(?:{'|'.join(words)})\b"


_DIGIT = _any_of(_SMALL.split()[:10])
_UNDER_100 = rf"(?:{_any_of(_TENS.split())}(?:[- ](?!zero){_DIGIT})?|{_any_of(_SMALL.split())})"
_UNDER_1000 = rf"(?:(?:{_UNDER_100} )?hundred\b(?:(?: and)? {_UNDER_100})?|{_UNDER_100})"
_LARGE = _any_of(["thousand", "million", "billion", "trillion"])
_SPELLED = (
    rf"(?:(?:{_UNDER_1000} )?{_LARGE}(?: {_UNDER_1000} {_LARGE}){{0,3}}(?:(?: and)? {_UNDER_1000})?"
    rf"|{_UNDER_1000}|(?=dozen\b))"
)
_DIGITS = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
_VULGAR = "[¼-¾⅐-⅞]"
_PART = "|".join(_PARTS)
NUMBER = re.compile(
    rf"(?:(?P<sign>[{''.join(CURRENCIES)}]) ?)?(?:"
    rf"(?P<count>\d{{1,3}}|{_UNDER_100})[- ](?P<parts>{_PART})s\b"  # two thirds
    rf"|(?:one[- ])?(?P<part>{_PART})\b|(?P<vulgar>{_VULGAR})"  # half, ½
    rf"|(?:(?P<digits>{_DIGITS})(?:e(?P<exponent>[-+]?\d++)(?![a-f]))?"  # 1,200.5, 1e6
    rf"|(?P<words>{_SPELLED})(?: point(?P<decimals>(?: {_DIGIT})+))?)"  # three point five
    # In "a million and a half", the half is not half of one.
    rf"(?:(?<!hundred)(?<!thousand)(?<!llion) and (?:a )?(?P<and_part>half|quarter|third)\b"
    rf"| ?(?P<and_vulgar>{_VULGAR}))?"
    # An "m" is a million only in a sum of money. Elsewhere it is a metre.
    rf"(?P<scales>(?: ?(?:{_LARGE}|(?:hundred|dozen|grand|k|bn)\b|(?(sign)m\b|(?!)))){{0,3}}))"
)


def number(found: re.Match[str]) -> Term:
    """The value of a match of `NUMBER`."""
    if found["parts"] or found["part"]:
        count = found["count"] or "1"
        count = int(count) if count.isdecimal() else _spelled(count)
        parts = _PARTS[found["parts"] or found["part"]]
        term = replace(constant(Fraction(count, parts), f"{count}/{parts}"), binding=SIGN)
    elif found["vulgar"]:
        term = constant(_vulgar(found["vulgar"]))
    else:
        value = _plain(found)
        if found["and_part"]:
            value += Fraction(1, _PARTS[found["and_part"]])
        if found["and_vulgar"]:
            value += _vulgar(found["and_vulgar"])
        for scale in found["scales"].split():
            value *= _SCALES[scale]
        as_typed = found[0].lstrip("".join(CURRENCIES) + " ") == found["digits"]
        term = constant(value, found["digits"] if as_typed else all_digits(value))
        if found["sign"] and not as_typed:
            term = replace(term, shown=grouped(term.shown))
    return with_unit(term, found["sign"], found["sign"]) if found["sign"] else term


def with_unit(term: Term, unit: str, spelling: str) -> Term:
    return replace(
        term, unit=unit, shown=unit + term.shown if unit in CURRENCIES else f"{term.shown} {spelling}"
    )


def grouped(figure: str) -> str:
    """The figure with commas between its thousands."""
    return re.sub(r"\d+", lambda whole: f"{int(whole[0]):,}", figure, count=1)


def all_digits(value: Fraction) -> str | None:
    """All the decimal digits of `value`, if they end."""
    if max(abs(value.numerator), value.denominator).bit_length() > 4 * MAX_DIGITS:
        raise too_large()
    if 10 ** value.denominator.bit_length() % value.denominator:
        return None
    return f"{Context(prec=6 * MAX_DIGITS).divide(value.numerator, value.denominator):f}"


def _plain(found: re.Match[str]) -> Fraction:
    if found["digits"]:
        exponent = int(found["exponent"] or 0)
        if len(found["digits"]) + abs(exponent) > MAX_DIGITS:
            raise too_large()
        return Fraction(found["digits"].replace(",", "")) * Fraction(10) ** exponent
    decimals = "".join(str(WORD_VALUES[word]) for word in (found["decimals"] or "zero").split())
    return Fraction(f"{_spelled(found['words'] or 'one')}.{decimals}")


def _vulgar(character: str) -> Fraction:
    return Fraction(unicodedata.numeric(character)).limit_denominator(10)


def _spelled(words: str) -> int:
    total = group = 0
    for word in words.replace("-", " ").split():
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            if 0 < total < _SCALES[word]:  # "one thousand two hundred million"
                total, group = 0, total + group
            total, group = total + (group or 1) * _SCALES[word], 0
        elif word != "and":
            group += WORD_VALUES[word]
    return total + group
