"""CPU cost per streamed delta, beside vLLM's parsers. Run this module to see every workload."""

import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from statistics import geometric_mean
from typing import Any

from benchmarks.parsers_vllm import PARSERS, microseconds_per_delta
from benchmarks.peers import ask_peer, peer_python
from chimein import parsers, testing

PEER = ("vllm==0.36.0", "cohere-melody==0.15.3")
DELTA_CHARS = 4
UNIT = "µs per delta"
# Each is one delta long and one token in common vocabularies, so harmony's real ids match the deltas.
WORDS = (" the", " sea", " was", " low", " and", " our", " way", " out", " lay", " far", " off", " yet")
SCHEMA = {"type": "object", "properties": {"body": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": SCHEMA}}]
# Our worst case: about 10 KB in which nearly every delta holds a quote or a bracket.
RECORDS = {"rows": [{"id": index, "tags": ["a", "b"]} for index in range(300)]}

_THOUGHT = "Hm.</think>"
_HERMES_CALL = '\n\n<tool_call>\n{"name": "save", "arguments": JSON}\n</tool_call>'
_COHERE_THOUGHT = "Hm.<|END_THINKING|>"
_COHERE_CALL = (
    '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "save", "parameters": JSON}]<|END_ACTION|>'
)


@dataclass(frozen=True)
class Shape:
    """How a family's prompt ends, and how its output starts, answers and calls."""

    prompt: str
    start: str
    call: str | None
    answer: str = "TEXT"


SHAPES = {
    "cohere-command3": Shape(
        "", f"<|START_THINKING|>{_COHERE_THOUGHT}", _COHERE_CALL, "<|START_RESPONSE|>TEXT<|END_RESPONSE|>"
    ),
    "cohere-command4": Shape(
        "<|START_THINKING|>", _COHERE_THOUGHT, _COHERE_CALL, "<|START_TEXT|>TEXT<|END_TEXT|>"
    ),
    "deepseek-r1": Shape("<think>", _THOUGHT, None),
    "deepseek-v41": Shape(
        "<think>",
        _THOUGHT,
        '\n\n<｜DSML｜ calls>\n<｜DSML｜ invoke name="save">\n'
        '<｜DSML｜ parameter name="body" string="true">TEXT</｜DSML｜ parameter>\n'
        "</｜DSML｜ invoke>\n</｜DSML｜ calls>",
    ),
    "ernie-45-vl-thinking": Shape("<think>", _THOUGHT, _HERMES_CALL),
    "gemma4": Shape(
        "", "<|channel>thought\nHm.<channel|>", '<|tool_call>call:save{body:<|"|>TEXT<|"|>}<tool_call|>'
    ),
    "glm": Shape(
        "<think>", _THOUGHT, "<tool_call>save<arg_key>body</arg_key><arg_value>TEXT</arg_value></tool_call>"
    ),
    "granite": Shape(
        "<think>", _THOUGHT, '<|tool_call|>[{"name": "save", "arguments": JSON}]', "<response>TEXT</response>"
    ),
    "harmony": Shape(
        "",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
        "<|channel|>commentary to=functions.save <|constrain|>json<|message|>JSON<|call|>",
        "<|channel|>final<|message|>TEXT<|return|>",
    ),
    "hermes": Shape("<think>", _THOUGHT, _HERMES_CALL),
    "kimi-k2": Shape(
        "<think>",
        _THOUGHT,
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.save:0<|tool_call_argument_begin|>JSON"
        "<|tool_call_end|><|tool_calls_section_end|>",
    ),
    "llama3-json": Shape("", "", '{"name": "save", "parameters": JSON}'),
    "minimax": Shape(
        "<think>",
        _THOUGHT,
        '<minimax:tool_call>\n<invoke name="save">\n<parameter name="body">TEXT</parameter>\n</invoke>\n'
        "</minimax:tool_call>",
    ),
    "mistral": Shape("", "[THINK]Hm.[/THINK]", "[TOOL_CALLS]save[ARGS]JSON"),
    "pythonic": Shape("", "", "<|tool_call_start|>[save(body='TEXT')]<|tool_call_end|>"),
    "qwen3-xml": Shape(
        "<think>",
        _THOUGHT,
        "\n\n<tool_call>\n<function=save>\n<parameter=body>\nTEXT\n</parameter>\n</function>\n</tool_call>",
    ),
    "seed-oss": Shape(
        "",
        "<seed:think>Hm.</seed:think>",
        "<seed:tool_call>\n<function=save>\n<parameter=body>TEXT</parameter>\n</function>\n</seed:tool_call>",
    ),
}


@dataclass(frozen=True)
class Workload:
    format: str
    name: str
    deltas: list[str]
    content: str = ""
    arguments: dict[str, Any] | None = None


def _prose(characters: int) -> str:
    """Seeded words, with a quoted one and a line break about every 80 characters."""
    pieces = random.Random(0).choices([*WORDS, ' "a"', "...\n"], [3] * len(WORDS) + [2, 2], k=characters // 4)
    return "".join(["Then", *pieces[2:], " end"])


def _deltas(format: str, template: str, text: str, arguments: object = None) -> list[str]:
    """The output as a server would stream it: each marker token alone, and the rest in even pieces."""
    fillings = {"TEXT": text, "JSON": json.dumps(arguments or {"body": text})}
    markers = testing.marker_tokens(format)
    parts = re.split(f"({'|'.join(map(re.escape, [*markers, *fillings]))})", template)
    return [
        delta
        for part in parts
        for delta in ([part] if part in markers else testing.chunks_of(fillings.get(part, part), DELTA_CHARS))
    ]


def workloads(kilobytes: tuple[int, ...]) -> Iterator[Workload]:
    for format in PARSERS:  # Only these are compared with the peer. `growth` takes every format.
        shape, text = SHAPES[format], _prose(2000 * DELTA_CHARS)
        yield Workload(format, "text", _deltas(format, shape.start + shape.answer, text), content=text)
        if shape.call is None:
            continue
        call = shape.start + shape.call
        for size in kilobytes:
            body = _prose(size * 1000)
            yield Workload(format, f"{size} KB", _deltas(format, call, body), arguments={"body": body})
        if "JSON" in call:
            yield Workload(format, "records", _deltas(format, call, "", RECORDS), arguments=RECORDS)


def _prepare(format: str, deltas: list[str]) -> Iterator[list[parsers.Event]]:
    parser = parsers.create(format, thinking=bool(SHAPES[format].prompt), tools=TOOLS)
    return chain(map(parser.feed, deltas), map(parsers.Parser.finish, [parser]))


def _cost(format: str, deltas: list[str], seconds: float) -> float:
    return microseconds_per_delta(lambda: _prepare(format, deltas), len(deltas), seconds)


def _check(work: Workload, answer: dict[str, Any]) -> None:
    """A timing counts only if both sides read the output correctly."""
    ours = parsers.collect(event for events in _prepare(work.format, work.deltas) for event in events)
    expected = (work.content, [work.arguments] if work.arguments else [])
    if (ours.content, [call.arguments for call in ours.tool_calls]) != expected:
        raise RuntimeError(f"chimein misread the {work.format} {work.name} workload.")
    if (answer["content"].strip(), [json.loads(a) for a in [answer["arguments"]] if a]) != expected:
        raise RuntimeError(f"vLLM misread the {work.format} {work.name} workload.")


def compare(quick: bool) -> dict[tuple[str, str], tuple[float, float]]:
    """Our cost and the peer's, for each format and workload."""
    seconds, works = (0.02, list(workloads((1, 10)))) if quick else (0.3, list(workloads((1, 10, 100))))
    described = [
        {
            "format": work.format,
            "deltas": work.deltas,
            "prompt": ["Hi", *filter(None, [SHAPES[work.format].prompt])],
            "markers": testing.marker_tokens(work.format),
        }
        for work in works
    ]
    job = {"workloads": described, "tools": TOOLS, "seconds": seconds}
    answers = ask_peer(peer_python("vllm", PEER), "benchmarks.parsers_vllm", job)
    costs = {}
    for work, answer in zip(works, answers, strict=True):
        _check(work, answer)
        costs[work.format, work.name] = _cost(work.format, work.deltas, seconds), answer["cost"]
    return costs


def growth() -> dict[str, tuple[float, float]]:
    """Our cost at 10 KB and at 1 MB, averaged over formats, on outputs that make some parsers quadratic."""

    def cost(template: Callable[[Shape], str], unit: str, size: int) -> float:
        text = unit * (size // len(unit))
        return geometric_mean(_cost(f, _deltas(f, template(shape), text), 0.1) for f, shape in SHAPES.items())

    def answer(shape: Shape) -> str:
        return shape.start + shape.answer

    kinds = {
        "text": (answer, _prose(1000)),
        "reasoning": (lambda shape: shape.start.replace("Hm.", "TEXT") or "TEXT", _prose(1000)),
        "whitespace": (answer, " \n"),
        "text full of <": (answer, "<</<"),
        "argument": (lambda shape: shape.start + (shape.call or "TEXT"), _prose(1000)),
    }
    return {name: (cost(*kind, 10_000), cost(*kind, 1_000_000)) for name, kind in kinds.items()}


def _summary(costs: dict[tuple[str, str], tuple[float, float]]) -> dict[str, dict[str, Any]]:
    groups = {name: [cost for (_, n), cost in costs.items() if n == name] for _, name in costs}
    groups["all"] = list(costs.values())
    groups["closest"] = [min(costs.values(), key=lambda cost: cost[1] / cost[0])]
    rows = {}
    for name, group in groups.items():
        ours, peer = (geometric_mean(side) for side in zip(*group, strict=True))
        rows["parsers" if name == "all" else f"parsers: {name}"] = {
            "ours": ours,
            "peer": peer,
            "unit": UNIT,
            "ratio": peer / ours,
        }
    return rows


def run(quick: bool) -> dict[str, dict[str, Any]]:
    """Geometric means over the formats, and the single workload on which the peer comes closest."""
    return _summary(compare(quick))


if __name__ == "__main__":
    measured = compare(quick=False)
    table = {" ".join(key): cost for key, cost in measured.items()}
    table |= {name: (row["ours"], row["peer"]) for name, row in _summary(measured).items()}
    for label, (ours, peer) in table.items():
        print(f"{label:<30} ours {ours:5.2f}  vLLM {peer:7.2f} {UNIT}  {peer / ours:6.1f}x")
    for label, (short, long) in growth().items():
        print(f"{label:<30} 10 KB {short:5.2f}  1 MB {long:5.2f} {UNIT}")
