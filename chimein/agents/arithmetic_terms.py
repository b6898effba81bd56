"""The calculator's values, and the operations on them."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction

from chimein.errors import DelegateError

MAX_DIGITS = 1000
_LIMIT = 10**MAX_DIGITS
_WORKING_DIGITS = 80

# How tightly operators hold their operands, loosest first.
LOOSE, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)
_BINDING = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "mod": PRODUCT, "of": SIGN, "^": POWER}
_SYMBOLS = {"*": "×", "/": "÷"}

CURRENCIES = ("$", "€", "£", "¥", "₹")
THINGS = "things"
"""The unit of whatever is counted rather than measured, such as tickets or people."""


@dataclass(frozen=True, slots=True)
class Term:
    """A value between `low` and `high`, which differ only if it comes from pi or an irrational root.

    Carrying both bounds tells us how many digits of a result are certain.
    """

    low: Fraction
    high: Fraction
    shown: str
    """How the value was reached, so that people can see how their question was read."""
    binding: int = ATOM
    unit: str | None = None
    percent: bool = False

    def __post_init__(self) -> None:
        if any(max(abs(bound.numerator), bound.denominator) >= _LIMIT for bound in (self.low, self.high)):
            raise too_large()
        if len(self.shown) > 10 * MAX_DIGITS:
            raise too_large()

    @property
    def exact(self) -> bool:
        return self.low == self.high

    @property
    def whole(self) -> bool:
        return self.exact and self.low.denominator == 1

    def within(self, binding: int) -> str:
        return self.shown if self.binding >= binding else f"({self.shown})"


_PI = Fraction("3.14159265358979323846264338327950288419716939937510")
PI = Term(_PI, _PI + Fraction(1, 10**50), "π")


def constant(value: Fraction | int, shown: str | None = None) -> Term:
    value = Fraction(value)
    is_ratio = shown is None and value.denominator != 1
    return Term(value, value, shown or str(value), SIGN if is_ratio else ATOM)


def negated(term: Term) -> Term:
    return replace(term, low=-term.high, high=-term.low, shown=f"-{term.within(POWER)}", binding=SIGN)


def percentage(term: Term) -> Term:
    return Term(term.low / 100, term.high / 100, f"{term.within(SIGN)}%", percent=True)


def factorial(term: Term) -> Term:
    if not term.whole or term.low < 0 or term.unit:
        raise DelegateError("Only whole numbers from 0 up have a factorial.")
    if term.low > MAX_DIGITS:
        raise too_large()
    return replace(constant(math.factorial(int(term.low)), f"{term.within(ATOM)}!"), binding=POWER)


def combine(left: Term, operator: str, right: Term) -> Term:
    binding = _BINDING[operator]
    if binding == SUM and right.percent and not left.percent:
        right = combine(right, "of", left)  # "80 plus 20%" is 96.
    unit = _unit(left.unit, operator, right.unit)
    low, high = _bounds(left, operator, right)
    if not (left.exact and right.exact) and low != high:  # Otherwise the bounds grow ever longer.
        low, high = Fraction(_decimal(low, ROUND_FLOOR)), Fraction(_decimal(high, ROUND_CEILING))
    first = left.within(ATOM if operator == "^" else binding)
    second = right.within(ATOM if operator == "^" else binding + 1)
    if operator == "/" and right.binding == SIGN:
        second = f"({right.shown})"
    shown = f"{first}^{second}" if operator == "^" else f"{first} {_SYMBOLS.get(operator, operator)} {second}"
    percent = left.percent and right.percent and binding == SUM
    return Term(low, high, shown, PRODUCT if operator == "of" else binding, unit, percent)


def _unit(left: str | None, operator: str, right: str | None) -> str | None:
    """The result's unit, where it is plain. Areas and rates get none."""
    named = {unit for unit in (left, right) if unit}
    if operator == "^" and named:
        raise DelegateError("I can't tell whether the power is of the number or of its unit.")
    if operator in ("+", "-", "mod"):
        if len(named) > 1 or (left == "hours" and not right):  # "2 hours + 30" may mean minutes.
            raise DelegateError("I can't add or subtract amounts that are in different units.")
        return left or right
    if operator == "/":
        is_price = left in CURRENCIES and right not in CURRENCIES
        return left if is_price or right in (None, THINGS) else None
    measures = [unit for unit in (left, right) if unit and unit != THINGS]
    money = [unit for unit in measures if unit in CURRENCIES]
    return (money or measures)[0] if len(money or measures) == 1 else None


def _bounds(left: Term, operator: str, right: Term) -> tuple[Fraction, Fraction]:
    """Away from zero each operation only rises or only falls, so its extremes are at the operands' bounds."""
    pairs = [(a, b) for a in {left.low, left.high} for b in {right.low, right.high}]
    if operator in ("/", "mod") and right.low <= 0 <= right.high:
        raise ZeroDivisionError if right.exact else imprecise()
    match operator:
        case "+":
            values = [a + b for a, b in pairs]
        case "-":
            values = [a - b for a, b in pairs]
        case "*" | "of":
            values = [a * b for a, b in pairs]
        case "/":
            values = [a / b for a, b in pairs]
        case "mod":
            if len({a // b for a, b in pairs}) > 1:
                raise imprecise()
            values = [a % b for a, b in pairs]
        case _:
            if (not left.exact and left.low <= 0 <= left.high) or (left.low < 0 and not right.exact):
                raise imprecise()
            values = [bound for a, b in pairs for bound in _power(a, b)]
    return min(values), max(values)


def _power(base: Fraction, exponent: Fraction) -> list[Fraction]:
    """The power if it is rational, and otherwise a bound on each side of it."""
    digits = math.log10(max(abs(base.numerator), base.denominator)) * min(abs(exponent.numerator), 10**9)
    if base in (0, 1) or (exponent.denominator == 1 and digits < MAX_DIGITS):
        return [base**exponent.numerator]
    if base < 0 and exponent.denominator % 2 == 0:
        raise DelegateError("An even root of a negative number is not a real number.")
    if base < 0:
        return [-bound if exponent.numerator % 2 else bound for bound in _power(-base, exponent)]
    magnitude = math.log10(base.numerator) - math.log10(base.denominator)
    if abs(exponent) > 10**5 or abs(magnitude * exponent) > MAX_DIGITS:
        raise too_large()
    near = Fraction(Context(prec=_WORKING_DIGITS).power(_decimal(base), _decimal(exponent)))
    tidy = near.limit_denominator(10**30)
    can_check = exponent.denominator <= 100 and digits < 10 * MAX_DIGITS
    if can_check and tidy**exponent.denominator == base**exponent.numerator:
        return [tidy]
    # Rounding the base and the exponent spoils at most six digits of a power of the size allowed above.
    error = near / 10 ** (_WORKING_DIGITS - 10)
    return [near - error, near + error]


def _decimal(value: Fraction, rounding: str | None = None) -> Decimal:
    return Context(_WORKING_DIGITS, rounding).divide(value.numerator, value.denominator)


def too_large() -> DelegateError:
    return DelegateError(f"That is too large: I stop at {MAX_DIGITS:,} digits.")


def imprecise() -> DelegateError:
    return DelegateError("I can't work that out accurately enough to give a figure.")
