import re
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from chimein.agents import calculate
from chimein.errors import DeclinedError, DelegateError

QUESTIONS = Path(__file__).with_name("calculator_questions.txt").read_text("utf-8").splitlines()


def figure(answer):
    """The result in an answer, without its unit."""
    result = re.sub("[$€£,]", "", re.split("[=≈]", answer)[1])
    digits, exponent = re.match(r" (-?[\d.]+)(?: × 10\^(-?\d+))?", result).groups("0")
    return Fraction(digits) * Fraction(10) ** int(exponent)


def outcome(question):
    try:
        return figure(calculate(question))
    except DeclinedError:
        return "declined"
    except DelegateError:
        return "refused"


@pytest.mark.parametrize(("question", "right"), [line.split(" | ") for line in QUESTIONS])
def test_questions_as_people_put_them(question, right):
    assert outcome(question) == (right if right.isalpha() else Fraction(right))


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What is 4817 times 362?", "4817 × 362 = 1743754"),
        ("15% off 80", "80 - 15% of 80 = 68"),
        ("square root of two hundred", "√200 ≈ 14.1421356237"),
        ("hey quick one, 15% tip on $84.50?", "15% of $84.50 = $12.675, or about $12.68"),
        ("split 100 bucks three ways", "$100 ÷ 3 ≈ $33.33"),
        ("40 hours at $18.50 an hour", "40 hours × $18.50 per hour = $740"),
        ("6 x $3.20", "6 × $3.20 = $19.20"),
        ("$5 - $8", "$5 - $8 = -$3"),
        ("$5m / 4", "$5,000,000 ÷ 4 = $1,250,000"),
        ("1,234,567 x 2", "1,234,567 × 2 = 2,469,134"),
        ("1 1/2 cups x 3", "1 1/2 cups × 3 = 4.5 cups"),
        ("3 m x 4 m", "3 m × 4 m = 12"),
        ("what percent of 80 is 20?", "20 ÷ 80 = 25%"),
        ("2 / 3", "2 ÷ 3 ≈ 0.6666666667"),
        ("1 / 7000", "1 ÷ 7000 ≈ 0.0001428571429"),
        ("round 2.345 to two decimal places", "2.345 ≈ 2.35"),
        ("2²³", "2^23 = 8388608"),
        ("sqrt(2) * 10^120", "√2 × 10^120 ≈ 1.4142135624 × 10^120"),
        ("sqrt(2) * sqrt(2) - 2", "√2 × √2 - 2 ≈ 0"),
        ("1.05^360", "1.05^360 ≈ 42476396.4086800204"),
        ("is 12 x 12 = 144?", "Yes, 12 × 12 = 144"),
        ("37.45 * 23 = 867.85", "No, 37.45 × 23 = 861.35"),
        ("does 10 / 3 equal 3.33", "Roughly: 10 ÷ 3 ≈ 3.3333333333"),
    ],
)
def test_an_answer_shows_how_the_question_was_read(question, answer):
    assert calculate(question) == answer


@pytest.mark.parametrize(
    ("question", "right"),
    [
        ("0.1 + 0.2", "0.3"),
        ("100-3-2", "95"),
        ("24/2/3/4", "1"),
        ("2^3^2", "512"),
        ("2³^2", "64"),
        ("10⁻³", "0.001"),
        ("-2^2", "-4"),
        ("- 72 / 8", "9"),
        ("12 x 14 - thanks", "168"),
        ("2 to the 70th power", "1180591620717411303424"),
        ("10 to the fifth", "100000"),
        ("4th root of 81", "3"),
        ("cube root of -27", "-3"),
        ("square root of 1/4", "0.5"),
        ("(2+3)(4+5)", "45"),
        ("one hundred twenty five thousand six hundred and five times twelve", "1507260"),
        ("half a million divided by 4", "125000"),
        ("12 divided by half a dozen", "2"),
        ("100 / 2 lots of 5", "10"),
        ("6 ÷ 1/2?", "12"),
        ("-1 1/2 + 2 1/4", "0.75"),
        ("add 20% to 50", "60"),
        ("a third off 90", "60"),
        ("remainder when 17 is divided by 5", "2"),
        ("sum of 2*3 and 4*5", "26"),
        ("average of 1, 4 and -1/2", "1.5"),
        ("sum of 1,200 and 3,400", "4600"),
        ("sum of 1,2,3", "6"),
        ("5!", "120"),
        ("(2+3)!", "120"),
        ("10! divided by 7!", "720"),
        ("What is 12 times 12!", "144"),
    ],
)
def test_notation(question, right):
    assert outcome(question) == Fraction(right)


