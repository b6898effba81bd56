"""Events as people read them in a terminal."""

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
        case "message" if event.deleted:
            return note(f"{event.speaker} wrote a message that was deleted")
        case "edited":
            return note(f"{event.speaker} edited a message: {event.text or '[deleted]'}")
        case "deleted":
            return note("a message was deleted")
        case "notice" | "announcement":
            return note(f"{event.type} for {event.agent}: {event.text or '[deleted]'}")
        case "scheduled":
            from chimein.agents.times import Clock

            due = Clock(timezone=event.timezone).local(event.due)
            return note(f"{event.id} is set for {due:%a %d %b %H:%M:%S %Z}: {event.text or '[deleted]'}")
        case "unscheduled":
            return note(f"{event.id} is {event.cause}")
        case "configured":
            return note("the room's settings were changed")
        case "prompt":
            return note(f"{event.agent}'s prompt:\n{event.text}")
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
    if why and event.tokens.prompt:
        used, seconds = event.tokens, event.timings.ended
        lines.append(
            note(f"{used.prompt} tokens in ({used.cached} cached), {used.output} out, {seconds:.2f} s")
        )
    return "\n".join(lines)


def show(event: Event, *, as_json: bool, why: bool = False) -> None:
    """Print an event, in colour if this is a terminal."""
    if as_json:
        typer.echo(json.dumps(event.to_dict()))
    elif (lines := describe(event, why=why)) is not None:
        typer.echo(lines)
