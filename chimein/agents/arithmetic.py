"""The built-in calculator: exact arithmetic on fractions."""

import math
from collections import deque
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from fractions import Fraction
from functools import reduce

from chimein.agents.arithmetic_words import MAX_DIGITS, Token, looks_like_a_sum, read, too_large
from chimein.agents.delegate import Delegate
from chimein.errors import DeclinedError, DelegateError

MAX_NESTING = 50
SHOWN_DECIMALS = 10
_LIMIT = 10**MAX_DIGITS
_WORKING = Context(prec=MAX_DIGITS // 10)

_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(1, 6)
_BINDING = {"+": _SUM, "-": _SUM, "increased": _SUM, "decreased": _SUM, "^": _POWER, "of": _SIGN}
_BINDING |= dict.fromkeys(("*", "/", "mod", "off"), _PRODUCT)
_SYMBOLS = {"*": "×", "/": "÷"}
# Each verb's operator, and the words that may stand between its terms.
_VERBS = {
    "sum": ("+", ("and",)),
    "add": ("+", ("and", "to")),
    "increase": ("+", ("by",)),
    "decrease": ("-", ("by",)),
    "difference": ("-", ("and",)),
    "product": ("*", ("and", "by")),
    "quotient": ("/", ("and", "by")),
    "mean": ("+", ("and",)),
}


@dataclass(frozen=True, slots=True)
class _Term:
    """A value, and how it was reached, so that people can see how their question was read."""

    value: Fraction
    shown: str
    binding: int = _ATOM
    exact: bool = True
    percent: bool = False

    def __post_init__(self) -> None:
        if max(abs(self.value.numerator), self.value.denominator) >= _LIMIT:
            raise too_large()

    def within(self, binding: int) -> str:
        return self.shown if self.binding >= binding else f"({self.shown})"


def calculate(question: str) -> str:
    """Exact arithmetic: sums, products, division, percentages, powers and roots."""
    try:
        tokens = deque(read(question))
        term = _expression(tokens, _SUM, 0)
        if tokens:
            raise _not_arithmetic()
    except ZeroDivisionError:
        raise DelegateError("That divides by zero, so it has no answer.") from None
    except DeclinedError:
        if not looks_like_a_sum(question):
            raise
        # It looks like a sum, and an agent left to answer it would make the figure up.
        raise DelegateError("The calculator could not read that. Please put it as a plain sum.") from None
    if term.exact and (digits := _terminating(term.value)):
        return f"{term.shown} = {digits}"
    return f"{term.shown} ≈ {_rounded(term.value)}"


calculator = Delegate(
    calculate,
    name="calculator",
    examples=("What is 6172 times 384?", "What is 12% of 865?"),
    rephrasings=(
        ("We drove 915 km on 64 litres. How far is that on one litre?", "915 / 64"),
        ("I need 14 boards at 8.35 each and a saw for 29. How much in all?", "14 * 8.35 + 29"),
    ),
    idempotent=True,
)


def _expression(tokens: deque[Token], binding: int, depth: int) -> _Term:
    if depth > MAX_NESTING:
        raise DelegateError(f"The calculator nests up to {MAX_NESTING} levels deep.")
    left = _operand(tokens, depth + 1)
    while tokens:
        token = tokens[0]
        if token in ("%", "²", "³", "!", "factorial"):
            left = _after(left, tokens.popleft())
        elif token == "(" and binding <= _PRODUCT:
            left = _combine(left, "*", _expression(tokens, _SIGN, depth + 1))
        elif isinstance(token, str) and _BINDING.get(token, 0) >= binding:
            tokens.popleft()
            right_binding = _POWER if token == "^" else _BINDING[token] + 1
            left = _combine(left, token, _expression(tokens, right_binding, depth + 1))
        else:
            break
    return left


def _operand(tokens: deque[Token], depth: int) -> _Term:
    match token := tokens.popleft() if tokens else None:
        case Fraction():
            return _constant(token)
        case "(":
            inner = _expression(tokens, _SUM, depth)
            _expect(tokens, ")")
            return inner
        case "-":
            inner = _expression(tokens, _SIGN, depth)
            return replace(inner, value=-inner.value, shown=f"-{inner.within(_POWER)}", binding=_SIGN)
        case "sqrt" | "cbrt" | "square" | "cube":
            exponent = {"sqrt": "1/2", "cbrt": "1/3", "square": "2", "cube": "3"}[token]
            inner = _expression(tokens, _ATOM, depth)
            power = _combine(inner, "^", _constant(Fraction(exponent)))
            sign = {"sqrt": "√", "cbrt": "∛"}.get(token)
            return replace(power, shown=sign + inner.within(_ATOM), binding=_POWER) if sign else power
        case "twice" | "triple":
            factor = _constant(Fraction(2 if token == "twice" else 3))
            return _combine(factor, "*", _expression(tokens, _SIGN, depth))
        case "factorial":
            return _after(_expression(tokens, _ATOM, depth), token)
        case "subtract":
            taken = _expression(tokens, _PRODUCT, depth)
            _expect(tokens, "from")
            return _combine(_expression(tokens, _PRODUCT, depth), "-", taken)
        case "remainder":
            dividend = _expression(tokens, _SIGN, depth)
            _expect(tokens, "/")
            return _combine(dividend, "mod", _expression(tokens, _SIGN, depth))
        case str() if token in _VERBS:
            return _listed(token, tokens, depth)
    raise _not_arithmetic()


def _listed(verb: str, tokens: deque[Token], depth: int) -> _Term:
    """Phrases such as "the sum of 1, 2 and 3" and "divide 6 by 2"."""
    operator, joiners = _VERBS[verb]
    terms = [_expression(tokens, _SUM, depth)]
    while tokens and tokens[0] in joiners:
        tokens.popleft()
        terms.append(_expression(tokens, _SIGN, depth))
    if verb == "difference":
        terms.sort(key=lambda term: term.value, reverse=True)
    elif verb == "add":
        terms.sort(key=lambda term: term.percent)  # "Add 20% to 50" is 60.
    if len(terms) == 1 and terms[0].binding == _ATOM:
        raise _not_arithmetic()
    whole = reduce(lambda left, right: _combine(left, operator, right), terms)
    return _combine(whole, "/", _constant(Fraction(len(terms)))) if verb == "mean" else whole


def _after(term: _Term, operator: Token) -> _Term:
    if operator == "%":
        return replace(term, value=term.value / 100, shown=f"{term.within(_SIGN)}%", percent=True)
    if operator in ("²", "³"):
        return _combine(term, "^", _constant(Fraction(2 if operator == "²" else 3)))
    if term.value.denominator != 1 or term.value < 0:
        raise DelegateError("Only whole numbers from 0 up have a factorial.")
    if term.value > MAX_DIGITS:
        raise too_large()
    return _Term(Fraction(math.factorial(int(term.value))), f"{term.within(_ATOM)}!", exact=term.exact)


def _combine(left: _Term, operator: str, right: _Term) -> _Term:
    if operator == "off":
        return _combine(right, "-", left)
    operator = {"increased": "+", "decreased": "-"}.get(operator, operator)
    if operator == "of" and not left.percent and not 0 < left.value < 1:
        raise _not_arithmetic()
    if operator in ("+", "-") and right.percent and not left.percent:
        right = _combine(right, "of", left)  # "80 plus 20%" is 96.
    a, b, exact = left.value, right.value, left.exact and right.exact
    match operator:
        case "+" | "-":
            value = a + b if operator == "+" else a - b
        case "*" | "of":
            value = a * b
        case "/" | "mod":
            value = a / b if operator == "/" else a % b
        case _:
            value, is_rational = _power(a, b)
            exact = exact and is_rational
    binding = _BINDING[operator]
    symbol = _SYMBOLS.get(operator, operator)
    shown = f"{left.within(binding + (operator == '^'))} {symbol} {right.within(binding + 1)}"
    if len(shown) > 10 * MAX_DIGITS:
        raise too_large()
    return _Term(value, shown, binding, exact, left.percent and right.percent and binding == _SUM)


def _power(base: Fraction, exponent: Fraction) -> tuple[Fraction, bool]:
    """The power, and whether it is exact."""
    size = math.log10(max(abs(base.numerator), base.denominator))
    if size and abs(exponent) > MAX_DIGITS / size:
        raise too_large()
    if exponent.denominator == 1 or base == 0:
        return base**exponent.numerator, True
    if base < 0 and exponent.denominator % 2 == 0:
        raise DelegateError("An even root of a negative number is not a real number.")
    if base < 0:
        value, exact = _power(-base, exponent)
        return (-value if exponent.numerator % 2 else value), exact
    near = Fraction(_WORKING.power(_decimal(base), _decimal(exponent)))
    tidy = near.limit_denominator(10**30)
    if exponent.denominator <= 100 and tidy**exponent.denominator == base**exponent.numerator:
        return tidy, True
    if near > 10 ** (_WORKING.prec - 2 * SHOWN_DECIMALS):  # Its last digits would be made up.
        raise DelegateError("That root is too large to give accurately.")
    return near, False


def _constant(value: Fraction) -> _Term:
    digits = _terminating(value)
    return _Term(value, digits or str(value), _ATOM if digits else _PRODUCT)


def _terminating(value: Fraction) -> str | None:
    """All the decimal digits of `value`, if they end."""
    if 10 ** value.denominator.bit_length() % value.denominator:
        return None
    return f"{Context(prec=5 * MAX_DIGITS).divide(value.numerator, value.denominator):f}"


def _rounded(value: Fraction) -> str:
    digits = len(str(abs(int(value)))) + SHOWN_DECIMALS - (abs(value) < 1)
    return f"{Context(prec=digits).divide(value.numerator, value.denominator):f}"


def _decimal(value: Fraction) -> Decimal:
    return _WORKING.divide(value.numerator, value.denominator)


def _expect(tokens: deque[Token], wanted: str) -> None:
    if not tokens or tokens.popleft() != wanted:
        raise _not_arithmetic()


def _not_arithmetic() -> DeclinedError:
    return DeclinedError("The calculator could not read that as arithmetic.")
