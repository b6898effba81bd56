"""How soon people get their answer over the exam, beside the plain bot on llama.cpp with 4-bit weights.

Both sides have the default model and a warm cache. Only lines that both deal with are compared.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import anyio

from benchmarks import llama_cpp, rooms
from benchmarks.common import Rows, cost
from benchmarks.exam.marking import Mark, Turn
from chimein.engines import open_engine
from chimein.engines.opening import CPU_MODEL
from chimein.engines.token_level import load_template

# People leave longer than this between lines. We read chatter meanwhile, and the plain bot does nothing.
PAUSE_SECONDS = 0.5
# llama.cpp offers tool calls only if the template shows past ones, which the default model's does not.
CONTENT = '{%- set content = message.content if message.content is string else "" -%}'
WITH_CALLS = """{%- set turn = namespace(text=content) -%}
{%- for call in message.tool_calls or [] -%}
{%- set named = {"name": call.function.name, "arguments": call.function.arguments} -%}
{%- set turn.text = turn.text ~ "<tool_call>\\n" ~ (named | tojson) ~ "\\n</tool_call>" -%}
{%- endfor -%}
{%- set content = turn.text -%}"""


def rows(ours: Sequence[Mark], peer: Sequence[Mark]) -> Rows:
    pairs = [(a.turn, b.turn) for a, b in zip(ours, peer, strict=True) if not a.line.needs_silence]
    answered = [(a, b) for a, b in pairs if a.said and b.said]
    looked_up = [
        (a.turn, b.turn)
        for a, b in zip(ours, peer, strict=True)
        if a.line.kind == "lookup" and a.turn.ran and b.turn.ran
    ]
    # A question is clearly for a delegate if the embeddings settle it, with no call to the model.
    clear = [(a, b) for a, b in looked_up if not a.tokens_to_delegate]
    found = {"answer_time": cost(*(mean(turn.seconds for turn in side) for side in _sides(answered)), "s")}
    for name, turns in (("delegate_note", clear), ("delegate_note: any look-up", looked_up)):
        if turns:
            sides = (1000 * median(turn.seconds_to_delegate for turn in side) for side in _sides(turns))
            found[name] = cost(*sides, f"ms, over {len(turns)} lines")
    exam = rooms.rows(rooms.Totals.of(ours), rooms.Totals.of(peer))
    return found | {f"{name}: peer on llama.cpp": exam[name] for name in ("rooms_right", "rooms_mistakes")}


def _sides(pairs: Sequence[tuple[Turn, Turn]]) -> list[tuple[Turn, ...]]:
    return list(zip(*pairs, strict=True))


async def _sit(player: str, url: str | None, limit: int | None, pause: float) -> list[Mark]:
    async with await open_engine(None if url else CPU_MODEL, url=url) as engine:
        marks = await rooms.sit(engine, "held_back", player, limit=limit, show=False, pause=pause)
    print(f"Played by {player}:\n{rooms.summary(marks)}", file=sys.stderr)
    return marks


def sit_peer(file: Path, limit: int | None) -> list[Mark]:
    with TemporaryDirectory() as folder:
        template = Path(folder, "template.jinja")
        source = load_template(CPU_MODEL).source or ""
        template.write_text(source.replace(CONTENT, CONTENT + WITH_CALLS), encoding="utf-8")
        options = ("--jinja", "--chat-template-file", str(template), "--parallel", "1")
        with llama_cpp.serving(file, *options) as url:
            return anyio.run(_sit, "plain", f"{url}/v1", limit, 0.0)


def run(quick: bool) -> Rows:
    if (file := llama_cpp.gguf(CPU_MODEL, "Q4_K_M")) is None:
        print("Skipped answer_time and delegate_note: see benchmarks/llama_cpp.py.", file=sys.stderr)
        return {}
    limit = rooms.QUICK_CONVERSATIONS if quick else None
    return rows(anyio.run(_sit, "ours", None, limit, PAUSE_SECONDS), sit_peer(file, limit))
