from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein.agents import calculate
from chimein.errors import DeclinedError, DelegateError


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("48213 multiplied by 9931", "= 478803303"),
        ("What's 17.5% of 2340?", "= 409.5"),
        ("0.1 + 0.2", "= 0.3"),
        ("1,234,567 x 2", "= 2469134"),
        ("2 plus 3 times 4", "= 14"),
        ("100 - 3 - 2", "= 95"),
        ("2^3^2", "= 512"),
        ("-2^2", "= -4"),
        ("2 to the 70th power", "= 1180591620717411303424"),
        ("(2+3)(4+5)", "= 45"),
        ("two hundred and five times twelve", "= 2460"),
        ("1.5 million divided by 12", "= 125000"),
        ("subtract 5 from 12", "= 7"),
        ("the sum of 1, 2 and 3", "= 6"),
        ("average of 3, 4 and 8", "= 5"),
        ("20% off $80", "= 64"),
        ("add 20% to 50", "= 60"),
        ("what percent of 80 is 20?", "= 25"),
        ("two thirds of 90", "= 60"),
        ("3/4 of 10", "= 7.5"),
        ("remainder when 17 is divided by 5", "= 2"),
        ("square root of 53361", "= 231"),
        ("cube root of -27", "= -3"),
        ("37.45 * 23 = 867.85", "= 861.35"),
        ("2 to the tenth", "= 1024"),
        ("10 to the fifth power", "= 100000"),
        ("1/2 divided by 1/4", "= 2"),
        ("6 ÷ 1/2?", "= 12"),
        ("24/2/3/4", "= 1"),
        ("2 1/2 times 4", "= 10"),
        ("-1 1/2 + 2 1/4", "= 0.75"),
        ("square root of 1/4", "= 0.5"),
        ("What is 12 times 12!", "= 144"),
        ("10! divided by 7!", "= 720"),
        ("half a million divided by 4", "= 125000"),
        ("increase 50 by 10%", "= 55"),
        ("15% tip on $84.50", "= 12.675"),
        ("whats 7 times 8 thanks", "= 56"),
        ("5!", "= 120"),
        ("sqrt(2)", "≈ 1.4142135624"),
        ("2 / 3", "≈ 0.6666666667"),
    ],
)
def test_answers(question, answer):
    assert calculate(question).endswith(f" {answer}")


@given(st.integers(0, 10**60), st.decimals("0.001", 10**6, places=3), st.integers(0, 10**9))
def test_results_are_exact(a, b, c):
    assert Fraction(calculate(f"{a} times {b} minus {c}").split(" = ")[1]) == a * Fraction(b) - c


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("9**9**9", "too large"),
        ("1e999999999", "too large"),
        ("1e" + "9" * 1500, "too large"),
        ("99999!", "too large"),
        ("1.0000001 ^ 99999999", "too large"),
        ("(" * 500 + "1" + ")" * 500, "nests"),
        ("1+" * 5000, "2,000 characters"),
        ("10 / 0", "divides by zero"),
        ("0 ^ -1", "divides by zero"),
        ("sqrt -4", "not a real number"),
        ("1,5 + 2", "ambiguous"),
        ("15% tip on 80 each", "plain sum"),
        ("sum of 1 to 100", "plain sum"),
        ("2.5 1/2 times 4", "plain sum"),
        ("12 25/24", "plain sum"),
        ("divide 3 into 12", "plain sum"),
        ("three point five times two", "plain sum"),
    ],
)
def test_refusals_name_the_cause(question, reason):
    with pytest.raises(DelegateError, match=reason):
        calculate(question)


@pytest.mark.parametrize("question", ["", "capital of France", "__import__('os')", "who won in 1966?"])
def test_other_questions_are_declined(question):
    with pytest.raises(DeclinedError):
        calculate(question)


WORDS = (
    "1 0 2.5 1e400 900 - + * / ^ ( ) % ! of and from sqrt half sum mean twice mod off subtract million nine"
)


@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join) | st.text(max_size=20))
def test_any_text_gets_an_answer_or_our_own_error(question):
    try:
        answer = calculate(question)
    except DelegateError as error:
        answer = str(error)
    assert answer
