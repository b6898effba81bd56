"""Finds the sum in what a person said, and tells a sum that we cannot read from another kind of question.

Only words around the sum are dropped, and only if they cannot change it. Skipping any other could.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from chimein.agents.arithmetic_numbers import KINDS, UNITS, WORD_VALUES, with_unit
from chimein.agents.arithmetic_terms import CURRENCIES, THINGS
from chimein.agents.arithmetic_words import Token
from chimein.errors import DelegateError


class UnreadableError(Exception):
    """The tokens do not make a sum."""


def _words(listed: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in listed.split())


_OPENERS = _words(
    "what what's whats wat wats wut whts how calculate calc compute evaluate solve work_out figure_out "
    "maths math"
)
_POLITE = _words(
    "please pls plz pleas thanks thank thx ty ta tia cheers you u ya for me us mate buddy man bro dude guys "
    "lol haha ok okay so um uh hmm again now quick quickly real_quick asap exactly precisely roughly approx "
    "approximately about just btw by_the_way off_the_top_of_your_head can could would will do does know "
    "anyone anybody someone idea any what what's whats how much many is equal equals equal_to make makes be "
    "that that's it the get i we then right correct sorry total in_total in_all altogether together tho"
)
_BEFORE = _OPENERS | _words(
    "hey hi hello yo hiya oi oh ugh well alright also and but good morning afternoon evening question q "
    "tell give show find help remind check checking double_check double-check confirm need want wanna like "
    "i'd id i'm im was wondering wonder curious to with if when a an are exact let's lets see say answer "
    "result true out working_out kindly happen remember bill left this pay owe cost price"
)
_AFTER = _words("bill meal order check tab dinner price cost costs pay owe give gives evenly equally")
_ASIDES = _words(
    "i i'm im i've ive my we we're our it's its need for just because cos cuz trying sorry can't cant "
    "asking brain too no thanks"
)
# Words that ask for more than the plain sum, so that no clause which holds one may be dropped.
_MATHS = _words(
    "log ln sin cos tan exp sine cosine tangent logarithm binary hex hexadecimal octal base roman radians "
    "median mode variance deviation gcd lcm reciprocal inverse fraction ratio digits decimals places "
    "choose significant nearest remainder compound including excluding incl excl net gross tax vat tip "
    "squares cubes roots halves doubles pairs dozens hundreds thousands millions billions lakhs crores"
)
_ADDING = _words("add_up_to come_to make makes together altogether total in_total")
_NUMBERS = ("number", "fraction", "code", "unclear")
# These are everyday words too, so they do not show where a sum begins or ends.
_WEAK = _words("word mark , = ! of on at and with by into to then from between each over less")
_BARE_PAIR = re.compile(r"\d+[-/]\d+")


def the_sum(tokens: Sequence[Token]) -> list[Token]:
    """The tokens of the sum alone, each number with its unit."""
    tokens = _with_units(_without_dashes(tokens))
    inside = [at for at, token in enumerate(tokens) if token.kind not in _WEAK]
    if not inside:
        raise UnreadableError
    lead, body, tail = tokens[: inside[0]], tokens[inside[0] : inside[-1] + 1], tokens[inside[-1] + 1 :]
    if not (_is_lead_in(lead) and _is_sign_off(tail)):
        raise UnreadableError
    around = {token.text for token in (*lead, *tail) if token.kind == "word"}
    written = "".join(token.text if token.tight else f" {token.text}" for token in body).strip()
    if around - _POLITE and not around & _OPENERS and _BARE_PAIR.fullmatch(written):
        raise UnreadableError  # "Final score: 3-2"
    if body[0].kind == "-" and lead and lead[-1].text in ("what", "that", "it", "this", "answer", "result"):
        raise UnreadableError  # Something that we do not have is being subtracted from.
    kinds = {token.kind for token in body}
    if "on" in kinds and around & {"total", "in total", "in all", "altogether", "pay", "owe"}:
        raise UnreadableError  # "15% tip on 80, what's the total?" does not ask for the tip.
    if "each" in {token.kind for token in tail} and not kinds & {"/", "over", "split", "divide", "at", "*"}:
        raise UnreadableError
    if tail and tail[0].kind == "!" and tail[0].tight and _is_factorial(body, tail[0]):
        body.append(tail[0])
    if kinds == {"number", "and"} and any(token.text in _ADDING for token in tail):
        body.insert(0, Token("sum", ""))
    return [token for at, token in enumerate(body) if not _is_padding(body, at)]


def _without_dashes(tokens: Sequence[Token]) -> list[Token]:
    """A dash before or after all the numbers is punctuation, unless it is the first one's sign."""
    numbers = [at for at, token in enumerate(tokens) if token.kind in _NUMBERS] or [0]
    result = list(tokens)
    for at, token in enumerate(tokens):
        if token.text not in ("-", "–") or numbers[0] < at < numbers[-1]:
            continue
        before = tokens[at - 1] if at else Token("mark", "")
        is_sign = at < numbers[0] and tokens[at + 1].tight and not (token.tight and before.kind == "word")
        if not is_sign and (at > numbers[-1] or before.kind in ("word", "mark", ",", "!")):
            if before.text in _OPENERS - {"maths", "math"}:
                raise UnreadableError  # "What's - 5 + 3?"
            result[at] = replace(token, kind="mark")
    return result


