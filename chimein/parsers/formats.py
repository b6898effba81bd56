"""The built-in formats, in the order that detection tries them."""

from dataclasses import replace

from chimein.parsers.grammar import Block, Single, no_call
from chimein.parsers.harmony import BODY_ENDS, read_messages
from chimein.parsers.json_calls import (
    PYTHON_TAG,
    Envelope,
    ernie_answer,
    kimi_call,
    llama_calls,
    mistral_calls,
)
from chimein.parsers.reader import Format, Signs
from chimein.parsers.tagged_calls import DSML, GEMMA_QUOTE, dsml_call, gemma_call, glm_call, qwen_call

_THINK = {"<think>": "</think>"}
_PADDED_THINK_CLOSER = "\n</think>\n\n"
_DEEPSEEK_STOP = "<｜end▁of▁sentence｜>"
_DSML_BLOCK_OPENERS = (f"<{DSML} calls>", f"<{DSML} tool_calls>")
# Some Qwen templates mention `</think>` although their model never writes it. Only hybrids have the switch.
_QWEN_SWITCH = ("enable_thinking",)
_ANY_TEMPLATE = ("",)

DEEPSEEK_V41 = Format(
    name="deepseek-v41",
    reasoning=_THINK,
    calls={**dict.fromkeys(_DSML_BLOCK_OPENERS, no_call), f'<{DSML} invoke name="': Single(dsml_call)},
    call_closers=(f"</{DSML} invoke>", f"</{DSML} calls>"),
    ends_reasoning=dict.fromkeys(_DSML_BLOCK_OPENERS, ""),
    text_after_calls=False,
    dropped=("</think>",),
    stops=(_DEEPSEEK_STOP,),
    inner_tokens=(DSML,),
    signs=Signs(
        # A template may keep the token in a variable, apart from the space that tells V4.1 from V4.
        in_template=((f"{DSML} ",), (DSML, "' invoke"), (DSML, '" invoke'), (DSML, "}} invoke")),
        model_types=("deepseek_v41",),
    ),
)

HARMONY = Format(
    name="harmony",
    grammar=read_messages,
    reasoning={"<|channel|>analysis<|message|>": "<|end|>"},
    call_closers=BODY_ENDS,
    skip_reasoning="<|end|><|start|>assistant",
    answer_opener="<|channel|>final<|message|>",
    inner_tokens=("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"),
    signs=Signs(
        in_template=(("<|channel|>", "<|message|>"),), model_types=("gpt_oss",), reasons_unasked=_ANY_TEMPLATE
    ),
)

GEMMA4 = Format(
    name="gemma4",
    reasoning=dict.fromkeys(("<|channel>thought\n", "<|channel>thought", "<|channel>"), "<channel|>"),
    calls={"<|tool_call>": Block("call:", gemma_call, "<tool_call|>")},
    call_closers=("<tool_call|>",),
    ends_reasoning={"<|tool_call>": ""},
    stops=("<turn|>", "<|tool_response>", "<eos>"),
    inner_tokens=(GEMMA_QUOTE, "<|channel>"),
    signs=Signs(in_template=(("<|tool_call>",), ("<|channel>",)), model_types=("gemma4", "gemma4_unified")),
)

