"""A person whom the model plays."""

from collections.abc import Sequence

from chimein import parsers
from chimein.engines import Engine, Request
from chimein.prompts.escaping import quote, quote_name

LINE_TOKENS = 80
# People vary, which is what `--repeat` is there to measure against.
TEMPERATURE = 0.8


async def improvise(
    engine: Engine, speaker: str, persona: str, conversation: Sequence[tuple[str, str]]
) -> str:
    """The person's next line. It is empty if the model wrote none."""
    name = quote_name(speaker)
    transcript = "\n".join(f"{quote_name(who)}: {quote(text)}" for who, text in conversation)
    messages = [
        {"role": "system", "content": f"You play {name}, a person in a group chat. {persona}"},
        {
            "role": "user",
            "content": f"The chat so far:\n{transcript or '(nothing)'}\n\n"
            f"Write the one short message that {name} sends next, and nothing else.",
        },
    ]
    events: list[parsers.Event] = []
    await engine.generate(Request(messages, max_tokens=LINE_TOKENS, temperature=TEMPERATURE), events.append)
    # Later lines tend to be the model carrying on for everyone else.
    line = parsers.collect(events).content.removeprefix(f"{speaker}:").strip().partition("\n")[0]
    return line.strip('" ')
