"""Products in 8 bits, and the file that keeps their weights."""

import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM

from benchmarks.seeded import seeded_model
from chimein.engines.embedded import int8, weights
from chimein.engines.embedded.packed import PackedForward
from chimein.engines.embedded.weights import load_weights
from chimein.errors import InputError

pytestmark = pytest.mark.usefixtures("cache")
needs_avx2 = pytest.mark.skipif(not int8.can_multiply(), reason="this processor has no AVX2")
SHAPE = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 256,
    "pad_token_id": 0,
    "tie_word_embeddings": True,
}


@pytest.fixture(params=["product", "convolution"])
def either_form(request, monkeypatch):
    monkeypatch.setattr(int8, "BY_CONVOLUTION", request.param == "convolution")
    assert int8.can_multiply()


@pytest.fixture
def coarseness(either_form):
    """Without VNNI the weights have one bit less."""
    return 1 if int8.LARGEST_WEIGHT == int8.LARGEST else 1.6


@pytest.fixture
def folder(tmp_path):
    return saved("llama", tmp_path / "model")


def saved(family, path, **changes):
    seeded_model(family, torch.bfloat16, **SHAPE | changes).save_pretrained(path)
    return str(path)


@torch.inference_mode()
def logits(model):
    return model(torch.arange(40)[None]).logits


def error(ours, right):
    return ((ours - right).norm() / right.norm()).item()


@needs_avx2
def test_a_few_huge_inputs_do_not_drown_the_rest(coarseness):
    torch.manual_seed(0)
    weight, rows, bias = torch.randn(256, 1024), torch.randn(8, 1024), torch.randn(256)
    rows[:, 5], weight[:, 5], rows[0] = 200, 0, 0
    layer = int8.Int8Linear(int8.Product(int8.round_weights(weight), [256]), 0, bias)
    assert error(layer(rows), rows @ weight.T + bias) < 0.08 * coarseness  # It is 0.45 without the rotation.
    assert torch.equal(layer(rows[:1])[0], bias)


@needs_avx2
@pytest.mark.parametrize("family", ["llama", "smollm3", "granite", "qwen2", "qwen3", "gemma3_text", "phi3"])
def test_int8_is_close_to_float32(family, tmp_path, coarseness):
    folder = saved(family, tmp_path / "model")
    model, exact = load_weights(folder, "cpu", "int8"), AutoModelForCausalLM.from_pretrained(folder).float()
    assert int8.is_used_by(model)
    assert error(logits(model), logits(exact)) < 0.05 * coarseness


@needs_avx2
@torch.inference_mode()
def test_rooms_that_share_passes_in_int8_are_close_to_float32(tmp_path, coarseness):
    folder = saved("mistral", tmp_path / "model", sliding_window=24, initializer_range=0.05)
    exact = AutoModelForCausalLM.from_pretrained(folder).float()
    forward = PackedForward(load_weights(folder, "cpu", "int8"))
    caches = [forward.new_cache(), forward.new_cache()]
    for lengths in ((30, 3), (1, 40), (20, 1)):
        step = [(cache, list(range(new, 2 * new))) for cache, new in zip(caches, lengths, strict=True)]
        for cache, ours in zip(caches, forward(step), strict=True):
            assert error(ours, exact(torch.tensor([cache.ids])).logits[0, -1]) < 0.06 * coarseness


@needs_avx2
@torch.inference_mode()
def test_checking_guesses_gives_exactly_what_writing_them_would(folder, either_form):
    forward, prompt, more = (
        PackedForward(load_weights(folder, "cpu", "int8")),
        list(range(50)),
        [7, 3, 9, 4, 8],
    )
    assert forward.cheap_tokens > 1
    plain, guessing = forward.new_cache(), forward.new_cache()
    forward([(plain, prompt)])
    guessing.borrow(plain, len(prompt))
    one_by_one = torch.cat([forward([(plain, [token])]) for token in more])
    assert torch.equal(forward([(guessing, more)], [len(more) - 1]), one_by_one)


@needs_avx2
def test_a_second_start_rounds_nothing_and_gives_the_same(folder, monkeypatch, either_form):
    first = logits(load_weights(folder, "cpu", "int8"))
    monkeypatch.setattr(int8, "can_multiply", lambda: True)
    monkeypatch.delattr(int8, "round_weights")
    assert torch.equal(logits(load_weights(folder, "cpu", "int8")), first)


@needs_avx2
def test_a_changed_model_replaces_its_own_file_and_no_other(folder, tmp_path, cache):
    load_weights(saved("llama", tmp_path / "other" / "model"), "cpu", "int8")
    (other,) = cache.iterdir()
    load_weights(folder, "cpu", "int8")
    saved("llama", folder, initializer_range=0.03)
    os.utime(f"{folder}/model.safetensors", (0, 0))  # Some disks keep times only to the second.
    exact = AutoModelForCausalLM.from_pretrained(folder).float()
    assert error(logits(load_weights(folder, "cpu", "int8")), logits(exact)) < 0.08
    assert other.exists()
    assert len(list(cache.iterdir())) == 2


@needs_avx2
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_file_is_written_again(folder, cache, kept):
    first = logits(load_weights(folder, "cpu", "int8"))
    (file,) = cache.iterdir()
    size = file.stat().st_size
    os.truncate(file, int(size * kept))
    assert torch.equal(logits(load_weights(folder, "cpu", "int8")), first)
    assert file.stat().st_size == size


@needs_avx2
@pytest.mark.parametrize("trouble", ["nearly full", "fills up", "cannot be made"])
def test_a_disk_that_takes_no_file_costs_only_time(folder, cache, monkeypatch, trouble):
    def fill_up(stored, file):
        file.write(b"half")
        raise OSError("No space left on device")

    if trouble == "nearly full":
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    elif trouble == "fills up":
        monkeypatch.setattr(torch, "save", fill_up)
    else:
        cache.parent.touch()
    assert logits(load_weights(folder, "cpu", "int8")).isfinite().all()
    assert not cache.is_dir() or not list(cache.iterdir())


@needs_avx2
def test_only_large_models_are_rounded_unasked(folder, monkeypatch, either_form):
    assert not int8.is_used_by(load_weights(folder, "cpu", None))
    monkeypatch.setattr(weights, "INT8_FROM_PARAMETERS", 1000)
    assert int8.is_used_by(load_weights(folder, "cpu", None))
    assert not int8.is_used_by(load_weights(folder, "cpu", "float32"))


@pytest.mark.parametrize("lacking", ["instructions", "operators"])
def test_a_machine_without_int8_uses_float32_and_refuses_it_by_name(folder, monkeypatch, lacking):
    monkeypatch.setattr(weights, "INT8_FROM_PARAMETERS", 1000)
    if lacking == "instructions":
        monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    else:
        monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace())
    assert not int8.is_used_by(load_weights(folder, "cpu", None))
    with pytest.raises(InputError, match="AVX2"):
        load_weights(folder, "cpu", "int8")
