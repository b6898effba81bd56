"""Fixed prompts that are read once, and kept on disk for later starts."""

import os
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
import torch

from benchmarks.seeded import save_with_tokenizer, seeded_model
from chimein import open_engine
from chimein.agents.asking import Task
from chimein.engines.embedded import int8, shelf
from chimein.prompts import template

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.usefixtures("cache"),
    pytest.mark.skipif(not int8.can_multiply(), reason="this processor has no AVX2"),
]
SHAPE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4}
TASK = Task("fruit", "Say whether each thing is a fruit, with yes or no.", [("a pear", "yes")], ("yes", "no"))


@pytest.fixture
def folder(tmp_path):
    model = seeded_model("llama", torch.bfloat16, vocab_size=256, initializer_range=0.1, **SHAPE)
    return save_with_tokenizer(model, str(tmp_path / "model"))


async def start_and_ask(folder, request):
    """The probability of a yes, and how many tokens had to be read for it."""
    async with await open_engine(folder, dtype="int8") as engine:
        yes, _ = await engine.score(request, TASK.choices)
        return yes, engine.usage.prompt_tokens - engine.usage.cached_tokens


def edit(file, change):
    file.write_text(change(file.read_text()))


async def test_a_later_start_reads_only_the_question_and_answers_alike(folder, cache):
    fresh, whole = await start_and_ask(folder, TASK.request("a brick"))
    for file in cache.glob("*.prompt"):
        file.unlink()
    await start_and_ask(folder, TASK.request("a plum"))
    again, read = await start_and_ask(folder, TASK.request("a brick"))
    assert read == len("\na brick\n") < whole
    assert again == pytest.approx(fresh, abs=0.02)


async def test_nothing_of_what_people_said_is_stored(folder, cache):
    await start_and_ask(folder, replace(TASK.request("my password is swordfish"), fixed_opening=False))
    assert not list(cache.glob("*.prompt"))
    await start_and_ask(folder, TASK.request("my password is swordfish"))
    (file,) = cache.glob("*.prompt")
    for keys, values in torch.load(file).values():
        assert keys.shape[1] == values.shape[1] == len(f"{TASK.rules}\na pear\nyes")
        assert keys.untyped_storage().nbytes() == keys.nbytes


async def test_it_serves_on_another_day_though_the_template_prints_the_date(folder, monkeypatch):
    class Later(date):
        today = classmethod(lambda cls: cls(2031, 5, 6))

    edit(Path(folder, "chat_template.jinja"), lambda text: "{{ strftime_now('%d %B %Y') }}" + text)
    await start_and_ask(folder, TASK.request("a plum"))
    monkeypatch.setattr(template, "date", Later)
    assert (await start_and_ask(folder, TASK.request("a fig")))[1] == len("\na fig\n")


@pytest.mark.parametrize("change", ["prompt", "weights", "config", "damage"])
async def test_a_file_that_no_longer_fits_is_not_used(folder, cache, change):
    _, whole = await start_and_ask(folder, TASK.request("a plum"))
    task, config = TASK, Path(folder, "config.json")
    if change == "prompt":
        task = replace(TASK, rules=TASK.rules.replace("fruit", "stone"))
    elif change == "weights":
        os.utime(f"{folder}/model.safetensors", (0, 0))
    elif change == "config":
        edit(config, lambda text: text.replace('"rope_theta": 10000', '"rope_theta": 500'))
    else:
        os.truncate(next(cache.glob("*.prompt")), 1000)
    assert (await start_and_ask(folder, task.request("a plum")))[1] == whole
    assert (await start_and_ask(folder, task.request("a plum")))[1] < whole


async def test_the_prompts_used_longest_ago_make_way(folder, cache, monkeypatch):
    first, second, third = (replace(TASK, rules=f"{n}. {TASK.rules}").request("a fig") for n in "123")
    _, whole = await start_and_ask(folder, first)
    monkeypatch.setattr(shelf, "MAX_BYTES", 2.5 * next(cache.glob("*.prompt")).stat().st_size)
    await start_and_ask(folder, second)
    for file in cache.glob("*.prompt"):
        os.utime(file, (0, 0))  # Some disks keep times only to the second.
    for request in (first, third):
        await start_and_ask(folder, request)
    assert (await start_and_ask(folder, first))[1] < whole
    assert (await start_and_ask(folder, second))[1] == whole


async def test_a_folder_that_cannot_be_made_costs_only_time(folder, cache):
    cache.parent.touch()
    first = await start_and_ask(folder, TASK.request("a plum"))
    assert await start_and_ask(folder, TASK.request("a plum")) == first


async def test_a_folder_that_is_read_only_still_serves(folder, monkeypatch):
    def refuse(file):
        raise PermissionError(file)

    await start_and_ask(folder, TASK.request("a plum"))
    monkeypatch.setattr(Path, "touch", refuse)
    assert (await start_and_ask(folder, TASK.request("a fig")))[1] == len("\na fig\n")
