"""Events as people read them in a terminal."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import typer

from chimein.text import printable

if TYPE_CHECKING:
    from chimein.core.events import Event


def spoken(name: str, text: str, colour: str) -> str:
    return f"{typer.style(printable(name) + ':', fg=colour, bold=True)} {printable(text)}"


def note(text: str) -> str:
    return typer.style(f"  · {printable(text)}", dim=True)


def describe(event: Event, *, why: bool = False) -> str | None:
    """The lines for an event, or None for the pieces of a stream."""
    match event.type:
        case "message":
            return spoken(event.speaker, " ".join(["[image]"] * len(event.frames) + [event.text]), "cyan")
        case "silence":
            lines = [note(f"{event.agent} stays quiet: {event.cause}")]
        case "response":
            lines = [spoken(event.agent, event.text, "green") if event.text else note("an empty reply")]
            lines += [note("the reply was cut short")] * event.cut
        case "delegate":
            lines = [spoken(event.agent, event.text, "green")] * bool(event.text)
            lines.append(note(f"{event.agent} asks {event.to or 'for help'}: {event.question}"))
        case "result":
            return note(f"{event.to or 'routing'} {event.outcome}: {event.text}")
        case "approval_request":
            return note(f"{event.job} waits for approval from {' or '.join(event.approvers)}")
        case "approval":
            return note(f"{event.by} approved {event.job}")
        case "delayed":
            return spoken(event.agent, event.text, "yellow")
        case "trimmed":
            return note(f"older messages have left the prompt for now, because {event.cause}")
        case "interrupted":
            return note(
                f"{event.agent} was cut off " + (f"after: {event.heard}" if event.heard else "unheard")
            )
        case "unheard":
            return note(f"{event.agent} will tell the result of {event.job} again")
        case "progress":
            return note(f"{event.job}: {event.text}")
        case "summary":
            return note("older messages have left the prompt" + (" for a summary" * bool(event.memory)))
        case "error":
            return typer.style(f"  ! {printable(event.text)}", fg="red")
        case _:
            return None
    if why and event.p_speak is not None:
        lines.append(note(f"{event.p_speak:.0%} to speak: {'; '.join(event.reasons)}"))
    return "\n".join(lines)


def show(event: Event, *, as_json: bool, why: bool = False) -> None:
    """Print an event, in colour if this is a terminal."""
    if as_json:
        typer.echo(json.dumps(event.to_dict()))
    elif (lines := describe(event, why=why)) is not None:
        typer.echo(lines)
