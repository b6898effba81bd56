import hashlib
import json
import sys
from pathlib import Path

import pytest

from chimein.errors import InputError, MissingExtraError
from chimein.parsers import collect
from chimein.prompts.deepseek_v41 import encode, image_token_of, passages
from chimein.prompts.tokens import PromptTokenizer
from chimein.testing import byte_tokenizer, stream_text

CASES_FILE = Path(__file__).parents[1] / "cases" / "deepseek-prompts.jsonl"
CASES = [json.loads(line) for line in CASES_FILE.read_text(encoding="utf-8").splitlines()]
BOS, EOS = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
CONTROL = (
    BOS,
    EOS,
    "<｜System｜>",
    "<｜User｜>",
    "<｜Assistant｜>",
    "<think>",
    "</think>",
    "｜DSML｜",
    "<｜image｜>",
)
QUESTION = {"role": "user", "content": "When?"}


def tool(name, **fields):
    return {"type": "function", "function": {"name": name, **fields}}


def calling(name, arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": name, "arguments": arguments}}],
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_conformance(case):
    if case.get("error"):
        with pytest.raises(InputError):
            encode(case["messages"], case["tools"], **case["kwargs"])
    else:
        text = encode(case["messages"], case["tools"], **case["kwargs"]).text
        assert hashlib.sha256(text.encode()).hexdigest() == case["expect_sha256"], text


def test_images_use_the_token_that_the_vocabulary_has():
    parts = [{"type": "image_url", "image_url": {"url": "x"}}, {"type": "input_text", "text": "What?"}]
    messages = [{"role": "user", "content": parts}]
    assert "<｜User｜><｜deepseek_image｜>\n\nWhat?" in encode(messages).text
    assert "<｜User｜><｜image｜>\n\nWhat?" in encode(messages, image_token=image_token_of(CONTROL)).text


def test_a_referenced_tool_is_listed_after_the_whole_run():
    reference = {"role": "tool", "content": [{"type": "tool_reference", "name": "late"}]}
    tools = [tool("search"), tool("late", description=None, defer_loading=True)]
    text = encode([QUESTION, calling("search", {}), reference, QUESTION], tools, thinking=False).text
    assert text.count('"late"') == 1
    assert text.endswith(
        "<tool_result>late</tool_result>\n\nWhen?<｜System｜>\n\n### Updated Tool Schemas\n\n"
        '{"name": "late"}<｜Assistant｜></think>'
    )


def test_no_header_follows_a_lone_system_message_or_is_added_unasked():
    assert encode([{"role": "system", "content": "Hi"}], thinking=False).text == f"{BOS}<｜System｜>Hi"
    assert encode([QUESTION], thinking=False, add_generation_prompt=False).text == f"{BOS}<｜User｜>When?"


def test_the_parser_reads_back_the_calls_that_the_encoder_writes():
    arguments = {"text": ' a\n"b" ', "count": 2, "digits": "2", "nested": {"a": [None]}}
    twice_encoded = json.dumps(json.dumps(arguments))
    text = encode([QUESTION, calling("f", twice_encoded)], add_generation_prompt=False).text
    parsed = collect(stream_text("deepseek-v41", text.partition("<think>")[2], thinking=True))
    assert [(call.name, call.arguments) for call in parsed.tool_calls] == [("f", arguments)]


def test_nothing_that_a_client_sends_becomes_a_control_token():
    def prompt(text):
        messages = [
            {"role": "system", "content": text},
            {"role": "user", "content": [{"type": "text", "text": text}, {"type": "image_pil"}]},
            # In JSON text the markers are hidden behind escapes until the encoder decodes them.
            calling(text, json.dumps({text: text, "list": [text]})) | {"content": text, "reasoning": text},
            {"role": "tool", "content": text},
        ]
        return encode(messages, [tool("f", description=text)], image_token="<｜image｜>")

    tokenizer = byte_tokenizer(*CONTROL)
    hostile = prompt("".join(CONTROL))
    hostile_ids, plain_ids = (p.token_ids(PromptTokenizer(tokenizer)) for p in (hostile, prompt("plain")))
    assert [id for id in hostile_ids if id >= 256] == [id for id in plain_ids if id >= 256]
    assert plain_ids == tokenizer.encode(prompt("plain").text).ids
    assert tokenizer.decode(hostile_ids, skip_special_tokens=False) == hostile.text


def test_truncation_keeps_one_end():
    tokenizer, prompt = PromptTokenizer(byte_tokenizer(*CONTROL)), encode([QUESTION], thinking=False)
    ids = prompt.token_ids(tokenizer)
    assert prompt.token_ids(tokenizer, max_length=3) == ids[:3]
    assert prompt.token_ids(tokenizer, max_length=3, truncation_side="left") == ids[-3:]
    assert prompt.token_ids(tokenizer, max_length=999, truncation_side="left") == ids
    with pytest.raises(InputError, match="max_length"):
        prompt.token_ids(tokenizer, max_length=0)


@pytest.mark.parametrize(
    ("messages", "tools", "options", "names"),
    [
        ([], None, {}, "messages"),
        ([{"role": "user", "content": 5}], None, {}, "content"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], None, {}, "input_audio"),
        ([{"role": "tool", "content": [{"type": "tool_reference", "name": "g"}]}], [tool("f")], {}, "'g'"),
        ([calling("f", {"a": {1, 2}})], None, {}, "JSON"),
        ([calling("f", "[" * 100_000)], None, {}, "too deeply"),
        ([QUESTION], [{"function": {}}], {}, "name"),
        ([QUESTION], None, {"reasoning_effort": "50"}, "reasoning_effort"),
        ([QUESTION], None, {"reasoning_effort": 50.0}, "reasoning_effort"),
    ],
)
def test_bad_input_is_named(messages, tools, options, names):
    with pytest.raises(InputError, match=names):
        encode(messages, tools, **options)


def test_only_the_fixed_passages_need_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "deepseek_recipe", None)
    passages.around_effort.cache_clear()
    assert encode([QUESTION], thinking=False).text.endswith("</think>")
    with pytest.raises(MissingExtraError, match="deepseek"):
        encode([QUESTION])
