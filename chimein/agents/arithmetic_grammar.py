"""Works out a sum from its tokens. Every token must find its place, or the sum is unreadable."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

from chimein.agents import arithmetic_terms as terms
from chimein.agents.arithmetic_numbers import all_digits
from chimein.agents.arithmetic_question import UnreadableError, ambiguous
from chimein.agents.arithmetic_terms import ATOM, LOOSE, POWER, PRODUCT, SIGN, SUM, Term, combine, constant
from chimein.agents.arithmetic_words import Token
from chimein.errors import DelegateError

MAX_NESTING = 50

_INFIX = {"^": POWER, "of": SIGN, "lots of": SIGN, "on": LOOSE}
_INFIX |= dict.fromkeys(("+", "-", "less", "increased", "decreased", "more than", "less than"), SUM)
_INFIX |= dict.fromkeys(("*", "/", "over", "mod", "off", "at"), PRODUCT)
_SAME_AS = {"less": "-", "increased": "+", "decreased": "-", "over": "/", "on": "of"}
_SAME_AS |= {"at": "*", "lots of": "*"}
_REVERSED = {"off": "-", "more than": "+", "less than": "-"}
# Each verb's operator, and the words that may stand between its terms.
_VERBS = {
    "sum": ("+", ("and", ",")),
    "average": ("+", ("and", ",")),
    "add": ("+", ("and", ",", "to", "on", "with")),
    "multiply": ("*", ("and", ",", "by", "with")),
    "increase": ("+", ("by",)),
    "decrease": ("-", ("by",)),
    "difference": ("-", ("and",)),
    "divide": ("/", ("and", "by", "between")),
}
# What these words do to the value that follows them, or to the result so far.
_FUNCTIONS = {"double": ("*", 2), "triple": ("*", 3), "halve": ("/", 2), "square": ("^", 2), "cube": ("^", 3)}
_STEPS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "split": "/"}
_ROOTS = {"sqrt": (2, "√"), "cbrt": (3, "∛")}
_END = Token("end", "")


@dataclass(frozen=True, slots=True)
class Sum:
    term: Term
    places: int | None = None
    """The decimal places that were asked for."""
    claim: Term | None = None
    """The result that the person gave, for us to check."""


def work_out(tokens: Sequence[Token]) -> Sum:
    return _Parser(tokens).question()


class _Parser:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = deque(tokens)
        self.depth = 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[ahead] if ahead < len(self.tokens) else _END

    def take(self, *kinds: str) -> Token | None:
        return self.tokens.popleft() if self.peek().kind in kinds else None

    def expect(self, *kinds: str) -> Token:
        if not (token := self.take(*kinds)):
            raise UnreadableError
        return token

    def question(self) -> Sum:
        if len(self.tokens) == 1 + (self.peek().kind == "-") and self.tokens[-1].kind != "fraction":
            raise UnreadableError  # A number alone is no sum.
        must_round = self.take("round")
        term = self.proportion()
        self.take(",")
        if self.take("as percent"):
            term = replace(term, percent=True)
        elif self.take("as decimal"):
            term = replace(term, percent=False)
        elif term.percent and term.binding == ATOM:
            raise UnreadableError
        must_round = self.take("round") or must_round
        places = self.take("places") or (must_round and Token("places", "", constant(0)))
        claim = self.expression(SIGN) if not places and self.take("=") else None
        if self.tokens or (claim and (_is_plain(term) or not _is_plain(claim))):
            raise UnreadableError
        return Sum(term, int(places.term.low) if places else None, claim)

    def proportion(self) -> Term:
        """The questions that ask what one amount is of another, and otherwise any sum."""
        if self.take("percent change"):
            old, _, new = self.expression(SUM), self.expect("to"), self.expression(SUM)
            return replace(combine(combine(new, "-", old), "/", old), percent=True)
        if self.take("how often"):
            part, _, whole = self.expression(SUM), self.expect("goes into"), self.expression(SUM)
            return combine(whole, "/", part)
        if not self.take("what percent"):
            part = self.steps()
            if not self.take("what percent"):
                return part
            _, whole = self.expect("of"), self.expression(SUM)
        elif self.take("of"):
            whole, _, part = self.expression(SUM), self.expect("="), self.expression(SUM)
        else:
            _, part = self.expect("="), self.expression(POWER)
            _, whole = self.expect("of", "/"), self.expression(SUM)
        return replace(combine(part, "/", whole), percent=True, unit=None)

    def steps(self) -> Term:
        """A sum, and what is then done to its result: "80 with a 15% tip, split 4 ways"."""
        term = self.expression(LOOSE)
        while (pause := self.next_step()) is not None:
            for _ in range(pause):
                self.tokens.popleft()
            kind = self.tokens.popleft().kind
            if kind in _FUNCTIONS:
                term = _apply(kind, term)
            elif kind == "with":
                change = self.expression(SIGN)
                if not change.percent:
                    raise UnreadableError
                term = combine(term, "-" if self.take("off", "discount") else "+", change)
            elif kind in ("split", "divide"):
                term = self.shared(term, kind)
            else:
                if kind == "multiply":
                    self.take("by")
                operator = _STEPS.get(kind, kind)
                term = combine(term, operator, self.expression(PRODUCT if operator in "+-" else SIGN))
        return term

    def next_step(self) -> int | None:
        """How many tokens, such as ", and then", stand before a further step. None if there is no step."""
        pause = 0
        for kind in (",", "and", "then"):
            pause += self.peek(pause).kind == kind
        following = self.peek(pause)
        is_sign = following.text in ("-", "−", "–", "negative")
        is_operator = pause and following.kind in ("+", "-", "*", "/") and not is_sign
        is_step = following.kind in (*_STEPS, *_FUNCTIONS, "with") and not (
            following.kind in _FUNCTIONS and self.peek(pause + 1).kind == "number"
        )
        return pause if is_step or is_operator else None

    def shared(self, amount: Term, verb: str) -> Term:
        joiner = self.take("by", "between", "into")
        shares = self.expression(SIGN)
        ways = self.take("ways")
        # "Divide 3 into 12" means 12 ÷ 3 to some people, and 3 ÷ 12 to others.
        is_unclear = verb == "divide" and joiner and joiner.kind == "into" and not shares.unit
        if is_unclear or not (joiner or ways or verb == "divide"):
            raise UnreadableError
        return combine(amount, "/", shares)

    def expression(self, binding: int) -> Term:
        if self.depth >= MAX_NESTING:
            raise DelegateError(f"That nests too deeply: I stop at {MAX_NESTING} levels.")
        self.depth += 1
        left = self.operand()
        while True:
            token, after = self.peek(), self.peek(1)
            if (
                token.kind == "%"
                and token.text == "%"
                and after.kind == "number"
                and token.tight == after.tight
            ):
                token = Token("mod", "%")
            if token.kind in ("%", "squared", "cubed", "superscript", "!", "factorial"):
                left = _after(left, self.tokens.popleft())
            elif token.kind == "(" and binding <= PRODUCT and not left.unit:
                left = combine(left, "*", self.expression(SIGN))
            elif token.kind == "discount" and after.kind == "on":
                self.tokens.popleft()
            elif token.kind == "off" and after.kind not in ("number", "fraction", "("):
                break
            elif _INFIX.get(token.kind, -1) >= binding:
                if token.text == "x" and token.tight and after.kind == "-":
                    raise UnreadableError  # "2x - 3" is algebra.
                self.tokens.popleft()
                right = self.expression(POWER if token.kind == "^" else _INFIX[token.kind] + 1)
                left = _joined(left, token.kind, right)
            else:
                break
        self.depth -= 1
        return left

    def operand(self) -> Term:
        token = self.tokens.popleft() if self.tokens else _END
        match token.kind:
            case "number" if self.peek().kind == "fraction":  # "2 1/2"
                part = self.tokens.popleft().term
                if not token.term.whole or token.term.unit or part.low >= 1:
                    raise UnreadableError
                value = token.term.low + part.low
                return replace(part, low=value, high=value, shown=f"{token.term.shown} {part.shown}")
            case "fraction" if self.peek().kind in ("^", "!"):
                raise UnreadableError  # Only its lower half may be meant.
            case "number" | "fraction":
                return token.term
            case "(":
                inner, _ = self.expression(LOOSE), self.expect(")")
                return inner
            case "-" if token.text != "take away":
                return terms.negated(self.expression(SIGN))
            case "sqrt" | "cbrt" | "root":
                degree, sign = _ROOTS.get(token.kind, (int(token.term.low), ""))
                inner = self.expression(ATOM)
                root = combine(inner, "^", constant(Fraction(1, degree)))
                return replace(root, shown=sign + inner.within(ATOM)) if sign else root
            case "factorial":
                return terms.factorial(self.expression(ATOM))
            case "subtract" | "-":
                taken = self.expression(SIGN)
                self.expect("from", "off")
                return combine(self.expression(PRODUCT), "-", taken)
            case "remainder":
                dividend, _ = self.expression(SIGN), self.expect("/")
                return combine(dividend, "mod", self.expression(SIGN))
            case "split":
                return self.shared(self.expression(SUM), token.kind)
            case kind if kind in _FUNCTIONS:
                return _apply(kind, self.expression(ATOM if _FUNCTIONS[kind][0] == "^" else SIGN))
            case kind if kind in _VERBS:
                return self.listed(kind)
        raise UnreadableError

    def listed(self, verb: str) -> Term:
        """Phrases such as "the sum of 1, 2 and 3" and "divide 6 by 2"."""
        operator, joiners = _VERBS[verb]
        items = self.unspaced_list() if "," in joiners else []
        starts, joined_by = [self.peek()], set()
        items = items or [self.expression(SUM)]
        while self.peek().kind in joiners and not self.ends_list():
            joined_by.add(self.tokens.popleft().kind)
            self.take("and")
            starts.append(self.peek())
            items.append(self.expression(SUM if joined_by <= {",", "and"} else SIGN))
        *others, last = items
        if others and last.binding < SIGN and all(other.binding >= SIGN for other in others):
            raise UnreadableError  # In "the sum of 2 and 3 times 4", what is multiplied?
        if "," in joiners and joined_by <= {",", "and"}:
            _check_commas(starts, "," in joined_by)
        if len(items) == 1:
            if verb == "divide" and items[0].binding != PRODUCT:
                return self.shared(items[0], verb)
            if verb not in ("sum", "add", "multiply", "divide") or items[0].binding not in (SUM, PRODUCT):
                raise UnreadableError
            if verb == "add" and items[0].binding != SUM:
                raise UnreadableError  # "Add 15% of 80" does not say what to add it to.
        if verb == "difference":
            if len(items) != 2 or items[0].percent != items[1].percent:
                raise UnreadableError
            items.sort(key=lambda term: term.low, reverse=True)
        elif verb == "add":
            items.sort(key=lambda term: term.percent)  # "Add 20% to 50" is 60.
        whole = reduce(lambda left, right: combine(left, operator, right), items)
        if verb != "average":
            return whole
        return replace(combine(whole, "/", constant(len(items))), percent=whole.percent)

    def ends_list(self) -> bool:
        """Whether a step comes next, as in "add 5 and 3 and divide by 2". A minus sign starts an item."""
        pause = self.next_step()
        is_item = pause is None or self.peek().kind == "with" or self.peek(pause).kind == "-"
        return not is_item or any(self.peek(at).kind == "then" for at in range(pause or 0))

    def unspaced_list(self) -> list[Term]:
        """The items of "3,5,8" or "3 5 8". An item of three digits might be a group of thousands instead."""
        if re.fullmatch(r"[1-9]\d?(?:,[1-9]\d?){2,}", self.peek().text):
            return [constant(int(item)) for item in self.tokens.popleft().text.split(",")]
        count = 0
        while re.fullmatch(r"\d\d?(?:\.\d+)?", self.peek(count).text) and self.peek(count).kind == "number":
            count += 1
        return [self.tokens.popleft().term for _ in range(count)] if count > 2 else []


def _check_commas(items: Sequence[Token], commas_separate: bool) -> None:
    """In a list, "100,200" may be one number or two. It is one if it can't be two, or all are written so."""
    for item in items:
        if found := re.fullmatch(r"(\d+)(?:,[1-9]\d\d)+(?:\.\d+)?", item.text):
            all_grouped = len(items) > 1 and all("," in other.text for other in items)
            if len(found[1]) == 3 or (not all_grouped and (commas_separate or len(found[1]) == 2)):
                raise ambiguous(item.text)


