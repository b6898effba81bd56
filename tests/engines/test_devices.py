"""Choosing and starting a local engine, on a pretended GPU."""

import json
import multiprocessing
import os
import sys
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

from benchmarks.seeded import QWEN3_4B, save_with_tokenizer, seeded_model
from chimein import engines, open_engine
from chimein.cli import options
from chimein.cli.commands import app
from chimein.config import load_config
from chimein.engines import CPU_MODEL, GPU_MODEL, Request, devices, opening, placement, vllm_local
from chimein.engines.embedded import TransformersEngine, weights
from chimein.errors import ContextOverflowError, EngineError, InputError

pytestmark = pytest.mark.anyio

GB = 10**9
SHAPE = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
HELLO = Request([{"role": "user", "content": "Hello"}], key="room", max_tokens=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = seeded_model("llama", torch.bfloat16, **SHAPE, num_attention_heads=2, tie_word_embeddings=True)
    return save_with_tokenizer(model, str(tmp_path_factory.mktemp("model")))


@pytest.fixture
def machine(monkeypatch):
    """Sets the free gigabytes of each device. Loading then gives its model and device, and loads nothing."""

    def pretend(**free):
        monkeypatch.setattr(devices, "best_device", lambda: next(iter(free)))
        monkeypatch.setattr(devices, "check_device", lambda device: None)
        monkeypatch.setattr(devices, "free_bytes", lambda device: free[device.partition(":")[0]] * GB)
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free["cuda"] * GB, 24 * GB))
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
        monkeypatch.setattr(TransformersEngine, "load", lambda model, device, **_: (model, device))
        monkeypatch.setattr(opening, "find_spec", sys.modules.get)

    return pretend


@pytest.fixture
def started(monkeypatch):
    """The arguments of each start of a stand-in for vLLM."""
    starts = []

    def start(arguments):
        starts.append(arguments)
        return SimpleNamespace(model_config=SimpleNamespace(max_model_len=4096))

    stand_in = SimpleNamespace(AsyncEngineArgs=dict, AsyncLLM=SimpleNamespace(from_engine_args=start))
    for name in ("vllm", "vllm.v1.engine.async_llm"):
        monkeypatch.setitem(sys.modules, name, stand_in)
    monkeypatch.setattr(vllm_local, "load_template", lambda model, format: format)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return starts


@pytest.mark.parametrize(
    ("free", "model", "device"),
    [
        ({"cuda": 23, "cpu": 30}, GPU_MODEL, "cuda"),
        ({"cuda": 7.6, "cpu": 30}, "ibm-granite/granite-3.3-2b-instruct", "cuda"),
        ({"mps": 5.7, "cpu": 3}, opening.SMALL_MODEL, "mps"),
        ({"cuda": 3.8, "cpu": 30}, "ibm-granite/granite-3.3-2b-instruct", "cpu"),
        ({"cpu": 4}, opening.SMALL_MODEL, "cpu"),
        ({"cuda": 1, "cpu": 1}, opening.SMALL_MODEL, "cpu"),
    ],
)
async def test_the_default_is_the_best_model_that_fits(machine, monkeypatch, free, model, device):
    monkeypatch.setattr(opening, "CPU_MODEL", "ibm-granite/granite-3.3-2b-instruct")
    monkeypatch.setattr(placement.log, "warning", lambda event, **why: warnings.append(why), raising=False)
    warnings = []
    machine(**free)
    assert await open_engine() == (model, device)
    assert ["GB free" in why["because"] for why in warnings] == [True] * (model != GPU_MODEL)


@pytest.mark.parametrize(("dtype", "model"), [(None, CPU_MODEL), ("float32", opening.SMALL_MODEL)])
async def test_int8_leaves_room_for_a_better_model(machine, monkeypatch, dtype, model):
    machine(cpu=6)
    assert await open_engine(dtype=dtype) == (model, "cpu")


def test_every_default_has_a_known_size():
    assert {GPU_MODEL, CPU_MODEL, opening.SMALL_MODEL} <= placement.WEIGHT_BYTES.keys()


