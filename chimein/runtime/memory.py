"""Long-term memory: notes on the stretches of conversation that have left the prompt."""

from contextlib import suppress

from chimein import parsers
from chimein.agents.agent import well_formed
from chimein.agents.instructions import PromptLine, chat_message
from chimein.core.commands import Summarise
from chimein.core.state import estimate_tokens
from chimein.engines import Engine, Priority, Request
from chimein.errors import RefusedRequestError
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
    PromptLine(
        "user",
        "Noor: morning! is it raining there?\nIvo: a bit\nIvo: oh, the workshop has moved to 14 Quay Road\n"
        "Noor: ok. did you see the match?\nIvo: haha yes, dreadful\nNoor: my sister Dara lands on the 9th\n"
        "Ivo: can you pass me that pen\nNoor: here\nIvo: thanks. I think the deposit was 250\nNoor: brb",
    ),
    PromptLine("user", _ASK),
)
_EXAMPLE_NOTES = "The workshop is at 14 Quay Road. Noor's sister Dara lands on the 9th. The deposit was 250."


async def remember(engine: Engine, work: Summarise) -> tuple[str, ...] | None:
    """The memory with a note on the conversation, within its bound. None if the model fails."""
    if engine.scripted:
        return work.memory
    transcript = "\n".join(f"{quote_name(speaker)}: {quote(text)}" for speaker, text in work.conversation)
    notes, frames = work.memory, work.frames
    try:
        # At one token for each character or less, a piece this long always fits the context.
        size = max(engine.context // 2, 1)
        for start in range(0, len(transcript) or bool(frames), size):
            notes, frames = (*notes, await _note(engine, transcript[start : start + size], frames)), ()
            while len(notes) > 1 and sum(map(estimate_tokens, notes)) > min(
                MEMORY_TOKENS, engine.context // 8
            ):
                notes = (await _note(engine, quote("\n".join(notes[:2]))), *notes[2:])
    except Exception as error:
        log.warning("summary_failed", error=type(error).__name__)
        return None
    return notes


async def _note(engine: Engine, text: str, frames: tuple[str, ...] = ()) -> str:
    ask = _ASK + " Say what the images show." * bool(frames)
    messages = [
        {"role": "system", "content": _TASK},
        chat_message(_EXAMPLE),
        {"role": "assistant", "content": _EXAMPLE_NOTES},
        chat_message([PromptLine("user", text, frames), PromptLine("user", ask)]),
    ]
    events: list[parsers.Event] = []
    with suppress(RefusedRequestError):
        await engine.generate(
            Request(messages, max_tokens=NOTE_TOKENS, priority=Priority.BACKGROUND), events.append
        )
    # If the model refuses or says nothing, asking again would not help, so the text stands as the note.
    note = parsers.collect(events).content.strip() or text
    return clip(well_formed(note), 5 * NOTE_TOKENS)  # A chat server may write on past the limit.
