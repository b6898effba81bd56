"""From the end of speech to the first speakable phrase, beside a fixed wait and then a streaming call.

Both sides have the same engine, warm prompt cache and phrase cutter. Run it alone for the details:

    python -m benchmarks.voice [MODEL]
"""

import json
import re
import sys
from collections.abc import AsyncIterator, Iterator
from statistics import median
from typing import Any

import anyio

from benchmarks.common import SPEED_MODEL
from chimein import Agent, Event, Room, Runtime
from chimein.core.speech.phrases import Phraser
from chimein.errors import EngineError
from chimein.runtime.subscription import Subscription
from chimein.voice import Line

WORDS_PER_SECOND = 2.8
# From the end of a sound until the voice detector and the recogniser have both said so.
REPORTING_LAG = 0.2
FIXED_WAIT = 0.8

# Written by a language model. A number in brackets is a pause, in seconds.
QUESTIONS = (
    "Ada, what is the capital of Australia?",
    "Ada, how long should I boil, um, [1.2] an egg?",
    "Ada, I spilled red wine on the carpet. [0.5] What should I do?",
    "Ada, who wrote Pride and Prejudice?",
    "Ada, what is the difference between a frog and [0.9] a toad?",
    "Ada, suggest a name for a black cat.",
    "Ada, why is the sky blue?",
    "Ada, we are going camping this weekend. [1.0] What should we pack?",
    "Ada, how do you say good morning in, uh, [1.5] Italian?",
    "Ada, is a tomato a fruit?",
)


def run(quick: bool) -> dict[str, dict[str, Any]]:
    found = anyio.run(measure, SPEED_MODEL, QUESTIONS[:3] if quick else QUESTIONS)
    ours = found["seconds"]
    peers = {"voice_latency": found["fixed_wait"], "voice_latency_at_equal_cut_ins": found["careful_wait"]}
    return {
        name: {"ours": ours, "peer": peer["seconds"], "unit": "s", "ratio": peer["seconds"] / ours}
        for name, peer in peers.items()
    }


async def measure(model: str | None, questions: tuple[str, ...]) -> dict[str, Any]:
    ours, calls, cut_ins = [], [], 0
    async with Runtime(model) as runtime:
        for number, question in enumerate(questions):
            room = await _warm_room(runtime, f"aloud {number}")
            seconds, early = await _aloud(room, question)
            await room.aclose()
            room = await _warm_room(runtime, f"typed {number}")
            calls.append(await _streaming_call(room, " ".join(text for text, _ in _stretches(question))))
            await room.aclose()
            ours.append(seconds)
            cut_ins += early
            print(f"{seconds:.2f} s, or a wait and {calls[-1]:.2f} s: {question}", file=sys.stderr)
    pauses = sorted((pause for each in questions for _, pause in _stretches(each)), reverse=True)

    def after(wait: float) -> dict[str, float]:
        return {"wait": wait, "seconds": wait + median(calls), "cut_ins": sum(each > wait for each in pauses)}

    return {
        "model": runtime.engine.name,
        "seconds": median(ours),
        "cut_ins": cut_ins,
        "fixed_wait": after(FIXED_WAIT),
        # The shortest fixed wait that cuts in no more often than we did.
        "careful_wait": after(max(pauses[cut_ins], REPORTING_LAG)),
    }


async def _warm_room(runtime: Runtime, name: str) -> Room:
    room = await runtime.room(name, [Agent("Ada")])
    await room.warm()
    return room


async def _aloud(room: Room, question: str) -> tuple[float, int]:
    """Seconds to the first phrase, and how many times the turn was ended before the speaker had finished."""
    with Line(room) as line:
        events = room.events()
        for text, pause in _stretches(question):
            await _speak(line, text)
            ended, cursor = anyio.current_time(), room.events().cursor  # What is stored by now came early.
            await anyio.sleep(REPORTING_LAG)
            line.transcript("sam", text)
            line.stopped("sam")
            await anyio.sleep_until(ended + pause)
        early, turn_ended = 0, False
        async for event in _checked(events):
            if event.type == "message":
                early += event.seq <= cursor
                turn_ended = event.seq > cursor
            elif event.type == "phrase" and turn_ended:
                break
        return anyio.current_time() - ended, early


async def _speak(line: Line, text: str) -> None:
    """Partial transcripts come as each word ends, without its mark."""
    line.started("sam")
    for word in re.finditer(r"[\w']+", text):
        await anyio.sleep(1 / WORDS_PER_SECOND)
        line.transcript("sam", text[: word.end()], final=False)


async def _streaming_call(room: Room, text: str) -> float:
    began, phraser = anyio.current_time(), Phraser()
    async for event in _checked(await room.say("sam", text)):
        if event.type == "response" or (event.type == "delta" and phraser.feed(event.text)):
            break
    return anyio.current_time() - began


async def _checked(events: Subscription) -> AsyncIterator[Event]:
    async for event in events:
        if event.type == "error":
            raise EngineError(event.text)
        yield event


def _stretches(question: str) -> Iterator[tuple[str, float]]:
    """Each run of words, with the pause after it."""
    parts = re.split(r" \[([\d.]+)\] ", question)
    return zip(parts[::2], [*map(float, parts[1::2]), 0.0], strict=True)


if __name__ == "__main__":
    print(json.dumps(anyio.run(measure, next(iter(sys.argv[1:]), SPEED_MODEL), QUESTIONS), indent=2))
