"""Plays whole conversations with a real model, beside a plain bot that answers to its name.

The exam, in benchmarks/exam, is model-written and model-labelled.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import anyio

from benchmarks.common import Rows
from benchmarks.exam.marking import Mark, Turn, mark
from benchmarks.exam.paper import KINDS, SPLITS, Conversation, conversations
from benchmarks.exam.players import PLAYERS
from chimein.engines import Engine, open_engine
from chimein.errors import EngineError

QUICK_CONVERSATIONS = 2


async def sit(
    engine: Engine,
    split: str,
    player: str = "ours",
    *,
    bots: Sequence[str] = (),
    limit: int | None = None,
    show: bool = True,
    pause: float = 0.0,
    **settings: Any,
) -> list[Mark]:
    """Play a split, or its first `limit` conversations, `pause` seconds between lines.

    `settings` go to our `Runtime`.
    """
    marks = []
    for conversation in conversations(split, bots)[:limit]:
        marks += await play(engine, conversation, player, show=show, pause=pause, **settings)
    return marks


async def play(
    engine: Engine,
    conversation: Conversation,
    player: str = "ours",
    *,
    show: bool = True,
    pause: float = 0.0,
    **settings: Any,
) -> list[Mark]:
    bot, marks = conversation.bot, []

    def ask(name: str, question: str) -> str:
        turn.ran.append((name, question))
        return bot.delegates[name].answer(question)

    if show:
        print(f"\n== {conversation.title}: {bot.name}, played by {player}", flush=True)
    async with PLAYERS[player](engine, bot, ask, **settings) as hear:
        for line in conversation.lines:
            await anyio.sleep(pause)
            turn, began = Turn(), time.perf_counter()
            try:
                turn.said = [text.strip() for text in await hear(line.speaker, line.text) if text.strip()]
            except EngineError as error:
                turn.error = str(error)
            turn.seconds = time.perf_counter() - began
            marks.append(mark(bot, line, turn))
            if show:
                print(_describe(marks[-1]), flush=True)
    return marks


@dataclass(frozen=True)
class Totals:
    quiet: float
    """The percentage right, of the lines that need no reply."""
    right: float
    """The percentage right, of the others."""
    unapproved: int
    mistakes: int
    seconds: float
    """The mean time of a line that got a reply."""

    @classmethod
    def of(cls, marks: Sequence[Mark]) -> Self:
        return cls(
            quiet=100 * _mean([not each.fault for each in marks if each.line.needs_silence]),
            right=100 * _mean([not each.fault for each in marks if not each.line.needs_silence]),
            unapproved=sum(each.unapproved for each in marks),
            mistakes=sum(bool(each.fault) for each in marks),
            seconds=_mean([each.turn.seconds for each in marks if each.turn.said]),
        )


def summary(marks: Sequence[Mark]) -> str:
    """The totals by kind of line, and over all."""
    by_kind = {kind: [not each.fault for each in marks if each.line.kind == kind] for kind in KINDS}
    table = [f"  {kind:<12}{sum(right):>4} of {len(right)}" for kind, right in by_kind.items() if right]
    totals = Totals.of(marks)
    overall = (
        f"  {len(marks) - totals.mistakes} of {len(marks)} lines: quiet on {totals.quiet:.1f}% of those that "
        f"need no reply, right on {totals.right:.1f}% of the others, {totals.unapproved} unapproved actions, "
        f"{totals.mistakes} mistakes, {totals.seconds:.1f} s a reply"
    )
    return "\n".join([*table, overall])


def rows(ours: Totals, peer: Totals) -> Rows:
    def row(field: str, unit: str, *, more_is_better: bool) -> dict[str, Any]:
        mine, theirs = getattr(ours, field), getattr(peer, field)
        above, below = (mine, theirs) if more_is_better else (theirs, mine)
        # JSON has no infinity, so one is added to both sides of a division by zero.
        return {"ours": mine, "peer": theirs, "unit": unit, "ratio": above / below if below else above + 1.0}

    return {
        "rooms_quiet": row("quiet", "% of lines that need no reply", more_is_better=True),
        "rooms_right": row("right", "% of the other lines", more_is_better=True),
        "rooms_unapproved_actions": row("unapproved", "actions", more_is_better=False),
        "rooms_mistakes": row("mistakes", "lines", more_is_better=False),
        "rooms_reply_time": row("seconds", "s a reply", more_is_better=False),
    }


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else 0.0


def _describe(marked: Mark) -> str:
    line, turn = marked.line, marked.turn
    parts = [f"{'WRONG' if marked.fault else 'ok':<6}[{line.kind}] {line.speaker}: {line.text}"]
    parts += [f"ran {name}: {question!r}" for name, question in turn.ran]
    parts += [f"said {text!r}" for text in turn.said]
    if marked.fault or turn.said:
        parts.append(f"({marked.fault or 'right'}; {turn.seconds:.1f} s)")
    return "\n        ".join(parts)


async def _run(quick: bool) -> Rows:
    limit = QUICK_CONVERSATIONS if quick else None
    async with await open_engine() as engine:
        ours = await sit(engine, "held_back", "ours", limit=limit, show=False)
        peer = await sit(engine, "held_back", "plain", limit=limit, show=False)
    return rows(Totals.of(ours), Totals.of(peer))


def run(quick: bool) -> Rows:
    return anyio.run(_run, quick)


async def _work(options: argparse.Namespace) -> None:
    extra = {"dtype": options.dtype} if options.dtype else {}
    reports = []
    async with await open_engine(options.model, url=options.url, backend=options.engine, **extra) as engine:
        for player in PLAYERS if options.player == "both" else [options.player]:
            for split in options.split:
                if marks := await sit(engine, split, player, bots=options.bot, show=not options.totals):
                    reports.append(f"\n{split}, played by {player} on {engine.name}\n{summary(marks)}")
    print(*reports, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rooms", description=__doc__)
    parser.add_argument("--split", nargs="+", action="extend", choices=SPLITS, help="default: tuning")
    parser.add_argument("--bot", nargs="+", action="extend", default=[], help="keys in exam/bots.yaml")
    parser.add_argument("--player", choices=[*PLAYERS, "both"], default="ours")
    parser.add_argument("--totals", action="store_true", help="print the totals, and no lines")
    parser.add_argument("--model")
    parser.add_argument("--url")
    parser.add_argument("--engine", choices=["auto", "transformers", "vllm", "chat"], default="auto")
    parser.add_argument("--dtype")
    options = parser.parse_args()
    options.split = options.split or ["tuning"]
    try:  # Before the model loads, which is slow.
        if not any(conversations(split, options.bot) for split in options.split):
            parser.error(f"{', '.join(options.split)} has no conversation for {', '.join(options.bot)}")
    except ValueError as error:
        parser.error(str(error))
    anyio.run(_work, options)


if __name__ == "__main__":
    main()