def _with_units(tokens: Sequence[Token]) -> list[Token]:
    """Join "5", "km", "per" and "hour" into one number. Nothing is converted, so units must not be mixed."""
    joined: list[Token] = []
    units = {token.term.unit for token in tokens}
    for token in tokens:
        last = joined[-1] if joined else token
        follows_number = last is not token and last.kind in ("number", "fraction") and token.kind == "word"
        unit = UNITS.get(token.text, THINGS if _is_counted(token.text) else None)
        if follows_number and unit and last.term.unit in (None, unit):
            term = last.term if last.term.unit else with_unit(last.term, unit, token.text)
            joined[-1] = replace(last, term=term)
        elif token.text in UNITS and last.text in ("per", "a", "an", "/") and _has_unit(joined[-2:-1]):
            rate = joined[-2].term
            if rate.unit not in CURRENCIES:  # Twice 60 km per hour is not 120 km.
                rate = replace(rate, unit=THINGS)
            joined[-2:] = [replace(joined[-2], term=replace(rate, shown=f"{rate.shown} per {token.text}"))]
        else:
            joined.append(token)
            continue
        units.add(unit)
    kinds = [KINDS[unit] for unit in units if unit in KINDS]
    if len(kinds) > len(set(kinds)):
        return [*joined, Token("mixed units", "")]
    if "m" in units and any(token.term.low >= 1000 and not token.term.unit for token in joined):
        return [*joined, Token("mixed units", "")]  # In "5m + 300k", the "m" is no metre.
    return joined


def _has_unit(tokens: Sequence[Token]) -> bool:
    return any(token.term.unit for token in tokens)


def _is_counted(word: str) -> bool:
    """Whether a word after a number names things, as in "3 tickets", and so leaves the number alone."""
    if word in ("people", "children", "men", "women", "staff"):
        return True
    is_plural = len(word) > 3 and word.isalpha() and word.endswith("s") and not word.endswith(("ths", "ss"))
    is_number = word[:-1] in WORD_VALUES or word[:-2] in WORD_VALUES or word.endswith("thirds")
    return is_plural and not is_number and word not in _POLITE | _BEFORE | _AFTER | _MATHS


def _is_harmless(token: Token, listed: frozenset[str]) -> bool:
    if token.kind in ("mark", ",", "!", "=", "each") or token.text in _POLITE or token.text in listed:
        return True
    if token.kind != "word" or token.text in CURRENCIES:
        return False
    is_emoji = len(token.text) == 1 and unicodedata.category(token.text) in ("So", "Sk", "Cf")
    return is_emoji or " " in token.text  # The only words with a space are the idioms that the lexer knows.


def _is_lead_in(lead: Sequence[Token]) -> bool:
    """Listed words may stand before a sum, and so may a remark that ends before the question starts."""
    for at in reversed(range(len(lead))):
        if not _is_harmless(lead[at], _BEFORE):
            ended = any(
                token.kind in ("mark", ",", "!") or token.text in _OPENERS for token in lead[at + 1 :]
            )
            return ended and _is_remark(lead[: at + 1])
    return True


def _is_sign_off(tail: Sequence[Token]) -> bool:
    for at, token in enumerate(tail):
        if at and tail[at - 1].kind in ("mark", ",", "!") and token.text in _ASIDES:
            return _is_remark(tail[at:])
        if not _is_harmless(token, _AFTER):
            return False
    return True


def _is_remark(tokens: Sequence[Token]) -> bool:
    converts = any(a.text in ("in", "to") and b.text in UNITS for a, b in pairwise(tokens))
    return not converts and not any(token.text in _MATHS for token in tokens)


def _is_factorial(body: Sequence[Token], mark: Token) -> bool:
    """Whether a "!" that ends the sum is a factorial, rather than an exclamation mark."""
    last = body[-1]
    if last.kind != ")" and not (last.text.isdecimal() and last.term.unit is None):
        return False
    is_bracketed = body[0].kind == "(" and [token.kind for token in body].count(")") == 1 and last.kind == ")"
    if len(body) == 1 or is_bracketed or any(token.kind in ("!", "factorial") for token in body):
        return True
    if mark.text != "!" or any(re.match("[a-z]{2}", token.text) for token in body):
        return False  # "What is 12 times 12!"
    raise DelegateError('I can\'t tell whether that "!" is a factorial. Leave it off, or use the word.')


