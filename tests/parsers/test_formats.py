"""Rules of the formats that the conformance cases leave out."""

import json

import pytest

from chimein import parsers
from chimein.errors import InputError
from chimein.parsers import CallArguments, CallStarted, Citation, Content, OpenAIDeltas
from chimein.testing import check_chunkings, stream, stream_text

F = '{"name": "f", "arguments": {"a": 1}}'
CALL = [("f", {"a": 1})]
BARE = [("f", {})]
INVOKE = (
    '<｜DSML｜ invoke name="f">\n<｜DSML｜ parameter name="a">{}</｜DSML｜ parameter>\n</｜DSML｜ invoke>'
)
KIMI = "<|tool_calls_section_begin|><|tool_call_begin|>{}<|tool_call_end|><|tool_calls_section_end|>"
NEXT = "<|end|><|start|>assistant"


@pytest.mark.parametrize(
    ("format", "text", "reasoning", "content", "calls"),
    [
        ("hermes", " \n<think><think>a</think>b<think>c</think>", "a", "b<think>c</think>", []),
        ("hermes", "a<|im_end|>b<|im_end|>", "", "a<|im_end|>b", []),
        ("hermes", f"<tool_call>[{F}, {F}]</tool_call>", "", "", CALL * 2),
        ("hermes", f"<tool_call>{F}\n<tool_call>{F}}}\n</tool_call>", "", "", CALL * 2),
        ("hermes", f"<tool_call>{F}\n</tool_", "", "", CALL),
        ("hermes", f"<tool_call>{F}\nBack soon, Sam.", "", "Back soon, Sam.", CALL),
        ("hermes", '<tool_call>{"name": "f"}</tool_call>', "", "", BARE),
        ("hermes", '<tool_call>{"name": "f", "arguments": "{\\"a\\": 1}"}</tool_call>', "", "", CALL),
        ("hermes", "Write <tool_call> first.", "", "Write <tool_call> first.", []),
        ("hermes", F, "", F, []),
        ("qwen3-xml", "<think>a<tool_call>\n<function=f>\n</function>", "a", "", BARE),
        ("qwen3-xml", "<think>a <tool_call>\n", "a <tool_call>", "", []),
        (
            "qwen3-xml",
            "<tool_call><function=f><parameter=a>\nx</function>\n<parameter=b>y</parameter></function>",
            "",
            "",
            [("f", {"a": "x</function>", "b": "y"})],
        ),
        ("deepseek-v41", f"a</think>b{INVOKE.format(1)}c", "", "ab", CALL),
        ("deepseek-v41", INVOKE.format("[1,"), "", "", [("f", {"a": "[1,"})]),
        ("deepseek-v41", INVOKE.format("NaN"), "", "", [("f", {"a": "NaN"})]),
        ("cohere-command4", "<|START_RESPONSE|>a<co>b</c", "", "ab", []),
        ("cohere-command3", '<|START_ACTION|>[{"tool_name": "f"}]<|START_RESPONSE|>a', "", "a", BARE),
        ("cohere-command3", "<|START_RESPONSE|><co>a<|END_RESPONSE|>", "", "a", []),
        ("ernie-45-vl-thinking", f"<think>a</think> <tool_call>{F}", "a", f"<tool_call>{F}", []),
        ("ernie-45-vl-thinking", f" \n<tool_call>{F}", "", f"<tool_call>{F}", []),
        (
            "harmony",
            f"<|channel|>analysis to=python<|message|>1{NEXT}<|channel|>final<|message|>a",
            "",
            "a",
            [],
        ),
        ("harmony", ' to=functions.f<|channel|>analysis code<|message|>{"a": 1}', "", "", CALL),
        ("harmony", "<|channel|>commentary to=functions.f<|constrain|>json<|message|><|call|>", "", "", BARE),
        ("harmony", f"<|channel|>final<|message|>a{NEXT}<|channel|>fin", "", "a", []),
        ("llama3-json", f'{F}; {{"name": "g", "par', "", "", CALL),
        ("llama3-json", f"{F} Done; bye.", "", "Done; bye.", CALL),
        ("llama3-json", '<|python_tag|>{"na', "", "", []),
        ("llama3-json", '{"name": 1, "parameters": {}}', "", '{"name": 1, "parameters": {}}', []),
        ("llama3-json", '{"name": "f", "parameters": "{}"}', "", '{"name": "f", "parameters": "{}"}', []),
        ("llama3-json", "{ is a brace", "", "{ is a brace", []),
        ("pythonic", '{"a": <|tool_call_end|>1', "", '{"a": 1', []),
        ("mistral", "<think>a[/THINK]b</think>c", "a[/THINK]b", "c", []),
        ("mistral", f"[TOOL_CALLS][{F}] Done [1].", "", "Done [1].", CALL),
        (
            "kimi-k2",
            "<think>a" + KIMI.format('f:12<|tool_call_argument_begin|>{"a": 1}') + "b",
            "a",
            "",
            CALL,
        ),
        ("kimi-k2", KIMI.format("functions.f:0<|tool_call_argument_begin|>"), "", "", BARE),
        (
            "glm",
            "\n<think>a</think>\n<tool_call>f\n<arg_key> a </arg_key>\n"
            "<arg_value></tool_call></arg_value>\n</tool_call>",
            "a",
            "",
            [("f", {"a": "</tool_call>"})],
        ),
        (
            "gemma4",
            '<|tool_call>call:a-b{<|"|>k:1<|"|>: ["x}\\"", 1e3, {}], at: 12:30, s:<|"|><tool_call|><|"|>}',
            "",
            "",
            [("a-b", {"k:1": ['x}"', 1000.0, {}], "at": "12:30", "s": "<tool_call|>"})],
        ),
    ],
)
def test_rule(format, text, reasoning, content, calls):
    parsed = check_chunkings(format, text)
    assert (parsed.reasoning, parsed.content) == (reasoning, content)
    assert [(call.name, call.arguments) for call in parsed.tool_calls] == calls


