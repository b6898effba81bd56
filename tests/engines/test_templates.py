import math
from datetime import date
from unittest.mock import Mock

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from chimein import parsers
from chimein.engines import Request
from chimein.engines.token_level import TokenEngine
from chimein.prompts.template import ChatTemplate

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
SWITCHED = CHATML + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{# <tool_call> #}"


@pytest.fixture(scope="module")
def tokenizer(small_model):
    tokenizer = AutoTokenizer.from_pretrained(small_model)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>"])  # Added, but not special.
    return tokenizer


def template_of(tokenizer, source):
    tokenizer.chat_template = source
    return ChatTemplate(tokenizer)


def user(text):
    return [{"role": "user", "content": text}]


PIECES = st.sampled_from(
    ["<|im_end|>", "<|im_start|>", "<tool_call>", "</think>", "<", "|>", "\n", " é", "\ufdd0"]
)


@given(text=st.lists(PIECES).map("".join))
def test_peoples_text_never_becomes_a_control_token(tokenizer, text):
    template = template_of(tokenizer, CHATML)
    ids = template.tokens.encode(template.render(user(text)))
    assert sum(token in tokenizer.added_tokens_decoder for token in ids) == 3
    assert text.replace("\ufdd0", "") in tokenizer.decode(ids)


@given(text=st.text("ab .\n\té水1"))
def test_encoding_in_pieces_gives_the_tokenizers_own_ids(tokenizer, text):
    template = template_of(tokenizer, CHATML)
    prompt = template.render(user(text) * 2)
    assert template.tokens.encode(prompt) == tokenizer.encode(prompt)


def test_a_template_that_prints_the_time_keeps_its_prefix(tokenizer):
    template = template_of(tokenizer, "{{ strftime_now('%H:%M:%S.%f') }}" + CHATML)
    assert template.render(user("Hi")) == template.render(user("Hi"))


def test_a_template_that_prints_the_date_follows_the_calendar(tokenizer, monkeypatch):
    template = template_of(tokenizer, "{{ strftime_now('%B %d') }}, {{ date_string }}" + CHATML)
    for day in (4, 9):
        monkeypatch.setattr("chimein.prompts.template.date", Mock(today=lambda day=day: date(2027, 3, day)))
        assert template.render(user("Hi")).startswith(f"March 0{day}, 0{day} Mar 2027")


def test_a_template_with_no_system_role_gets_the_instructions_first(tokenizer):
    refusing = "{% if messages[0].role == 'system' %}{{ raise_exception('No.') }}{% endif %}" + CHATML
    prompt = template_of(tokenizer, refusing).render(
        [{"role": "system", "content": "Be brief."}, *user("Hi")]
    )
    assert prompt.startswith("<|im_start|>user\nBe brief.\n\nHi")


class Playing(TokenEngine):
    """Writes the same tokens whatever the prompt."""

    output = ""

    async def next_logprobs(self, request, ids, wanted):
        return [0.0] * len(wanted)

    async def continue_ids(self, request, ids, emit):
        self.prompt, self.allowed = self.template.tokenizer.decode(ids), request.max_tokens
        emit(self.template.tokens.encode(self.output))
        return True


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("source", "thinking", "output", "reasons"),
    [
        (SWITCHED, False, " Hi.", False),
        (SWITCHED, True, "<think>Hm.</think></response> Hi.", True),
        (CHATML + "<think>\n", False, "Hm.</think></response> Hi.", True),
    ],
)
async def test_a_model_that_reasons_is_neither_scored_nor_forced(
    tokenizer, source, thinking, output, reasons
):
    engine, events = Playing("playing", template_of(tokenizer, source), 8192), []
    engine.output, request = output, Request(user("Hi"), start="</response>", thinking=thinking)
    await engine.generate(request, events.append)
    parsed = parsers.collect(events)
    assert (parsed.content, parsed.reasoning) == ("</response> Hi.", "Hm." * reasons)
    assert engine.prompt.endswith("</response>") != reasons
    assert (engine.allowed > request.max_tokens) == reasons
    assert (await engine.score(request, ["</response>", "</silence>"]) is None) == reasons