def _is_padding(body: Sequence[Token], at: int) -> bool:
    token = body[at]
    following = body[at + 1].kind if at + 1 < len(body) else None
    if token.text == "is":  # "17 is divided by 5"
        return following in ("/", "*", "divide", "split")
    if token.text in ("a", "an"):  # In "2 a + 3" it would be algebra.
        return following in ("number", "fraction")
    if token.kind == "discount":  # "$50 minus 20% discount"
        return at >= 3 and body[at - 3].kind in ("-", "less")
    listed = ("the", "my", "our", "these", "numbers", "bill", "evenly", "equally", "together")
    return (
        token.text in listed or token.kind == "each" or (token.text == ":" and body[at - 1].kind != "number")
    )


def refusal(tokens: Sequence[Token]) -> DelegateError | None:
    """What to tell people of a sum that could not be read. None if the question is not a sum."""
    tokens = _with_units(tokens)
    if not _looks_like_a_sum(tokens):
        return None
    for token in tokens:
        if token.kind == "code":
            return DelegateError("I can't do sums with dates, times, phone numbers or version numbers.")
        if token.kind == "unclear":
            return ambiguous(token.text)
        if token.kind == "mixed units":
            return DelegateError(
                "I don't convert units or currencies. Please give every amount in the same one."
            )
    return DelegateError(
        'I couldn\'t read that as a sum. Please put it plainly, as in "15% of 80" or "12 x 14".'
    )


def ambiguous(digits: str) -> DelegateError:
    if "," not in digits:
        return DelegateError(f"{digits} is ambiguous. Put spaces around operators, and none inside a number.")
    return DelegateError(
        f"{digits} is ambiguous. Write decimals with a point, and put a space after a list's commas."
    )


def _looks_like_a_sum(tokens: Sequence[Token]) -> bool:
    """An agent that is left to answer such a question would make the figure up."""
    kinds = [token.kind for token in tokens]
    if not any(kind in _NUMBERS for kind in kinds):
        return False
    words = [token for token in tokens if token.kind == "word" and not _is_harmless(token, _BEFORE | _AFTER)]
    asks_for_maths = set(kinds) - _WEAK - {"number", "code", "mixed units"} or any(
        word.text in _MATHS for word in words
    )
    if asks_for_maths and all(
        word.text in _MATHS or len(word.text) == 1 or word.text == "in" for word in words
    ):
        return True
    if any(a.kind == "number" and b.text.startswith("!!") for a, b in pairwise(tokens)) and len(tokens) == 2:
        return True
    amounts = sum(kind in _NUMBERS for kind in kinds) + kinds.count("fraction")
    if len(words) <= 1 and amounts > 1 and {"+", "*", "/", "^", "round"} & set(kinds):
        return True
    if not words and amounts > 1 and "by" in kinds:  # "12 by 4" is 48 in some countries, and 3 in others.
        return True
    about_money = any(re.search(r"\b(?:interest|tip|tax|vat|discount)$", token.text) for token in tokens)
    return (about_money and amounts > 1 and "%" in kinds) or _has_operation(tokens) or _is_story(tokens)


def _has_operation(tokens: Sequence[Token]) -> bool:
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        operands = before.kind in (*_NUMBERS, ")", "%") and after.kind in (*_NUMBERS, "(")
        # Scores, ranges and sizes are written like sums: 3-2, 1914 - 1918, 24/7, 2x4.
        is_everyday = token.text in ("-", "–") or (token.tight and token.text in ("/", "x"))
        if operands and token.kind in ("+", "-", "*", "/", "^", "mod", "lots of") and not is_everyday:
            return True
        if operands and before.kind == "%" and token.kind in ("of", "off", "on"):
            return True
    functions = ("sqrt", "cbrt", "root", "factorial", "sum", "multiply", "divide", "subtract", "average")
    return any(a.kind in functions and a.text != "take" and b.kind in _NUMBERS for a, b in pairwise(tokens))


def _is_story(tokens: Sequence[Token]) -> bool:
    """Whether amounts are given and another is asked for: "I have 12 and eat 5, how many are left?"."""
    texts = [token.text for token in tokens]
    amounts = [
        at
        for at, token in enumerate(tokens)
        if token.kind in ("number", "fraction") and not re.fullmatch(r"one|(?:1[5-9]|20)\d\d", token.text)
    ]
    if len(amounts) < 2 or "should" in texts:
        return False
    asks = [
        at
        for at, pair in enumerate(pairwise(texts))
        if pair[0] == "how" and pair[1] in ("much", "many", "far")
    ]
    totals = {"total", "in total", "in all", "altogether"} & set(texts)
    return bool(totals or (asks and (amounts[0] < asks[-1] or "if" in texts)))
