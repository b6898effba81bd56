"""People's text stays text, whatever it is made of and however long it is."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein import parsers
from chimein.actions import MARKER_PATTERN
from chimein.prompts.escaping import break_control_shapes, quote, quote_name
from chimein.prompts.tokens import BREAK, PromptTokenizer
from chimein.prompts.tools import defuse_tags
from chimein.testing import byte_tokenizer, marker_tokens, stream_text

TOKENS = sorted({token for name in parsers.format_names() for token in marker_tokens(name)})
TOKENS += ["]~b]", "]~!b[", "<seed:bos>", "<start_of_turn>", "[INST]", "<<SYS>>"]
ACTIONS = ["</silence>", "</response>", "</delegation>", "<delegation>", "<Silence />", "<response>"]
WHOLE = st.sampled_from([*TOKENS, *ACTIONS, "<tool_response>", *"\n\r\x85\u2028 :[]<>|_", BREAK, "sam: "])
HALVES = st.builds(
    lambda piece, at, end: piece[at:] if end else piece[:at], WHOLE, st.integers(0, 9), st.booleans()
)
TEXTS = st.lists(WHOLE | HALVES, max_size=8).map("".join)


@given(TEXTS)
def test_quoted_text_has_no_marker_and_starts_no_line(text):
    quoted = quote(text)
    assert not MARKER_PATTERN.search(quoted)
    assert all(line.startswith("  ") for line in quoted.splitlines()[1:])


@given(TEXTS)
def test_a_quoted_name_has_no_marker_and_no_framing(text):
    name = quote_name(text)
    assert name.splitlines() == [name]
    assert not MARKER_PATTERN.search(name)
    assert not set(name) & set(":[]")


@pytest.mark.parametrize("name", ["<silence\t>", "</response:>", "<silence[]/>", "</response\n>"])
def test_tidying_a_name_makes_no_marker(name):
    assert not MARKER_PATTERN.search(quote_name(name))


@pytest.mark.parametrize("token", TOKENS)
def test_every_known_token_has_a_control_shape(token):
    assert token not in break_control_shapes(token)


@given(TEXTS)
def test_a_servers_tokenizer_finds_no_token_and_no_character_is_lost(text):
    broken = break_control_shapes(text)
    assert not [token for token in TOKENS if token in broken]
    assert broken.replace("\u200b", "") == text


def test_ordinary_markup_is_left_alone():
    text = "<b>a[0]</b> <svg:rect> [OK] x < y_z ]~ [e]"
    assert break_control_shapes(text) == text


@given(TEXTS)
def test_guarded_text_is_encoded_without_a_token(text):
    tokenizer = byte_tokenizer(*TOKENS)
    tokens = PromptTokenizer(tokenizer)
    ids = tokens.encode(tokens.guard(text))
    assert not set(ids) & set(tokenizer.get_added_tokens_decoder())
    assert tokenizer.decode(ids) == text.replace(BREAK, "")


def test_half_a_surrogate_pair_can_be_encoded():
    tokenizer = byte_tokenizer()
    assert tokenizer.decode(PromptTokenizer(tokenizer).encode("a\ud800b")) == "a?b"


@given(TEXTS)
def test_text_cannot_pass_for_a_call_or_a_result(text):
    assert not re.search("</?tool_(call|response)>", defuse_tags(text))


# At these sizes, a pattern that rereads its input would run for many minutes.
@pytest.mark.parametrize("start", ["<", "</", "<seed:", "[", "[A", "]~", "<silence"])
@pytest.mark.parametrize("unit", ["_", "a_", "A_", " ", "<", "<a", "[A_"])
def test_long_text_is_escaped_in_linear_time(start, unit):
    text = f"{start}{unit * (300_000 // len(unit))}."
    assert break_control_shapes(text) == defuse_tags(text) == quote(text) == text
    assert quote_name(text).endswith(".")


@pytest.mark.parametrize(
    ("format", "start", "unit"),
    [
        ("kimi-k2", "<|tool_call_begin|>f:", "1"),
        ("deepseek-v41", '<｜DSML｜ invoke name="f"><｜DSML｜ parameter name="a" string', " "),
        ("harmony", "<|channel|>", " "),
        ("harmony", "", ">to=<|"),
        ("cohere-command3", "<co>a</co: 0:[", " 1"),
        ("hermes", "<tool_call>", " "),
        ("pythonic", "[f(a=", "1"),
        ("pythonic", "[f(a='\\x", "1"),
        ("pythonic", "[", "a"),
    ],
)
def test_long_markup_is_parsed_in_linear_time(format, start, unit):
    text = start + unit * (500_000 // len(unit)) + "x><|message|><|tool_call_end|>)]"
    assert parsers.collect(stream_text(format, text, 50)) == parsers.collect(
        stream_text(format, text, len(text))
    )
