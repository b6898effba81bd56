"""The built-in formats, in the order that detection tries them."""

from dataclasses import replace

from chimein.parsers.grammar import Block, Single, no_call
from chimein.parsers.harmony import BODY_ENDS, read_messages
from chimein.parsers.json_calls import (
    PYTHON_TAG,
    Envelope,
    ernie_answer,
    granite_answer,
    kimi_call,
    llama_calls,
    mistral_calls,
)
from chimein.parsers.python_calls import PYTHON_END, python_list, unmarked_calls
from chimein.parsers.reader import Format, Signs
from chimein.parsers.tagged_calls import (
    DSML,
    GEMMA_QUOTE,
    dsml_call,
    gemma_call,
    glm_call,
    minimax_call,
    qwen_call,
)

_THINK = {"<think>": "</think>"}
_PADDED_THINK_CLOSER = "\n</think>\n\n"
_DEEPSEEK_STOP = "<｜end▁of▁sentence｜>"
_DSML_BLOCK_OPENERS = (f"<{DSML} calls>", f"<{DSML} tool_calls>")
# Some Qwen templates mention `</think>` although their model never writes it. Only hybrids have the switch.
_QWEN_SWITCH = ("enable_thinking",)
_ANY_TEMPLATE = ("",)
_SEED_BUDGET = "<seed:cot_budget_reflect>"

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
    call_opener="<|channel|>commentary to=functions.",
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
    start_reasoning="<think>\n",
    call_opener='<tool_call>\n{"name": "',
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
    call_opener="<tool_call>\n<function",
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
    call_opener='{"name": "',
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

PYTHONIC = Format(
    name="pythonic",
    reasoning=_THINK,
    preamble=unmarked_calls,
    calls={
        **dict.fromkeys(("<|tool_call_start|>", "<|python_start|>", PYTHON_TAG), python_list),
        PYTHON_END: llama_calls,
    },
    call_closers=("<|tool_call_end|>",),
    dropped=("<|tool_call_end|>",),
    stops=("<|im_end|>", "<|eot|>", "<|eom|>", "<|eot_id|>", "<|eom_id|>"),
    signs=Signs(
        # Llama 3.2's own template asks for JSON. It writes Python under one that shows it `func_name1(`.
        in_template=(
            ("<|tool_call_start|>",),
            ("<|tool_list_start|>",),
            ("List of tools: [", "<|im_start|>"),
            ("<|header_start|>",),
            ("[func_name1(",),
        ),
        model_types=("lfm2", "lfm2_moe", "lfm2_vl", "llama4", "llama4_text"),
        reasons_unasked=(),
    ),
)

GRANITE = Format(
    name="granite",
    reasoning=_THINK,
    preamble=granite_answer,
    calls=dict.fromkeys(("<|tool_call|>", "<tool_call>"), Block("{", Envelope(), "]")),
    ends_reasoning={"<|tool_call|>": "["},
    text_after_calls=False,
    stops=("<|end_of_text|>",),
    start_reasoning="<think>",
    call_opener='<|tool_call|>[{"name": "',
    signs=Signs(
        in_template=(("<|start_of_role|>", "<|tool_call|>"),),
        model_types=("granite", "granitemoe"),
        reasons_unasked=(),
    ),
)

SEED_OSS = Format(
    name="seed-oss",
    # Told not to reason, one version of the template leaves the block open at its note on the budget.
    reasoning=dict.fromkeys(("<seed:think>", f"<seed:think>{_SEED_BUDGET}"), "</seed:think>"),
    calls={"<seed:tool_call>": Block("<function=", qwen_call, "</seed:tool_call>")},
    call_closers=("</seed:tool_call>",),
    ends_reasoning={"<seed:tool_call>": "<function="},
    stops=("<seed:eos>",),
    inner_tokens=(_SEED_BUDGET,),
    signs=Signs(in_template=(("<seed:think>",), ("<seed:tool_call>",)), model_types=("seed_oss",)),
)

MINIMAX = Format(
    name="minimax",
    reasoning=_THINK,
    calls={
        "<minimax:tool_call>": Block("<invoke name=", minimax_call, "</minimax:tool_call>"),
        "<tool_calls>": Block("{", Envelope(), "</tool_calls>"),  # MiniMax-M1
    },
    call_closers=("</minimax:tool_call>", "</tool_calls>"),
    ends_reasoning={"<minimax:tool_call>": "<invoke name="},
    stops=("[e~[", "<end_of_sentence>"),
    skip_reasoning=_PADDED_THINK_CLOSER,
    signs=Signs(
        in_template=(("<minimax:tool_call>",), ("<beginning_of_sentence>", "<tool_calls>")),
        model_types=("minimax_m2", "minimax_m1"),
        reasons_unasked=_ANY_TEMPLATE,
    ),
)

BUILT_IN = (
    DEEPSEEK_V41,
    HARMONY,
    GEMMA4,
    COHERE_COMMAND4,
    COHERE_COMMAND3,
    KIMI_K2,
    SEED_OSS,
    MINIMAX,
    GRANITE,
    PYTHONIC,
    GLM,
    QWEN3_XML,
    MISTRAL,
    ERNIE_45_VL_THINKING,
    HERMES,
    LLAMA3_JSON,
    DEEPSEEK_R1,
)