@pytest.mark.parametrize(
    ("broken", "name", "reason"),
    [
        ('{"name": "g", "arguments": {"a": 1}', "g", "broken off"),
        ('{"name": "g", "arguments": {"a": NaN}}', "g", "invalid JSON"),
        ('{"name": "g", "arguments": {"a": 1e999}}', "g", "invalid JSON"),
        ('{"name": "g", "arguments": [1]}', "g", "not an object"),
        ('{"name": "g", "arguments": {}, "name": "h"}', "g", "two different names"),
        ('{"arguments": {}}', None, "no tool name"),
        ("g(1)", None, "no call"),
    ],
)
def test_a_malformed_call_is_reported_and_the_next_is_read(broken, name, reason):
    parsed = check_chunkings("hermes", f"<tool_call>{broken}</tool_call><tool_call>{F}</tool_call>")
    (failed,), (call,) = parsed.failed_calls, parsed.tool_calls
    assert (failed.index, failed.name, call.index, call.name, parsed.content) == (0, name, 1, "f", "")
    assert reason in failed.reason


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "0042", "0042"),
        ({"type": "integer"}, " 0042 ", 42),
        ({"type": "integer"}, "2.5", "2.5"),
        ({"type": "integer"}, "1_000", "1_000"),
        ({"type": "number"}, "-1.5e2", -150.0),
        ({"type": "number"}, "inf", "inf"),
        ({"type": "number"}, "1e999", "1e999"),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "None", None),
        ({"anyOf": [{"type": "string"}, {"type": "boolean"}]}, "FALSE", False),
        ({"oneOf": [{"$ref": "#/$defs/loop"}]}, "[1]", [1]),
        ({"type": "object"}, "[1]", "[1]"),
        ({"type": "array"}, "[NaN]", "[NaN]"),
        ({}, "7", "7"),
    ],
)
def test_schema_typing(schema, text, value):
    loop = {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "array"}]}
    tools = [{"name": "f", "parameters": {"properties": {"a": schema}, "$defs": {"loop": loop}}}]
    output = f"<tool_call><function=f><parameter=a>\n{text}\n</parameter></function>"
    (call,) = check_chunkings("qwen3-xml", output, tools=tools).tool_calls
    assert repr(call.arguments) == repr({"a": value})


