import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein.testing import check_chunkings

TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\\'\"\n)],=0a"), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(TEXT, inner),
    max_leaves=6,
)


def parse(text, **options):
    return check_chunkings("pythonic", text, random_splits=3, **options)


@given(value=VALUES, spell=st.sampled_from([repr, ascii]))
def test_any_literal_arrives_as_python_would_read_it(value, spell):
    (call,) = parse(f"[f(a={spell(value)})]").tool_calls
    assert json.dumps(call.arguments) == json.dumps({"a": value})


@pytest.mark.parametrize(
    "literal",
    ['"""a "b"\n"""', r"r'\n\''", r"'\101\0\x41f'", "'a\\\nb'", "''", "[1, ]", "-.5e1", "{'a': (1,),}"],
)
def test_spellings_that_repr_never_writes(literal):
    (call,) = parse(f"[f(a={literal})]").tool_calls
    assert json.dumps(call.arguments["a"]) == json.dumps(ast.literal_eval(literal))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", {}),
        ("from='a\nb', month=07", {"from": "a\nb", "month": 7}),
        ("a=true, b=null", {"a": True, "b": None}),
        (r"path='C:\Users\d'", {"path": r"C:\Users\d"}),
        (r"face='\ud83d\ude00'", {"face": "😀"}),
    ],
)
def test_near_python_whose_meaning_is_plain(arguments, expected):
    (call,) = parse(f"[books.find({arguments})]").tool_calls
    assert (call.name, call.arguments) == ("books.find", expected)


@pytest.mark.parametrize(
    "arguments",
    [
        "a=open('made', 'w')",
        "a=1 + 1",
        "a=b",
        "a=f'{1}'",
        "a=[x for x in 'ab']",
        "a=1e999",
        "a={1, 2}",
        "a=(1)",
        "a=[1,,2]",
        "a=[1)",
        "a=",
        "a=1 b=2",
        "'a': 1",
        "'mug'",
        "**{'a': 1}",
    ],
)
def test_anything_but_named_literals_fails_that_call_alone(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parsed = parse(f"[f({arguments}), g(b=1)]", tools=[{"name": "f"}])
    assert [call.name for call in parsed.failed_calls] == ["f"]
    assert [(call.name, call.arguments) for call in parsed.tool_calls] == [("g", {"b": 1})]
    assert (parsed.content, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize(
    "text", ["[silence]", "[1, 2]", "[ a", "[f(", "[(a=1)]", "[f(x y)] z", '[{"a": 1}]', "[]"]
)
def test_a_bracket_that_opens_no_call_is_text(text):
    assert parse(text).content == text