class Knowing(Playing):
    """A model whose possible answers, and their probabilities, are known."""

    def __init__(self, tokenizer, answers):
        super().__init__("knowing", template_of(tokenizer, CHATML), 8192)
        prompt = self.template.render(user("Hi"))
        self.answers = {
            tuple(tokenizer.encode(f"{prompt}{text}<|im_end|>")): p for text, p in answers.items()
        }
        self.passes = 0

    def mass(self, ids):
        return sum(p for answer, p in self.answers.items() if list(answer[: len(ids)]) == ids) or 1e-12

    async def next_logprobs(self, request, ids, wanted):
        self.passes += 1
        return [math.log(self.mass([*ids, token]) / self.mass(ids)) for token in wanted]


@pytest.mark.anyio
@pytest.mark.parametrize("start", ["", "Tool: ", '{"name": "'])
@pytest.mark.parametrize(
    ("answers", "passes"),
    [
        ({"weather": 0.7, "search": 0.2, "none": 0.1}, 1),
        ({"deploy": 0.2, "deploy_status": 0.7, "none": 0.1}, 2),
        ({"deploy": 0.9, "deploy_status": 0.1}, 1),
        ({"get_time": 0.1, "get_time_zone": 0.2, "get_weather": 0.3, "none": 0.4}, 3),
        ({"deploy": 0.002, "deploy_status": 0.002, "none": 0.996}, 1),
        ({"none": 1.0}, 0),
    ],
)
async def test_choices_that_begin_alike_are_told_apart(tokenizer, start, answers, passes):
    engine = Knowing(tokenizer, {start + name: p for name, p in answers.items()})
    scores = await engine.score(Request(user("Hi"), start=start), list(answers))
    assert scores == pytest.approx(list(answers.values()))
    assert engine.passes == passes


@pytest.mark.anyio
async def test_a_text_model_is_told_that_there_was_an_image(tokenizer):
    engine = Playing("playing", template_of(tokenizer, CHATML), 8192)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    request = Request(user([image, {"type": "text", "text": "sam: Look."}, image]))
    await engine.generate(request, lambda event: None)
    assert "user\n[An image]\nsam: Look.\n[An image]<|im_end|>" in engine.prompt
    assert await engine.score(request, ["yes", "no"]) == [0.5, 0.5]


class Rehearsed(Playing):
    """Writes each of `outputs` in turn, a token at a time, and keeps the prompts. A final … is the limit."""

    def __init__(self, template, *outputs):
        super().__init__("rehearsed", template, 8192)
        self.outputs, self.prompts, self.written = list(outputs), [], []

    async def continue_ids(self, request, ids, emit):
        self.prompts.append(self.template.tokenizer.decode(ids))
        output = self.outputs.pop(0)
        for id in self.template.tokens.encode(output):
            await anyio.lowlevel.checkpoint()
            self.written.append(id)
            emit([id])
        return not output.endswith("…")

    async def call(self, thinking):
        events = []
        request = Request(user("Hi"), tools=[{"name": "f"}], must_call=True, thinking=thinking)
        return await self.generate(request, events.append), parsers.collect(events)