async def test_a_named_model_is_measured_from_its_config_and_moves_only_if_no_device_is_named(
    machine, tmp_path
):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen3", **QWEN3_4B}))
    assert devices.weight_bytes(model := str(tmp_path)) == pytest.approx(
        placement.WEIGHT_BYTES[GPU_MODEL], rel=1e-3
    )
    machine(cuda=7.6, cpu=30)
    assert await open_engine(model) == (model, "cpu")
    assert await open_engine(model, device="cuda:1") == (model, "cuda:1")


@pytest.mark.skipif(torch.cuda.is_available(), reason="the CUDA device here works")
def test_a_gpu_that_is_listed_but_cannot_compute_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert devices.best_device() == "cpu"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"device": "gpu"}, "device 'gpu' cannot be used"),
        ({"device": "cuda:99"}, "device 'cuda:99' cannot be used"),
        ({"device": "meta"}, "device 'meta' cannot be used"),
        ({"device": "cpu", "url": "http://127.0.0.1:9/v1"}, "A server chooses its own"),
        ({"context": 0}, "whole number of tokens"),
        ({"context": 10**6}, "holds up to 2,048 tokens"),
        ({"dtype": "int4"}, "dtype is one of int8"),
        ({"format": "hermez"}, "Unknown format"),
        ({"model": "a\0b"}, "NUL"),
    ],
)
async def test_bad_options_are_named(folder, given, message):
    with pytest.raises(InputError, match=message):
        await open_engine(
            **{"model": folder, "backend": "auto" if "url" in given else "transformers"} | given
        )


async def test_context_and_format_reach_a_local_engine(folder):
    async with await open_engine(folder, device="cpu", context=300, format="mistral") as engine:
        assert engine.template.format == "mistral"
        with pytest.raises(ContextOverflowError, match="holds 300 tokens"):
            await engine.warm(Request([{"role": "user", "content": "x" * 400}]))


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory"), MemoryError()]
)
async def test_running_out_of_memory_is_named_and_the_engine_goes_on(folder, monkeypatch, error):
    def fail(*arguments, **keywords):
        raise error

    async with await open_engine(folder, device="cpu") as engine:
        await engine.warm(Request(HELLO.messages, key="idle"))
        with monkeypatch.context() as patch:
            patch.setattr(torch.nn.functional, "scaled_dot_product_attention", fail)
            with pytest.raises(EngineError, match="ran out of memory on cpu"):
                await engine.warm(HELLO)
        assert engine.scheduler.cached_bytes == 0
        await engine.warm(HELLO)
    monkeypatch.setattr(weights.AutoModelForCausalLM, "from_pretrained", fail)
    with pytest.raises(EngineError, match="ran out of memory on cpu"):
        await open_engine(folder, device="cpu")


@pytest.mark.parametrize("missing", [(), ("quantized",), ("mkldnn",), ("quantized", "mkldnn")])
async def test_loading_gives_float32s_answers_whichever_private_operators_are_missing(
    folder, monkeypatch, missing
):
    stock, ids = weights.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), list(range(256))
    right = stock(torch.tensor([ids])).logits[0, -1].log_softmax(-1).tolist()
    for library in missing:
        monkeypatch.setattr(torch.ops, library, SimpleNamespace())
    async with await open_engine(folder, device="cpu") as engine:
        assert await engine.next_logprobs(HELLO, ids, ids) == pytest.approx(right, abs=1e-4)


async def test_vllm_leaves_room_for_another_model(machine, started):
    machine(cuda=23, cpu=30)
    engine = await open_engine(context=9000, format="hermes")
    taken = started[0]["gpu_memory_utilization"] * 24 * GB
    assert (engine.template, started[0]["max_model_len"]) == ("hermes", 9000)
    assert taken > placement.WEIGHT_BYTES[GPU_MODEL] + 4 * GB
    machine(cuda=(left := 23 - taken / GB), cpu=30)
    await open_engine(opening.SMALL_MODEL)
    assert (
        placement.WEIGHT_BYTES[opening.SMALL_MODEL] + GB
        < started[1]["gpu_memory_utilization"] * 24 * GB
        < left * GB
    )


