"""`chimein eval` and `chimein fit`: measure the decision to speak on transcripts, and adapt it to them."""

import json
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from chimein.cli import options
from chimein.cli.outputs import prepare_output, write_output

if TYPE_CHECKING:
    from chimein.core.settings import Settings
    from chimein.evaluation.metrics import Decision
    from chimein.evaluation.transcripts import Conversation
    from chimein.evaluation.transcripts.times import DateOrder

_FORMATS = (
    "an export of WhatsApp, Telegram, Discord or Slack, an IRC log, WebVTT, JSON Lines, CSV, "
    "`speaker: text` lines or a store of rooms."
)

Seat = Annotated[
    str | None, Option("--name", help="Whose seat to take.  [default: the file's agent, or Ada]")
]
Aliases = Annotated[list[str] | None, Option("--alias", help="Another name for the agent. May be repeated.")]
Room = Annotated[str | None, Option(help="Use only this room or conversation.")]
Dates = Annotated[
    Literal["day-first", "month-first", "year-first"] | None,
    Option(help="How to read 01/02/26.  [default: as the file's dates show]"),
]


def evaluate(
    file: Annotated[Path, Argument(help=f"A transcript: {_FORMATS}")],
    decide: options.Decide = None,
    decisions: Annotated[Path | None, Option(help="Write every decision to this JSON Lines file.")] = None,
    name: Seat = None,
    aliases: Aliases = None,
    room: Room = None,
    dates: Dates = None,
    model: options.Model = None,
    url: options.Url = None,
    backend: options.Backend = "auto",
    device: options.Device = None,
    context: options.Context = None,
    format: options.Format = None,
    talkativeness: options.Talkativeness = None,
    weights: options.WeightsFile = None,
    plot: Annotated[bool, Option("--plot", help="Plot recall against false-speak by talkativeness.")] = False,
    mistakes: Annotated[int, Option(min=0, help="Show this many of the worst mistakes.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score the decision to speak on a transcript."""
    import anyio

    from chimein.core.settings import Settings
    from chimein.evaluation import metrics, report

    settings = Settings(**options.given_settings(decide, talkativeness, weights))
    conversations = _read([file], name, room, dates)
    if decisions:
        prepare_output(decisions, [file, weights] if weights else [file])
    wanted = options.EngineOptions(model, url, backend, device, context, format)
    made = anyio.run(_decide_all, conversations, settings, aliases or (), wanted)
    if decisions:
        write_output(decisions, "".join(json.dumps(decision.to_dict()) + "\n" for decision in made))
    scores = {str(settings.decide): metrics.score(made), "name rule": metrics.score(metrics.name_rule(made))}
    if as_json:
        typer.echo(json.dumps({column: asdict(each) for column, each in scores.items()}))
        return
    typer.echo(report.table(made, scores))
    if plot:
        typer.echo(f"\n{report.trade_off(made)}")
    if mistakes:
        typer.echo(f"\n{report.mistakes(made, mistakes)}")


def fit(
    files: Annotated[list[Path], Argument(help=f"Transcripts: {_FORMATS}")],
    out: Annotated[Path, Option(help="Where to write the weights.")],
    name: Seat = None,
    aliases: Aliases = None,
    room: Room = None,
    dates: Dates = None,
    weights: Annotated[Path | None, Option(help="Start from these weights, not the shipped ones.")] = None,
) -> None:
    """Fit the conversation cues to your own transcripts."""
    import anyio

    from chimein.core.cues import load_weights, shipped_weights
    from chimein.core.settings import Settings
    from chimein.evaluation import fitting, metrics, report

    start = load_weights(weights) if weights else shipped_weights()
    to_fit, to_test = fitting.hold_out(_read(files, name, room, dates))
    prepare_output(out, files)
    fitted = fitting.adapt(start, fitting.examples(to_fit, aliases or ()))
    write_output(out, fitted.to_json())
    made = {
        column: anyio.run(_decide_all, to_test, Settings(decide="cues", weights=each), aliases or ())
        for column, each in (("before", start), ("after", fitted))
    }
    scores = {column: metrics.score(each) for column, each in made.items()}
    typer.echo(f"Held out from fitting: {report.table(made['after'], scores)}\n")
    if (scores["after"].balanced_accuracy or 0) <= (scores["before"].balanced_accuracy or 0):
        typer.echo("The held-out messages show no gain. More transcripts may help.")
    typer.echo(f"Wrote {out}. Use it with --weights.")


def _read(
    files: Sequence[Path], name: str | None, room: str | None, dates: DateOrder | None
) -> list[Conversation]:
    from chimein.evaluation.transcripts import read_transcript

    conversations = []
    for file in files:
        transcript = read_transcript(file, agent=name, room=room, dates=dates)
        if transcript.labels_inferred:
            typer.echo(f"{file} has no labels, so `speak` means that the agent spoke next.", err=True)
        elif not any(each.agent_speaks for each in transcript.conversations):
            agent = transcript.conversations[0].agent
            typer.echo(
                f"{agent!r} never speaks in {file}. If its labels are another's, use --name.", err=True
            )
        conversations += transcript.conversations
    return conversations


async def _decide_all(
    conversations: Sequence[Conversation],
    settings: Settings,
    aliases: Sequence[str],
    wanted: options.EngineOptions | None = None,
) -> list[Decision]:
    from chimein.evaluation.replay import replay

    total = sum(not each.is_own(message) for each in conversations for message in each.messages)
    made, is_log = [], not sys.stderr.isatty()
    async with AsyncExitStack() as stack:
        engine = None
        if wanted and settings.decide != "cues":
            typer.echo(f"--decide {settings.decide} asks a model. --decide cues needs none.", err=True)
            engine = await stack.enter_async_context(await wanted.open())
        progress = stack.enter_context(
            typer.progressbar(length=total, label="Deciding", file=sys.stderr, hidden=is_log)
        )
        for conversation in conversations:
            async for decision in replay(conversation, settings, engine, aliases):
                made.append(decision)
                progress.update(1)
                # A log shows no bar, and a model may take hours.
                if engine and is_log and len(made) % max(total // 10, 1) == 0:
                    typer.echo(f"{len(made):,} of {total:,}", err=True)
    return made
