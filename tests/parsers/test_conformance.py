"""The conformance cases, and properties that hold for them and for damaged copies of them."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chimein import parsers
from chimein.parsers import CallArguments, CallComplete, CallFailed, CallStarted
from chimein.testing import check_chunkings, marker_tokens, stream

CASES_FILE = Path(__file__).parents[1] / "cases" / "parsers.jsonl"
CASES = [json.loads(line) for line in CASES_FILE.read_text(encoding="utf-8").splitlines()]
DAMAGE = [*'{}[]",:;<>\\ \n', "<co>", "</co: 0:[1]>", "<parameter=", "</parameter>", "NaN", "港"]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])


def options(case):
    return {"thinking": case["thinking"], "tools": case["tools"]}


def calls_of(parsed):
    return [{"name": call.name, "arguments": call.arguments} for call in parsed.tool_calls]


@each_case
def test_case_however_it_is_chunked(case):
    parsed = check_chunkings(case["format"], case["text"], **options(case))
    found = {"reasoning": parsed.reasoning, "content": parsed.content, "tool_calls": calls_of(parsed)}
    # Compared as JSON, where 1, 1.0 and true differ.
    assert json.dumps(found, sort_keys=True) == json.dumps(case["expect"], sort_keys=True)


@each_case
def test_cutting_an_output_never_invents_a_call(case):
    for length in range(len(case["text"])):
        events = stream(case["format"], [case["text"][:length]], **options(case))
        calls = calls_of(parsers.collect(events))
        assert calls == case["expect"]["tool_calls"][: len(calls)]
        assert_calls_are_accounted_for(events)


@each_case
def test_a_stop_token_at_the_end_changes_nothing(case):
    stops = parsers.get_format(case["format"]).stops
    if not case["text"].endswith(stops):
        expected = parsers.collect(stream(case["format"], [case["text"]], **options(case)))
        for stop in stops:
            assert parsers.collect(stream(case["format"], case["text"] + stop, **options(case))) == expected


@st.composite
def damaged_cases(draw, format):
    case = draw(st.sampled_from([case for case in CASES if case["format"] == format]))
    text = case["text"]
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        inserted = draw(st.sampled_from(["", *marker_tokens(format), *DAMAGE]))
        text = text[:start] + inserted + text[start + draw(st.integers(0, 12)) :]
    return text, options(case) | {"thinking": draw(st.booleans())}


@pytest.mark.parametrize("format", parsers.format_names())
@settings(max_examples=80)
@given(data=st.data())
def test_damaged_output_never_raises_or_depends_on_chunking(format, data):
    text, settings = data.draw(damaged_cases(format))
    check_chunkings(format, text, random_splits=3, **settings)
    assert_calls_are_accounted_for(stream(format, text, **settings))


def assert_calls_are_accounted_for(events):
    """Each call that starts ends once, and the fragments of a complete one are its arguments."""
    started, fragments = None, ""
    for event in events:
        if isinstance(event, CallStarted):
            assert started is None
            started, fragments = event, ""
        elif isinstance(event, CallArguments):
            assert event.index == started.index
            fragments += event.text
        elif isinstance(event, CallComplete):
            assert event == CallComplete(started.index, started.id, started.name, json.loads(fragments))
            started = None
        elif isinstance(event, CallFailed):
            assert event.name == (started.name if started else None)
            started = None
    assert started is None