COHERE_COMMAND3 = Format(
    name="cohere-command3",
    reasoning={"<|START_THINKING|>": "<|END_THINKING|>"},
    calls={
        "<|START_ACTION|>": Block(
            "{", Envelope("tool_name", ("parameters",), "tool_call_id"), "<|END_ACTION|>"
        )
    },
    call_closers=("<|END_ACTION|>",),
    dropped=("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
    citations=True,
    stops=("<|END_OF_TURN_TOKEN|>",),
    answer_opener="<|START_RESPONSE|>",
    signs=Signs(
        in_template=(("<|START_RESPONSE|>",), ("<|START_ACTION|>",)),
        model_types=("cohere2", "cohere2_vision"),
    ),
)

COHERE_COMMAND4 = replace(
    COHERE_COMMAND3,
    name="cohere-command4",
    dropped=("<|START_TEXT|>", "<|END_TEXT|>", *COHERE_COMMAND3.dropped),
    answer_opener="<|START_TEXT|>",
    signs=Signs(in_template=(("<|START_TEXT|>",),), model_types=("cohere2_moe",)),
)

KIMI_K2 = Format(
    name="kimi-k2",
    reasoning=_THINK,
    calls={"<|tool_calls_section_begin|>": no_call, "<|tool_call_begin|>": Single(kimi_call)},
    call_closers=("<|tool_call_end|>", "<|tool_calls_section_end|>"),
    ends_reasoning={"<|tool_calls_section_begin|>": ""},
    text_after_calls=False,
    stops=("<|im_end|>",),
    inner_tokens=("<|tool_call_argument_begin|>",),
    signs=Signs(in_template=(("<|tool_calls_section_begin|>",),), model_types=("kimi_k2", "kimi_k25")),
)

GLM = Format(
    name="glm",
    reasoning=_THINK,
    calls={"<tool_call>": Single(glm_call)},
    call_closers=("</tool_call>",),
    ends_reasoning={"<tool_call>": ""},
    stops=("<|user|>", "<|observation|>", "<|endoftext|>"),
    inner_tokens=("<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"),
    signs=Signs(in_template=(("<arg_key>",),), model_types=("glm4_moe", "glm4_moe_lite", "glm_moe_dsa")),
)

HERMES = Format(
    name="hermes",
    reasoning=_THINK,
    calls={"<tool_call>": Block("{", Envelope(), "</tool_call>")},
    call_closers=("</tool_call>",),
    stops=("<|im_end|>",),
    skip_reasoning=_PADDED_THINK_CLOSER,
    signs=Signs(
        in_template=(("<tool_call>",),),
        model_types=("qwen2", "qwen3", "qwen3_moe", "qwen3_next", "qwen3_vl"),
        reasons_unasked=_QWEN_SWITCH,
    ),
)

QWEN3_XML = replace(
    HERMES,
    name="qwen3-xml",
    calls={"<tool_call>": Block("<function=", qwen_call, "</tool_call>")},
    ends_reasoning={"<tool_call>": "<function="},
    signs=Signs(
        in_template=(("<function=", "<parameter="),),
        model_types=("qwen3_5", "qwen3_5_moe"),
        reasons_unasked=_QWEN_SWITCH,
    ),
)

MISTRAL = Format(
    name="mistral",
    reasoning={"[THINK]": "[/THINK]", **_THINK},
    calls={"[TOOL_CALLS]": mistral_calls},
    ends_reasoning={"[TOOL_CALLS]": ""},
    stops=("</s>",),
    inner_tokens=("[ARGS]", "[CALL_ID]"),
    signs=Signs(in_template=(("[TOOL_CALLS]",),), model_types=("mistral", "mistral3", "ministral3")),
)

ERNIE_45_VL_THINKING = replace(
    HERMES,
    name="ernie-45-vl-thinking",
    preamble=ernie_answer,
    text_after_calls=False,
    stops=("</s>", "<|end_of_sentence|>"),
    signs=Signs(
        in_template=(("</think>",),),
        model_types=("ernie4_5_moe_vl", "ernie4_5_vl_moe"),
        needs_model_type=True,
    ),
)

LLAMA3_JSON = Format(
    name="llama3-json",
    preamble=llama_calls,
    stops=("<|eom_id|>", "<|eot_id|>"),
    inner_tokens=(PYTHON_TAG,),
    signs=Signs(in_template=(("<|start_header_id|>", "ipython"),), model_types=("llama",)),
)

DEEPSEEK_R1 = Format(
    name="deepseek-r1",
    reasoning=_THINK,
    stops=(_DEEPSEEK_STOP,),
    skip_reasoning=_PADDED_THINK_CLOSER,
    signs=Signs(in_template=(("<｜Assistant｜>", "</think>"),), model_types=("deepseek_v3",)),
)

BUILT_IN = (
    DEEPSEEK_V41,
    HARMONY,
    GEMMA4,
    COHERE_COMMAND4,
    COHERE_COMMAND3,
    KIMI_K2,
    GLM,
    QWEN3_XML,
    MISTRAL,
    ERNIE_45_VL_THINKING,
    HERMES,
    LLAMA3_JSON,
    DEEPSEEK_R1,
)
