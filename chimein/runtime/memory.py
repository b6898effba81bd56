"""Long-term memory: notes on the stretches of conversation that have left the prompt."""

from chimein import parsers
from chimein.agents.agent import well_formed
from chimein.core.commands import Summarise
from chimein.core.prompt import Line, estimate_tokens, message
from chimein.engines import Engine, Priority, Request
from chimein.log import log
from chimein.prompts.escaping import clip, quote, quote_name

NOTE_TOKENS = 200
MEMORY_TOKENS = 800

_TASK = (
    "You keep notes on a group chat. Note each lasting fact in a few words, with its names and figures "
    "exact, and any request that still stands or question that is still open. Leave out small talk."
)
_ASK = "\nWrite the notes."
# Without an example, a small model copies the lines out until its tokens run out.
_EXAMPLE = (
    Line(
        0,
        "user",
        "Noor: morning! is it raining there?\nIvo: a bit\nIvo: oh, the workshop has moved to 14 Quay Road\n"
        "Noor: ok. did you see the match?\nIvo: haha yes, dreadful\nNoor: my sister Dara lands on the 9th\n"
        "Ivo: can you pass me that pen\nNoor: here\nIvo: thanks. I think the deposit was 250\nNoor: brb",
    ),
    Line(0, "user", _ASK),
)
_EXAMPLE_NOTES = "The workshop is at 14 Quay Road. Noor's sister Dara lands on the 9th. The deposit was 250."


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
    ask = _ASK + " Say what the images show." * bool(frames)
    messages = [
        {"role": "system", "content": _TASK},
        message(_EXAMPLE),
        {"role": "assistant", "content": _EXAMPLE_NOTES},
        message([Line(0, "user", text, frames), Line(0, "user", ask)]),
    ]
    events: list[parsers.Event] = []
    await engine.generate(
        Request(messages, max_tokens=NOTE_TOKENS, priority=Priority.BACKGROUND), events.append
    )
    if note := parsers.collect(events).content.strip():
        return clip(well_formed(note), 5 * NOTE_TOKENS)  # A chat server may write on past the limit.
    raise _NoNotesError