@pytest.mark.parametrize(
    ("format", "text", "id"),
    [
        ("mistral", "[TOOL_CALLS]f[CALL_ID]abcDEF123[ARGS]{}", "abcDEF123"),
        ("mistral", '[TOOL_CALLS][{"name": "f", "arguments": {}, "id": "abcDEF123"}]', "abcDEF123"),
        ("mistral", "[TOOL_CALLS]f{}", "call00000"),
        ("kimi-k2", KIMI.format("functions.f:3<|tool_call_argument_begin|>{}"), "functions.f:3"),
        (
            "cohere-command3",
            '<|START_ACTION|>[{"tool_call_id": "4", "tool_name": "f", "parameters": {}}',
            "4",
        ),
    ],
)
def test_call_ids(format, text, id):
    assert stream_text(format, text)[0] == CallStarted(0, id, "f")


@pytest.mark.parametrize(
    ("format", "start"),
    [
        ("hermes", '<tool_call>{"name": "f", "arguments": {"a": "'),
        ("llama3-json", '{"name": "f", "parameters": {"a": "'),
        ("qwen3-xml", "<tool_call><function=f><parameter=a>\n"),
        ("gemma4", '<|tool_call>call:f{a:<|"|>'),
        ("pythonic", "[f(a='x"),
        ("granite", '<|tool_call|>[{"name": "f", "arguments": {"a": "'),
        ("seed-oss", "<seed:tool_call><function=f><parameter=a>x"),
        ("minimax", '<minimax:tool_call><invoke name="f"><parameter name="a">'),
    ],
)
def test_arguments_stream_as_they_arrive(format, start):
    parser = parsers.create(format)
    parser.feed(start)
    assert parser.feed("some") == [CallArguments(0, "some")]


def test_only_a_possible_marker_is_held_back():
    parser = parsers.create("hermes")
    assert parser.feed("a <to") == [Content("a ")]
    assert parser.feed("p>") == [Content("<top>")]


def test_citations_point_into_the_cleaned_text():
    text = (
        "So <co>x</co: 2:[0]><|END_THINKING|><|START_TEXT|>\n<co>Två</co: 0:[1,2],1:[0]> go <co>now</co: 0:["
    )
    parsed = check_chunkings("cohere-command4", text, thinking=True)
    assert parsed.content == "Två go now"
    assert parsed.citations == [
        Citation(3, 4, "x", ((2, (0,)),), in_reasoning=True),
        Citation(0, 3, "Två", ((0, (1, 2)), (1, (0,)))),
    ]


@pytest.mark.parametrize(("eager", "names"), [(False, ["f"]), (True, ["g", "f"])])
def test_openai_deltas_send_a_failed_call_only_if_eager(eager, names):
    text = f'<think>a</think>b<tool_call>{{"name": "g", "arguments": {{</tool_call><tool_call>{F}'
    adapter = OpenAIDeltas(eager=eager)
    deltas = [delta for event in stream_text("hermes", text) for delta in adapter.feed([event])]
    assert deltas[:2] == [{"reasoning_content": "a"}, {"content": "b"}]
    calls = [delta["tool_calls"][0] for delta in deltas[2:]]
    assert [(c["index"], c["function"]["name"]) for c in calls if "id" in c] == list(enumerate(names))
    last = "".join(call["function"]["arguments"] for call in calls if call["index"] == len(names) - 1)
    assert json.loads(last) == {"a": 1}


@pytest.mark.parametrize(
    ("format", "template"),
    [
        ("hermes", '<tool_call>{"name": "f", "arguments": {"a": VALUE}}'),
        ("gemma4", "<|tool_call>call:f{a:VALUE}"),
        ("deepseek-v41", INVOKE.format("VALUE")),
        ("pythonic", "[f(a=VALUE)]"),
    ],
)
def test_nesting_is_read_up_to_the_limit_and_refused_past_it(format, template):
    def nested(depth):
        return stream(format, [template.replace("VALUE", "[" * (depth - 1) + "]" * (depth - 1))])

    assert parsers.collect(nested(parsers.MAX_DEPTH)).tool_calls
    for depth in (parsers.MAX_DEPTH + 1, 1_000_000):
        with pytest.raises(InputError, match="nest deeper"):
            nested(depth)


def test_an_output_past_the_size_limit_is_refused():
    parser = parsers.create("hermes")
    parser.feed("a")
    with pytest.raises(InputError, match="longer than the limit"):
        parser.feed("a" * parsers.MAX_OUTPUT_CHARS)


def test_a_parser_reads_one_output():
    parser = parsers.create("hermes")
    parser.finish()
    with pytest.raises(InputError, match="has finished"):
        parser.feed("a")