async def test_vllm_starts_its_workers_in_a_way_that_cuda_survives(machine, started):
    machine(cuda=23, cpu=30)
    await open_engine()
    # Looking for a GPU spoils a fork even where there is none. vLLM takes its method from this variable.
    torch.cuda.is_available()
    with multiprocessing.get_context(os.environ.get("VLLM_WORKER_MULTIPROC_METHOD", "fork")).Pool(1) as pool:
        assert not pool.apply(eval, ["__import__('torch').cuda._is_in_bad_fork()"])


async def test_vllms_own_class_takes_the_arguments(request, machine):
    names = {field.name for field in fields(pytest.importorskip("vllm").AsyncEngineArgs)}
    starts = request.getfixturevalue("started")
    machine(cuda=23, cpu=30)
    await open_engine(backend="vllm", device="cuda:1")
    assert starts[0]["device_ids"] == [1]
    assert starts[0].keys() <= names


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """Runs a command up to where it opens its engine, and gives that call's keywords."""
    calls = []

    async def record(**keywords):
        calls.append(keywords)
        raise EngineError("That is far enough.")

    def run(*arguments):
        CliRunner().invoke(app, arguments)
        return {name: calls[0][name] for name in ("device", "context", "format")}

    monkeypatch.setattr(engines, "open_engine", record)
    monkeypatch.setattr(options, "configure_logs", lambda verbose: None)
    monkeypatch.setenv("CHIMEIN_STORE", str(tmp_path / "rooms.db"))
    monkeypatch.chdir(tmp_path)
    keys = "device: mps\ncontext: 2000\nformat: mistral\n"
    (tmp_path / "bot.yaml").write_text(keys)
    (tmp_path / "a.scenario.yaml").write_text(keys + "steps:\n  - say: {speaker: sam, text: hello}\n")
    (tmp_path / "chat.txt").write_text("sam: Ada, hello\nAda: Hello.\n")
    return run


@pytest.mark.parametrize(
    "command", ["chat", "serve --port 0", "irc 127.0.0.1", "eval chat.txt", "run a.scenario.yaml"]
)
def test_commands_pass_the_options_on(opened, command):
    flags = "--device cuda:1 --context 4096 --format hermes"
    assert opened(*f"{command} {flags}".split()) == {"device": "cuda:1", "context": 4096, "format": "hermes"}


@pytest.mark.parametrize("command", ["chat --config bot.yaml", "run a.scenario.yaml"])
def test_a_file_fills_in_what_the_command_line_leaves_out(opened, command):
    assert opened(*command.split(), "--context", "4096") == {
        "device": "mps",
        "context": 4096,
        "format": "mistral",
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (r'model: "a\0b"', "NUL"),
        (r'weights: "~\0"', "NUL"),
        (r'agents: [{name: A, delegates: [{name: x, description: y, model: "~\0"}]}]', "NUL"),
        (r'agents: [{name: A, delegates: [{name: x, description: y, mcp: [{command: ["a\0"]}]}]}]', "NUL"),
        ("format: hermez", "Unknown format"),
        ("context: 0", "greater than or equal to 1"),
    ],
)
def test_a_bad_value_in_a_file_is_reported_with_its_line(tmp_path, line, message):
    (path := tmp_path / "bot.yaml").write_text(f"group: true\n{line}\n")
    with pytest.raises(InputError, match=f"bot.yaml:2: .*{message}"):
        load_config(path)


def test_the_documented_vllm_command_fits_its_context_to_the_card():
    manual = (Path(__file__).parents[2] / "docs" / "engines.md").read_text()
    commands = [line for line in manual.splitlines() if line.startswith("vllm serve")]
    assert commands
    assert all("--max-model-len" in command for command in commands)
