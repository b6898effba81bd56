"""Long-term memory: notes on the stretches of conversation that have left the prompt."""

from chimein import parsers
from chimein.agents.agent import well_formed
from chimein.engines import Engine, Priority, Request
from chimein.log import log
from chimein.prompts.escaping import quote, quote_name
from chimein.runtime.prompt import Line, estimate_tokens, message
from chimein.runtime.signals import Summarise

NOTE_TOKENS = 200
MEMORY_TOKENS = 800

_TASK = (
    "You keep notes on a group chat. List the facts worth remembering, one short line each, with their "
    "names and figures exact. Always keep requests that still stand and questions that are still open."
)


class _NoNotesError(Exception):
    """The model had nothing to say."""


async def remember(engine: Engine, work: Summarise) -> tuple[str, ...]:
    """The memory with a note on the conversation, within its bound. If the model fails, it is unchanged."""
    transcript = "\n".join(f"{quote_name(speaker)}: {quote(text)}" for speaker, text in work.conversation)
    try:
        notes = (*work.memory, await _note(engine, transcript, work.frames))
        while len(notes) > 1 and sum(map(estimate_tokens, notes)) > min(MEMORY_TOKENS, engine.context // 8):
            notes = (await _note(engine, quote("\n".join(notes[:2]))), *notes[2:])
    except _NoNotesError:
        return work.memory
    except Exception as error:
        log.warning("summary_failed", error=type(error).__name__)
        return work.memory
    return notes


async def _note(engine: Engine, text: str, frames: tuple[str, ...] = ()) -> str:
    ask = "\nWrite the notes" + (", and say what the images show." if frames else ".")
    messages = [
        message([Line(0, "system", _TASK)]),
        message([Line(0, "user", text, frames), Line(0, "user", ask)]),
    ]
    events: list[parsers.Event] = []
    await engine.generate(
        Request(messages, max_tokens=NOTE_TOKENS, priority=Priority.BACKGROUND), events.append
    )
    if note := parsers.collect(events).content.strip():
        return well_formed(note)
    raise _NoNotesError
