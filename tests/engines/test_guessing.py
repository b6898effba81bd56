"""Guessed tokens save passes, and never change what is written."""

import anyio
import pytest
import torch

from benchmarks.seeded import save_with_tokenizer, seeded_model
from chimein.engines import Request
from chimein.engines.embedded import TransformersEngine, draft, scheduler
from chimein.engines.embedded.guessing import guess
from chimein.errors import InputError

SHAPE = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
PROMPTS = [[5, 6, 7], [9, 8, 7, 6]]


@pytest.mark.parametrize(
    ("text", "limit", "guessed"),
    [
        ("a", 7, ""),
        ("abc", 7, ""),
        ("abcdea", 7, "b"),
        ("abcdefgh abc", 7, "def"),
        ("abcdefgh abc", 2, "de"),
        ("xa1 ya2 xa", 7, "1 "),
        ("a1 a2 a", 7, "2 "),
        ("aaaa", 7, "a"),
    ],
)
def test_a_guess_follows_the_longest_earlier_copy(text, limit, guessed):
    assert bytes(guess(list(text.encode()), limit)).decode() == guessed


@pytest.fixture
async def engine(tmp_path):
    model = seeded_model("llama", torch.float32, **SHAPE, vocab_size=256, initializer_range=0.3)
    model.generation_config.eos_token_id = None
    async with TransformersEngine.load(save_with_tokenizer(model, str(tmp_path))) as engine:
        yield engine


async def write(engine, prompt, key="", tokens=24):
    written = []
    await engine.continue_ids(Request([], key, max_tokens=tokens), prompt, written.extend)
    return written


@pytest.mark.anyio
@pytest.mark.parametrize(("right", "most_passes"), [(0, 24), (1, 13), (7, 4)])
async def test_the_text_is_the_same_however_good_the_guesses_are(engine, monkeypatch, right, most_passes):
    forward, passes = engine.scheduler._forward, []
    forward.cheap_tokens = 1
    texts = [prompt + await write(engine, prompt, tokens=30) for prompt in PROMPTS]

    def partly_right(ids, limit):
        coming = next(text for text in texts if text[0] == ids[0])[len(ids) :][:limit]
        return coming[:right] + [(token + 1) % 256 for token in coming[right:]]

    monkeypatch.setattr(scheduler, "guess", partly_right)
    forward.cheap_tokens = 8
    forward.model.register_forward_hook(lambda *_: passes.append(1))
    assert PROMPTS[0] + await write(engine, PROMPTS[0], "room") == texts[0][:-6]
    assert len(passes) <= most_passes
    assert await write(engine, texts[0][:-6], "room", 6) == texts[0][-6:]  # From the cache that it left.
    together = await anyio.gather(*(write(engine, prompt, tokens=30) for prompt in PROMPTS))
    assert list(together) == [text[-30:] for text in texts]


@pytest.mark.anyio
@pytest.mark.parametrize(("spread", "most_passes"), [(0.3, 6), (0.02, 24)], ids=["its twin", "a stranger"])
async def test_a_draft_model_saves_passes_and_changes_nothing(
    engine, tmp_path, monkeypatch, spread, most_passes
):
    monkeypatch.setattr(draft, "LEAST_CONFIDENCE", 0)
    monkeypatch.setattr(draft, "STEP_TOKENS", 2)
    small = seeded_model("llama", torch.float32, **SHAPE, vocab_size=256, initializer_range=spread)
    folder, passes = save_with_tokenizer(small, str(tmp_path / "draft")), []
    async with TransformersEngine.load(str(tmp_path), draft=folder) as drafting:
        drafting.scheduler._forward.cheap_tokens = 8
        drafting.scheduler._forward.model.register_forward_hook(lambda *_: passes.append(1))
        for prompt in PROMPTS:
            assert await write(drafting, prompt) == await write(engine, prompt)
    assert len(passes) <= most_passes * len(PROMPTS)


@pytest.mark.anyio
async def test_a_draft_model_with_another_tokenizer_is_refused(engine, tmp_path, small_model):
    with pytest.raises(InputError, match="same tokenizer"):
        TransformersEngine.load(str(tmp_path), draft=small_model)
