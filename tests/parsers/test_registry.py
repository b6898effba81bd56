import subprocess
import sys

import pytest

from chimein import parsers
from chimein.errors import InputError
from chimein.parsers import Block, Envelope, Format, Signs, registry
from chimein.testing import check_chunkings

QWEN_END = "<|im_start|>assistant\n"
HYBRID = "<tool_call> </think> enable_thinking"


@pytest.mark.parametrize(
    ("template", "model_type", "format"),
    [
        (None, "deepseek_v41", "deepseek-v41"),
        ("set dsml = '｜DSML｜' <｜Assistant｜></think> '<' + dsml + ' invoke name'", None, "deepseek-v41"),
        ("set dsml = '｜DSML｜' <｜Assistant｜></think> '<' + dsml + 'invoke name'", None, "deepseek-r1"),
        ("<|channel|>final<|message|>", None, "harmony"),
        ("<|channel>thought", None, "gemma4"),
        ("<|START_ACTION|><|START_TEXT|>", "cohere2_vision", "cohere-command4"),
        ("<|START_ACTION|>", "cohere2_vision", "cohere-command3"),
        ("<|tool_calls_section_begin|>", "deepseek_v3", "kimi-k2"),
        ("<tool_call><arg_key>", None, "glm"),
        ("<tool_call><function=f><parameter=a>", "qwen3_moe", "qwen3-xml"),
        ("[TOOL_CALLS]", None, "mistral"),
        ("<tool_call></think>", "ernie4_5_moe_vl", "ernie-45-vl-thinking"),
        ("<|start_header_id|>ipython <tool_call></think>", "llama", "hermes"),
        ("<|start_header_id|>ipython", "llama", "llama3-json"),
        ("<｜Assistant｜></think>", "qwen2", "deepseek-r1"),
        ("<|im_start|>", "llama", "hermes"),
        (None, None, "hermes"),
        ("<|im_start|><|tool_list_start|>", "lfm2", "pythonic"),
        ("<|im_start|> List of tools: [ </think>", "lfm2", "pythonic"),
        ("<|header_start|>ipython", "llama4", "pythonic"),
        ("<|start_header_id|>ipython [func_name1(a=b)]", "llama", "pythonic"),
        ("<|start_of_role|><|tool_call|>", "granite", "granite"),
        ("<|start_of_role|><tool_call>", "granite", "hermes"),
        ("<seed:tool_call><function=f><parameter=a>", None, "seed-oss"),
        ('<minimax:tool_call><parameter name="a">', None, "minimax"),
        (None, "seed_oss", "seed-oss"),
    ],
)
def test_detection(template, model_type, format):
    assert parsers.detect_format(template, model_type) == format


@pytest.mark.parametrize(
    ("format", "template", "prompt", "opens", "may_reason"),
    [
        ("hermes", "<|im_start|>", "I typed <think>" + QWEN_END, False, False),
        ("hermes", "<tool_call> </think>", QWEN_END, False, False),
        ("hermes", HYBRID, QWEN_END, False, True),
        ("hermes", HYBRID, QWEN_END + "<think>\n\n</think>\n\n", False, False),
        ("hermes", "", QWEN_END + "<think>\n", True, True),
        ("deepseek-v41", None, "<｜Assistant｜><think>", True, True),
        ("deepseek-v41", None, "<｜Assistant｜></think>", False, False),
        ("kimi-k2", "<think></think>", "<|im_middle|>", False, True),
        ("gemma4", "<|channel>", "<|channel>thought\n", True, True),
        ("cohere-command4", "", "<|START_THINKING|>", True, True),
        ("cohere-command3", "<|START_THINKING|>", "<|CHATBOT_TOKEN|>", False, True),
        ("harmony", None, "<|start|>assistant", False, True),
        ("harmony", None, "<|start|>assistant<|channel|>analysis<|message|>", True, True),
        ("granite", "<think></think>", "<|end_of_role|>", False, False),
        ("seed-oss", "<seed:think>", "<seed:bos>assistant\n", False, True),
        ("seed-oss", "<seed:think>", "<seed:think>Budget: 0</seed:think>", False, False),
        ("seed-oss", "<seed:think>", "<seed:think><seed:cot_budget_reflect>", True, True),
        ("minimax", "", "]~b]ai\n<think>\n", True, True),
        ("llama3-json", "<think>", "<|end_header_id|>\n\n", False, False),
    ],
)
def test_what_a_prompt_leaves_open(format, template, prompt, opens, may_reason):
    assert parsers.opens_reasoning(format, prompt) == opens
    assert parsers.may_reason(format, template, prompt) == may_reason
    opener = parsers.answer_opener(format, prompt)
    parsed = check_chunkings(format, opener + "Hello", thinking=opens)
    assert (parsed.reasoning, parsed.content) == ("", "Hello")
    assert parsers.answer_opener(format, prompt + opener) == ""


def test_names_resolve_loosely_and_an_unknown_one_lists_the_choices():
    assert parsers.get_format("Cohere_Command4").name == "cohere-command4"
    with pytest.raises(InputError, match=r"'qwen'.*qwen3-xml"):
        parsers.create("qwen")


def test_a_registered_format_is_found_and_detected(monkeypatch):
    monkeypatch.setattr(registry, "_formats", list(registry._formats))
    acme = Format(
        name="acme",
        reasoning={"<plan>": "</plan>"},
        calls={"<use>": Block("{", Envelope("tool", ("input",)), "</use>")},
        call_closers=("</use>",),
        signs=Signs(in_template=(("<use>",),)),
    )
    parsers.register(acme)
    parsed = check_chunkings("ACME", '<plan>Ask.</plan><use>{"tool": "tide", "input": {"days": 2}}</use>')
    assert (parsed.reasoning, parsed.tool_calls[0].arguments) == ("Ask.", {"days": 2})
    assert parsers.detect_format("<tool_call><use>", None) == "acme"
    with pytest.raises(InputError, match="already"):
        parsers.register(acme)


def test_parsing_text_loads_no_model_library():
    code = "import sys, chimein.parsers; print({'torch', 'transformers', 'tokenizers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
