import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chimein.actions import MARKER_PATTERN, Action, ActionKind, to_token_form
from chimein.parsers import ActionParser, parse_action
from chimein.testing import chunkings

CASES_FILE = Path(__file__).parents[1] / "cases" / "actions.jsonl"
CASES = [json.loads(line) for line in CASES_FILE.read_text(encoding="utf-8").splitlines()]
MARKERS = ["</silence>", "</response>", "</delegation>", "<delegation>"]
PIECES = [
    *MARKERS,
    "<response>",
    "</SILENCE>",
    "</sil",
    "ence>",
    "</deleg",
    "ation>",
    "<",
    "/",
    " ",
    "\n",
    "Hi",
]
outputs = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


def collapsed(text):
    return text and " ".join(text.split())


def assert_streams_safely(text):
    expected = parse_action(text)
    for chunks in chunkings(text, random_splits=4):
        parser, said = ActionParser(), ""
        for chunk in chunks:
            said += parser.feed(chunk)
            assert parser.settled in (None, expected.spoke)
            assert parser.settled or not said
        assert parser.finish() == expected
        assert expected.text.startswith(said)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_conformance(case):
    action = parse_action(case["text"])
    text, question = collapsed(action.text), collapsed(action.delegated_question)
    assert {"action": action.action, "text": text, "question": question} == case["expect"]
    assert action.raw == case["text"]
    assert parse_action(to_token_form(action)) == action
    assert_streams_safely(case["text"])


@pytest.mark.parametrize(
    ("raw", "kind", "text"),
    [
        ("<think></silence></think></response> Hi", "response", "Hi"),
        ("<think></response> Hi</think></silence>", "silence", ""),
        (" <silence/>", "silence", ""),
        ("<response>Hi</response>", "response", "Hi"),
        ("Use <response> tags", "response", "Use <response> tags"),
        ("</response> a:\n\n    b  c\n", "response", "a:\n\n    b  c"),
        ("</sil", "silence", ""),
        ("</resp", "response", ""),
        ("Hm </sil\n", "response", "Hm"),
        ("</response> Hi </deleg", "response", "Hi"),
        ("</response> It types <", "response", "It types <"),
        ("</response> a </s> <d> b", "response", "a </s> <d> b"),
        ("</response> a</sil</response>ence>b", "response", "ab"),
        ("</response> </delegation> Why?", "delegate", ""),
    ],
)
def test_reading(raw, kind, text):
    action = parse_action(raw)
    assert (action.action, action.text, action.spoke) == (kind, text, kind != "silence")


def test_speech_streams_once_it_is_settled():
    parser = ActionParser()
    steps = [
        (parser.feed(chunk), parser.settled) for chunk in ("Hm </resp", "onse> One", " </", "b> <", "deleg")
    ]
    assert steps == [("", None), ("One", True), ("", True), (" </b>", True), ("", True)]


def test_silence_settles_at_its_marker():
    parser = ActionParser()
    parser.feed("</silence>")
    assert parser.settled is False


@settings(max_examples=400)
@given(outputs)
def test_no_marker_is_spoken_however_the_output_is_chunked(output):
    for text in (output, "</response>" + output):
        assert_streams_safely(text)
        action = parse_action(text)
        assert not any(marker in f"{action.text} {action.delegated_question}" for marker in MARKERS)


@given(outputs)
def test_text_with_its_markers_defused_is_a_plain_response(output):
    text = MARKER_PATTERN.sub("_", output) + "."
    assert parse_action(text) == Action(ActionKind.RESPONSE, text.strip())
