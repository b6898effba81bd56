"""The built-in calculator: it takes a person's own words, and is right or refuses."""

import math
import re
from fractions import Fraction

from chimein.agents.arithmetic_grammar import Sum, work_out
from chimein.agents.arithmetic_numbers import all_digits, grouped
from chimein.agents.arithmetic_question import UnreadableError, refusal, the_sum
from chimein.agents.arithmetic_terms import CURRENCIES, THINGS, Term, imprecise
from chimein.agents.arithmetic_words import tokens_of
from chimein.agents.delegate import Delegate
from chimein.errors import DeclinedError, DelegateError

MAX_QUESTION = 2000
SHOWN_DIGITS = 10
"""The decimal places of a result that does not end, or its significant digits if it is below 1."""


def calculate(question: str) -> str:
    """Exact arithmetic: sums, products, division, percentages, averages, powers and roots."""
    tokens = list(tokens_of(question[:MAX_QUESTION]))
    try:
        if len(question) <= MAX_QUESTION:
            return _answer(work_out(the_sum(tokens)))
        error = refusal(tokens) and DelegateError(f"I take sums of up to {MAX_QUESTION:,} characters.")
    except ZeroDivisionError:
        error = DelegateError("That divides by zero, so it has no answer.")
    except UnreadableError:
        error = refusal(tokens)
    raise error or DeclinedError("That is not arithmetic.")


calculator = Delegate(
    calculate,
    name="calculator",
    examples=("What is 6172 times 384?", "What is 12% of 865?", "Split $140 five ways"),
    idempotent=True,
)


def _answer(asked: Sum) -> str:
    term = asked.term
    low, high = (bound * (100 if term.percent else 1) for bound in (term.low, term.high))
    is_money = term.unit in CURRENCIES and abs(low) >= Fraction(1, 10)
    digits = all_digits(low) if term.exact else None
    if asked.places is not None:
        figure = _rounded(low, high, asked.places)
        result = f"{'=' if term.exact and Fraction(figure) == low else '≈'} {_written(figure, term)}"
    elif digits is None or len(digits.partition(".")[2]) > 2 * SHOWN_DIGITS:
        result = (
            f"≈ {_written(_rounded(low, high, 2), term) if is_money else _approximately(low, high, term)}"
        )
    elif is_money and (low * 100).denominator != 1:
        result = f"= {_written(digits, term)}, or about {_written(_rounded(low, high, 2), term)}"
    else:
        result = f"= {_written(_rounded(low, high, 2) if is_money and '.' in digits else digits, term)}"
    return f"{_verdict(term, asked.claim)}{term.shown} {result}"


def _verdict(term: Term, claim: Term | None) -> str:
    if claim is None:
        return ""
    if term.exact and term.low == claim.low:
        return "Yes, "
    places = len("".join(re.findall(r"\.(\d+)", claim.shown))) + 2 * claim.percent
    is_rounded = (places or not term.exact) and abs(term.low - claim.low) <= Fraction(1, 2 * 10**places)
    return "Roughly: " if is_rounded else "No, "


def _approximately(low: Fraction, high: Fraction, term: Term) -> str:
    if low <= 0 <= high:
        if high - low > Fraction(1, 10**30):
            raise imprecise()
        return _written("0", term)
    magnitude = math.floor(math.log10(abs(low.numerator)) - math.log10(low.denominator))
    if magnitude < -SHOWN_DIGITS or (not term.exact and magnitude > 3 * SHOWN_DIGITS):
        scale = Fraction(10) ** magnitude
        return _written(f"{_rounded(low / scale, high / scale, SHOWN_DIGITS)} × 10^{magnitude}", term)
    figure = _rounded(low, high, SHOWN_DIGITS - min(magnitude + 1, 0))
    return _written(figure.rstrip("0").rstrip("."), term)


def _rounded(low: Fraction, high: Fraction, places: int) -> str:
    """Halves go away from zero, as at school. Both bounds must round alike, or a digit would be a guess."""
    scale = Fraction(10) ** places
    steps = {
        math.floor(abs(bound) * scale + Fraction(1, 2)) * (1 if bound > 0 else -1) for bound in (low, high)
    }
    if len(steps) > 1:
        raise imprecise()
    whole, _, decimals = (all_digits(steps.pop() / scale) or "").partition(".")
    return f"{whole}.{decimals:0<{places}}" if places > 0 else whole


def _written(figure: str, term: Term) -> str:
    """The figure with its unit, and with commas between thousands if the question had them."""
    if re.search(r"\d,\d", term.shown) or term.unit in CURRENCIES:
        figure = grouped(figure)
    if term.percent:
        return f"{figure}%"
    if term.unit in CURRENCIES:
        return f"-{term.unit}{figure[1:]}" if figure.startswith("-") else f"{term.unit}{figure}"
    if term.unit is None or term.unit == THINGS or (figure == "1" and term.unit.endswith("s")):
        return figure
    return f"{figure} {term.unit}"
