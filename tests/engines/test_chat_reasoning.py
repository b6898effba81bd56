"""Reasoning never reaches people, and answers stream, however a chat server sends them."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein import open_engine, parsers
from chimein.engines import Request
from chimein.engines.any_family import AnyFamily
from chimein.engines.chat_reply import ChatReply
from chimein.errors import EngineError

pytestmark = pytest.mark.anyio

HELLO = [{"role": "user", "content": "Hello"}]
FAMILY = AnyFamily(None)
OUTPUTS = [
    "<think>Secret.</think>Lisbon.",
    "\n[THINK]Secret.[/THINK]Lisbon.",
    "<seed:think>Secret.</seed:think>Lisbon.",
    "<think>Secret.</think><response>Lisbon.</response>",
    "<|channel|>analysis<|message|>Secret.<|end|><|start|>assistant<|channel|>final<|message|>Lisbon.",
    "<|channel>thought\nSecret.<channel|>Lisbon.",
    "<|START_THINKING|>Secret.<|END_THINKING|><|START_RESPONSE|>Lisbon.<|END_RESPONSE|>",
    "<thought>Secret.</thought>Lisbon.",
    "◁think▷Secret.◁/think▷Lisbon.",
    "Lis<think>Secret.</think>bon.",
    "<think>Secret.</think>Lis[THINK]Secret.[/THINK]bon.",
]
OPENED_BY_THE_TEMPLATE = [
    "Secret.</think>\n\nLisbon.",
    "<b>Secret.</b></think>Lisbon.",
    "Secret.</seed:think>Lisbon.",
    "Secret.[/THINK]Lisbon.",
    "Secret.</think><response>Lisbon.</response>",
    "Secret.<|end|><|start|>assistant<|channel|>final<|message|>Lisbon.<|return|>",
    "analysisSecret.assistantfinalLisbon.",
]


def read(text, cuts, *, hold, complete=True, family=FAMILY):
    events = []
    reply = ChatReply(Request(HELLO), family, events.append, hold=hold)
    edges = [0, *sorted(cuts), len(text)]
    for start, end in pairwise(edges):
        reply.take({"delta": {"content": text[start:end]}})
    reply.finish(complete)
    return parsers.collect(events)


CUTS = st.one_of(st.just(range(120)), st.lists(st.integers(0, 60), max_size=6))


@pytest.mark.parametrize("output", OUTPUTS + OPENED_BY_THE_TEMPLATE)
@given(cuts=CUTS, hold=st.booleans())
def test_every_familys_reasoning_is_split_off_wherever_the_chunks_end(output, cuts, hold):
    parsed = read(output, cuts, hold=hold or output in OPENED_BY_THE_TEMPLATE)
    assert parsed.content == "Lisbon."
    assert "Secret." in parsed.reasoning


@pytest.mark.parametrize("format", parsers.format_names())
def test_a_named_format_neither_lets_reasoning_through_nor_swallows_a_plain_answer(format):
    for output in ("[THINK]Secret.[/THINK]Lisbon.", "Secret.</think>Lisbon.", "Lisbon."):
        assert read(output, range(40), hold=True, family=AnyFamily(format)).content == "Lisbon."


@pytest.mark.parametrize(
    "answer",
    [
        "Wrap it in `<think>` and `</think>`.",
        "The <think> tag opens it.",
        "It is <response>ok</response>, or <b>[1]</b>",
        "[see above] 1 < 2, isn't it?",
    ],
)
@given(cuts=CUTS, hold=st.booleans())
def test_an_answer_that_only_mentions_markup_is_whole(answer, cuts, hold):
    assert read(answer, cuts, hold=hold).content == answer


@pytest.mark.parametrize("output", ["<think>Secret", "Secret", "</response> Well <think>Secret"])
def test_reasoning_that_is_cut_short_stays_hidden(output):
    assert "Secret" not in read(output, range(30), hold=True, complete=False).content


@pytest.mark.parametrize(
    ("format", "output"),
    [
        (None, '<tool_call>{"name": "note", "arguments": {"text": "<think>x</think>"}}</tool_call>'),
        (None, '<|tool_call|>[{"name": "note", "arguments": {"text": "<think>x</think>"}}]'),
        (None, '[TOOL_CALLS]note[ARGS]{"text": "<think>x</think>"}'),
        (None, '<|tool_call_start|>[note(text="<think>x</think>")]<|tool_call_end|>'),
        ("qwen3-xml", "<tool_call><function=note><parameter=text><think>x</think></parameter></function>"),
    ],
)
def test_calls_left_in_the_content_are_read_with_their_arguments_whole(format, output):
    (call,) = read(output, range(90), hold=True, family=AnyFamily(format)).tool_calls
    assert (call.name, call.arguments) == ("note", {"text": "<think>x</think>"})


async def heard_before_the_end(engine, server, *pieces, **options):
    """The server breaks off, so whatever was emitted had been streamed."""
    server.replies.append([*({"delta": each} for each in pieces), None])
    events = []
    with pytest.raises(EngineError, match="broke off"):
        await engine.generate(Request(HELLO, **options), events.append)
    return parsers.collect(events).content


async def test_plain_answers_stream_once_the_server_has_shown_that_it_opens_no_block(model_server):
    async with await open_engine(url=model_server.url) as engine:
        assert await heard_before_the_end(engine, model_server, {"content": "Hm"}) == ""
        assert (
            await heard_before_the_end(engine, model_server, {"reasoning": "Hm"}, {"content": "Lis"}) == "Lis"
        )
        model_server.says("Lisbon.")
        await engine.generate(Request(HELLO), [].append)
        assert await heard_before_the_end(engine, model_server, {"content": "Lis"}) == "Lis"
        assert await heard_before_the_end(engine, model_server, {"content": "Hm"}, thinking=True) == ""


async def test_a_server_that_opens_a_block_streams_only_what_follows_the_closer(model_server):
    async with await open_engine(url=model_server.url) as engine:
        for output in ("<think>Hm</think>Lisbon.", "Hm</think>Lisbon.", "Lisbon."):
            model_server.says(output)
            await engine.generate(Request(HELLO), [].append)
            assert await heard_before_the_end(engine, model_server, {"content": "Hm"}) == ""
        assert await heard_before_the_end(engine, model_server, {"content": "Hm</think>Lis"}) == "Lis"


async def test_a_held_answer_is_cut_at_its_limit(model_server):
    model_server.says(*["la "] * 20)
    events = []
    async with await open_engine(url=model_server.url) as engine:
        assert not await engine.generate(Request(HELLO, max_tokens=5), events.append)
    assert parsers.collect(events).content.count("la") in (5, 6)