REFUSALS = {
    "too large": ["9**9**9", "1e999999999", "1e" + "9" * 1500, "99999!", "1.0000001 ^ 99999999", "2^4000"],
    "nests": ["(" * 500 + "1" + ")" * 500, "-" * 500 + "1 + 1", "2^" * 500 + "1"],
    "2,000 characters": ["1+" * 5000],
    "divides by zero": ["10 / 0", "0 ^ -1", "5 / 0 = 12", "5 mod 0"],
    "not a real number": ["sqrt -4"],
    "accurately": ["(sqrt(2) * 10^90) mod 7", "1 / (sqrt(2)^2 - 2)", "10^90 + sqrt 2 - 10^90"],
    "factorial": ["12 * 12!", "2 + 5!?", "2^3! thanks", "2.5 factorial"],
    "ambiguous": [
        *("1,5 + 2", "1.234,56 * 2", "1,00,000 * 2", "1 000 000 / 4", "average of 100,200, 300"),
        *("average of 100,200,300", "sum of 90,100 and 110", "whats 555-1234", "10-5-24"),
    ],
    "dates, times": ["2024-01-15 - 2023-01-15", "12/25/2024 + 7", "5pm + 3", "3.11.7 + 1", "0x10 + 1"],
    "unit": [
        "5 km + 300 m",
        "5m + 300k",
        "$15 an hour times 3 days",
        "20 m² x 3",
        "3 kg + 2 litres",
        "2 hours + 30",
    ],
    "put it plainly": [
        *("5 + 3 = 8 * 2", "2x - 3", "5!!", "12 by 4", "divide 3 into 12", "2.5 1/2 times 4", "12 25/24"),
        *("15% tip on 80 each", "15% tip on 80, what's the total?", "that minus 5 times 2", "add 15% of 80"),
        *("a million and a half times 2", "two fifty times 2", "split twenty four ways", "3 sixteenths + 2"),
        *("sum of 2 and 3 times 4", "12 x 14, in hex", "$12 x 14. I need it in euros", "10/3 rounded up"),
    ],
}


@pytest.mark.parametrize(("reason", "question"), [(why, q) for why, asked in REFUSALS.items() for q in asked])
def test_refusals_name_the_cause(question, reason):
    with pytest.raises(DelegateError, match=reason) as raised:
        calculate(question)
    assert not isinstance(raised.value, DeclinedError)


@pytest.mark.parametrize(
    "question",
    ["", "42", "capital of France", "__import__('os')", "final score: 3-2", "Once upon a time " * 500],
)
def test_other_questions_are_declined(question):
    assert outcome(question) == "declined"


SPELLINGS = {
    "+": ["+", "plus"],
    "-": ["-", "−", "minus"],
    "*": ["*", "×", "x", "times", "multiplied by"],
    "/": ["/", "÷", "divided by", "over"],
}
LEADS = ["", "whats ", "hey, what is ", "can you work out ", "I'm at the shop, how much is "]
TAILS = ["", "?", " please", " = ?", ", thanks"]


@st.composite
def sums(draw, depth=2):
    """A sum as a person might write it, and the same sum in Python."""
    words, code = [], []
    for position in range(draw(st.integers(2, 4))):
        if position:
            operator = draw(st.sampled_from(list(SPELLINGS)))
            words.append(draw(st.sampled_from(SPELLINGS[operator])))
            code.append(operator)
        if depth and draw(st.integers(0, 3)) == 0:
            inner = draw(sums(depth - 1))
            words.append(f"({inner[0]})")
            code.append(f"({inner[1]})")
            continue
        value = Decimal(draw(st.integers(-(10**7), 10**12))).scaleb(-draw(st.integers(0, 3)))
        words.append(format(value, draw(st.sampled_from(["f", ",f"]))))
        code.append(f"Fraction('{value}')")
    return " ".join(words), " ".join(code)


@given(sums(), st.sampled_from(LEADS), st.sampled_from(TAILS))
def test_results_agree_with_python(written, lead, tail):
    try:
        right = eval(written[1])
    except ZeroDivisionError:
        assert outcome(lead + written[0] + tail) == "refused"
        return
    answer = calculate(lead + written[0] + tail)
    assert abs(figure(answer) - right) <= (0 if "=" in answer else min(abs(right), 1) / 10**9)
    assert figure(calculate(re.split(" [=≈]", answer)[0])) == figure(answer)


@given(st.integers(2, 10**6), st.integers(-40, 150), st.integers(0, 10**9))
def test_every_digit_of_an_irrational_result_is_right(radicand, exponent, offset):
    answer = calculate(f"(sqrt({radicand}) - {offset}) * 10^{exponent}")
    assume("≈" in answer)
    shown = Decimal(answer.split("≈ ")[1].replace(" × 10^", "e"))
    with localcontext(prec=400):
        right = (Decimal(radicand).sqrt() - offset).scaleb(exponent)
        assert abs(shown - right) <= Decimal(5).scaleb(shown.as_tuple().exponent - 1)


def in_words(number):
    small = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    small = ["", *small.split(), "seventeen", "eighteen", "nineteen"]
    tens = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
    for size, name in ((10**9, "billion"), (10**6, "million"), (1000, "thousand"), (100, "hundred")):
        if number >= size:
            joiner = "and " if 0 < number % size < 100 else ""
            return f"{in_words(number // size)} {name} {joiner}{in_words(number % size)}".strip()
    return small[number] if number < 20 else f"{tens[number // 10 - 2]}-{small[number % 10]}".strip("-")


@given(st.integers(1, 10**12 - 1), st.integers(1, 9999))
def test_numbers_in_words(first, second):
    assert outcome(f"{in_words(first)} minus {in_words(second)}") == first - second


WORDS = (
    "1 0 2.5 1e400 900 1/2 ½ ² $ km - + * / ^ ( ) % ! = , of and from sqrt half sum average twice mod off "
    "subtract million nine split ways with then what percent rounded pi per at"
)


@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join) | st.text(max_size=20))
def test_any_text_gets_an_answer_or_our_own_error(question):
    assert isinstance(outcome(question), Fraction | str)
