"""What a channel is told about each event in its room."""

from collections.abc import Sequence

from chimein.agents import Agent
from chimein.core.events import Delayed, Delegation, Error, Event, Response

APOLOGY = "Sorry, {asker}, something went wrong and I couldn't answer."


def said_in_channel(event: Event, agents: Sequence[Agent]) -> str | None:
    """Speech is passed on. An error's cause is for the operator, so its asker gets only an apology."""
    match event:
        case Response() | Delegation() | Delayed() if event.text:
            text = event.text + "…" * (isinstance(event, Response) and event.cut)
        case Error() if event.asker:
            text = APOLOGY.format(asker=event.asker)
        case _:
            return None
    gap = "\n" if text.startswith(("```", "~~~", "#", "|")) else " "  # These marks have to start a line.
    return text if len(agents) == 1 else f"[{event.agent}]{gap}{text}"
