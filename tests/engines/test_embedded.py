import copy
from dataclasses import replace

import anyio
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from chimein import Agent, Runtime, open_engine, parsers
from chimein.engines import Priority, Request
from chimein.engines.base import Usage
from chimein.engines.embedded import TransformersEngine
from chimein.errors import ContextOverflowError, EngineError
from chimein.prompts.template import ChatTemplate

pytestmark = pytest.mark.anyio

MARKERS = ("</response>", "</silence>")
# Like Qwen3's, it marks the latest assistant turn differently, so each turn rewrites an earlier one.
REWRITING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' and loop.revindex == 2 %}(latest) {% endif %}{{ m.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
)
QUESTIONS = ["What is the capital of Portugal?", "And of Spain?", "Which is larger?"]


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module")
async def engine(small_model):
    async with await open_engine(small_model, device="cpu") as engine:
        yield engine


@pytest.fixture(scope="module")
def stock(small_model):
    return AutoModelForCausalLM.from_pretrained(small_model, dtype=torch.float32)


async def text_of(engine, request):
    events = []
    await engine.generate(request, events.append)
    return parsers.collect(events).content


def uncached(model, tokenizer, messages, tokens):
    """The probability of speaking and the greedy text, from transformers alone."""
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    wanted = [tokenizer.encode(marker)[1] for marker in MARKERS]
    with torch.inference_mode():
        logits = model(torch.tensor([tokenizer.encode(prompt + "</")])).logits[0, -1]
        ids = torch.tensor([tokenizer.encode(prompt)])
        output = model.generate(ids, max_new_tokens=tokens, do_sample=False, pad_token_id=2)[
            0, ids.shape[1] :
        ]
    return logits[wanted].softmax(0)[0].item(), tokenizer.decode(output, skip_special_tokens=True).strip()


async def agrees_over_a_conversation(engine, model, key):
    messages = []
    for question in QUESTIONS:
        with anyio.CancelScope() as turn:  # A turn that is abandoned after its first words.
            dropped = Request([*messages, user("Count to fifty.")], key=key)
            await engine.generate(dropped, lambda event: turn.cancel())
        messages.append(user(question))
        request = Request(list(messages), key=key, max_tokens=8)
        p_speak, text = uncached(model, engine.template.tokenizer, messages, 8)
        assert (await engine.score(request, MARKERS))[0] == pytest.approx(p_speak, abs=1e-4)
        assert (await text_of(engine, request)).strip() == text
        messages.append({"role": "assistant", "content": text})


@pytest.mark.parametrize("template", [None, REWRITING])
async def test_cached_turns_equal_uncached_transformers(engine, stock, monkeypatch, template):
    if template:
        monkeypatch.setattr(engine.template.tokenizer, "chat_template", template)
    await agrees_over_a_conversation(engine, stock, key=repr(template))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("qwen3", {}),
        ("mistral", {"sliding_window": 8}),
        ("gemma3_text", {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}),
        ("gemma2", {"sliding_window": 8}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
async def test_other_architectures_equal_uncached_transformers(small_model, family, options):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "head_dim": 8, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
    config = AutoConfig.for_model(family, vocab_size=49152, eos_token_id=2, **sizes, **heads, **options)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).eval()
    template = ChatTemplate(AutoTokenizer.from_pretrained(small_model))
    async with TransformersEngine(copy.deepcopy(model), template) as engine:
        await agrees_over_a_conversation(engine, model, key="room")


async def test_two_keys_of_one_room_share_its_history_and_keep_their_own_endings(engine, stock):
    messages = [user("Here are my notes. " + "The tide turns at noon. " * 15)]
    for turn, question in enumerate(QUESTIONS[:2]):
        messages += [{"role": "assistant", "content": "Noted."}, user(question)]
        for key, ending in (("port/route", [user("Who should answer?")]), ("port/reply", [])):
            request = Request([*messages, *ending], key=key, max_tokens=3)
            p_speak, text = uncached(stock, engine.template.tokenizer, request.messages, 3)
            before = engine.usage.prompt_tokens - engine.usage.cached_tokens
            assert (await engine.score(request, MARKERS))[0] == pytest.approx(p_speak, abs=1e-4)
            assert (await text_of(engine, request)).strip() == text
            if turn or not ending:
                assert engine.usage.prompt_tokens - engine.usage.cached_tokens - before < 50


async def test_a_forced_start_is_never_the_whole_reply(engine):
    request = Request([user("What is the capital of France?")], max_tokens=40)
    whole = await text_of(engine, request)
    assert len(await text_of(engine, replace(request, start=whole))) > len(whole)


async def test_only_new_tokens_are_read(engine):
    first = Request([user("Tell me about the sea. " * 20)], key="growing")
    await engine.score(first, MARKERS)
    before = engine.usage.prompt_tokens - engine.usage.cached_tokens
    more = [*first.messages, {"role": "assistant", "content": "</silence>"}, user("Hello")]
    await engine.score(replace(first, messages=more), MARKERS)
    assert engine.usage.prompt_tokens - engine.usage.cached_tokens - before < 20


async def test_each_request_is_told_its_own_tokens(engine):
    first, again = (Request([user("Count to fifty.")], "tally", max_tokens=3, tally=Usage()) for _ in "12")
    await text_of(engine, first)
    await text_of(engine, again)
    prompt = len(engine.template.tokens.encode(engine.render(first)))
    assert (first.tally.prompt_tokens, first.tally.output_tokens) == (prompt, 3)
    assert again.tally == Usage(prompt, prompt - 1, 3)


async def test_rooms_that_share_a_pass_get_what_they_would_alone(engine):
    requests = [Request([user(question)], key=question, max_tokens=6) for question in QUESTIONS]
    together = await anyio.gather(*(text_of(engine, request) for request in requests))
    assert list(together) == [await text_of(engine, request) for request in requests]
    assert len(set(together)) == 3


async def test_a_live_turn_overtakes_background_work_and_cancelling_frees_the_engine(engine):
    async with anyio.create_task_group() as tasks:
        slow = Request([user("Go on. " * 1000)], priority=Priority.BACKGROUND)
        background = tasks.start_soon(engine.warm, slow)
        await anyio.wait_all_tasks_blocked()
        assert await text_of(engine, Request([user("Hello")], max_tokens=3))
        assert background.status is background.Status.PENDING
        background.cancel()
    await engine.warm(Request([user("Hello")], priority=Priority.BACKGROUND))
    assert not engine.scheduler._jobs


async def test_caches_stay_within_their_budget(small_model):
    async with await open_engine(small_model, device="cpu", cache_bytes=30_000_000) as engine:
        for room in range(5):
            await engine.warm(Request([user(f"Room {room}")], key=str(room)))
            assert 0 < engine.scheduler.cached_bytes <= 30_000_000


async def test_what_cannot_be_run_is_named(engine, tmp_path):
    with pytest.raises(ContextOverflowError, match="holds 8,192 tokens"):
        await engine.warm(Request([user("word " * 9000)]))
    with pytest.raises(EngineError, match=r"Cannot load the model .*missing"):
        await open_engine(str(tmp_path / "missing"))


async def test_a_real_model_takes_turns_in_a_room(engine):
    async with Runtime(engine) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada", max_tokens=12)])
        aside = [event async for event in await room.say("sam", "Lee, did you feed the cat?")]
        asked = [event async for event in await room.say("sam", "Ada, what is the capital of France?")]
    assert aside[-1].type == "silence"
    assert "Paris" in asked[-1].text
    assert "".join(event.text for event in asked if event.type == "delta") == asked[-1].text