def _is_plain(term: Term) -> bool:
    return bool(re.fullmatch(r"[^\d(√∛]{0,2}[\d,.]+(?:%| \w+)?", term.shown))


def _apply(function: str, term: Term) -> Term:
    operator, by = _FUNCTIONS[function]
    return combine(term, operator, constant(by))


def _after(term: Term, token: Token) -> Term:
    if token.kind == "superscript":
        return combine(term, "^", token.term)
    if token.kind in ("squared", "cubed"):
        return _apply(token.kind[:-1], term)
    if token.text.startswith("!!") or (token.kind == "!" and not token.tight) or term.unit or term.percent:
        raise UnreadableError
    return terms.percentage(term) if token.kind == "%" else terms.factorial(term)


def _joined(left: Term, kind: str, right: Term) -> Term:
    if kind in _REVERSED:
        if kind == "off" and not (left.percent or left.unit) and not left.whole and left.high < 1:
            left = combine(left, "of", right)  # "A third off 90" is 60.
        return combine(right, _REVERSED[kind], left)
    is_share = left.percent or (0 < left.low < 1 and not left.unit)
    is_priced = right.unit in terms.CURRENCIES or (left.unit and not right.whole and all_digits(right.low))
    if (kind == "of" and not is_share) or (kind == "on" and not left.percent):
        raise UnreadableError
    if kind == "at" and (right.percent or not is_priced):
        raise UnreadableError
    return combine(left, _SAME_AS.get(kind, kind), right)