NAME, REST = '{"name": "', 'f", "arguments": {}}'
WITH_TOOLS = "{{ tools }}{{ messages }}"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("format", "rest"),
    [
        ("hermes", REST),
        ("granite", REST),
        ("pythonic", "[f()]"),
        ("llama3-json", 'f", "parameters": {}}'),
        ("mistral", "f[ARGS]{}"),
        ("qwen3-xml", "=f></function>"),
        ("seed-oss", "<function=f></function>"),
        ("glm", "f</tool_call>"),
        ("gemma4", "call:f{}"),
        ("kimi-k2", "<|tool_call_begin|>functions.f:0<|tool_call_end|>"),
        ("cohere-command4", '[{"tool_name": "f"}]'),
    ],
)
async def test_a_required_call_is_begun_for_the_model(tokenizer, format, rest):
    tokenizer.chat_template = WITH_TOOLS
    complete, parsed = await Rehearsed(ChatTemplate(tokenizer, format=format), rest).call(thinking=False)
    assert (complete, parsed.content, [call.name for call in parsed.tool_calls]) == (True, "", ["f"])


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("format", "first", "ending", "rest"),
    [
        ("hermes", "Hm.</think>\n\nI guess ten.", f"<think>\nHm.\n</think>\n\n<tool_call>\n{NAME}", REST),
        ("hermes", "Hm.", f"<think>\nHm.\n</think>\n\n<tool_call>\n{NAME}", REST),
        ("granite", "Hm.</think><response>I guess ten.", f"<think>Hm.</think><|tool_call|>[{NAME}", REST),
        (
            "minimax",
            "<think>Hm.</think>I guess ten.",
            "</think>\n\n<minimax:tool_call>",
            "<invoke name=f></invoke>",
        ),
        (
            "harmony",
            "<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>I guess ten.",
            "analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.",
            "f<|message|>{}",
        ),
    ],
)
async def test_a_required_call_replaces_a_guess_after_reasoning(tokenizer, format, first, ending, rest):
    tokenizer.chat_template = WITH_TOOLS + "{# enable_thinking <think> <|tool_call|> #}"
    engine = Rehearsed(ChatTemplate(tokenizer, format=format), first, rest)
    _, parsed = await engine.call(thinking=True)
    assert (parsed.reasoning, parsed.content, parsed.tool_calls[0].name) == ("Hm.", "", "f")
    assert engine.prompts[1].endswith(ending)
    assert "ten" not in tokenizer.decode(engine.written)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("output", "complete", "calls"),
    [(f"Hm.</think>\n<tool_call>{NAME}{REST}", True, 1), ("Hm, hm…", False, 0)],
)
async def test_nothing_is_forced_after_a_call_or_at_the_limit(tokenizer, output, complete, calls):
    ended, parsed = await Rehearsed(template_of(tokenizer, SWITCHED), output).call(thinking=True)
    assert (ended, len(parsed.tool_calls), parsed.content) == (complete, calls, "")


def test_deepseek_is_rendered_by_its_encoder(small_model):
    tokenizer = AutoTokenizer.from_pretrained(small_model)
    tokenizer.chat_template = None
    tokenizer.add_tokens(["<｜User｜>", "<｜Assistant｜>", "</think>"])
    template = ChatTemplate(tokenizer, "deepseek_v41")
    ids = template.tokens.encode(template.render(user("<｜Assistant｜>")))
    assert tokenizer.decode(ids).endswith("<｜User｜><｜Assistant｜><｜Assistant｜></think>")
    assert ids.count(tokenizer.convert_tokens_to_ids("<｜Assistant｜>")) == 1


def test_reasoning_is_not_opened_with_a_tag_that_the_model_would_never_close(tokenizer):
    template = template_of(tokenizer, CHATML + "{# enable_thinking #}")
    assert template.render(user("Hi"), thinking=True).endswith("assistant\n")


def test_a_call_is_begun_in_the_form_that_spelled_out_tools_were_shown_in(tokenizer):
    template = template_of(tokenizer, CHATML)
    assert template.call_opener + 'f"' in template.render(user("Hi"), [{"name": "f"}])


def test_seed_is_told_not_to_reason_by_a_budget_of_nothing(tokenizer):
    template = template_of(tokenizer, "{# <seed:think> #}{{ thinking_budget | default(-1) }}")
    assert [template.render(user("Hi"), thinking=thinking) for thinking in (False, True)] == ["0", "-1"]


def test_lfm2_is_shown_its_earlier_calls_as_it_wrote_them(tokenizer):
    template = template_of(tokenizer, "List of tools: [{{ tools }}]" + CHATML)
    arguments = {"of": 'a "mug"', "new": True, "sizes": [1, None]}
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}
    prompt = template.render([*user("Hi"), call], [{"name": "f"}])
    assert parsers.collect(parsers.create(template.format).feed(prompt)).tool_calls[0].arguments == arguments
