"""From the end of speech to the first speakable phrase, beside a fixed wait and then a streaming call.

Both sides have the same engine, prompt, warm cache and phrase cutter. Run it alone for the details:

    python -m benchmarks.voice [MODEL]
"""

import json
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from statistics import median
from typing import Any

import anyio

from benchmarks.common import SPEED_MODEL, cost
from chimein import Agent, Event, Runtime
from chimein.errors import EngineError
from chimein.runtime.endings import warm_judge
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
# Their answers take a while to reach a first comma or full stop.
LONG_QUESTIONS = (
    "Ada, explain how a refrigerator keeps food cold.",
    "Ada, what caused the fall of [0.9] the Roman Empire?",
    "Ada, how do vaccines protect us from disease?",
    "Ada, can you tell me why [0.9] the seasons change?",
    "Ada, describe how bread is made.",
    "Ada, what is the best way to [0.9] learn a new language?",
    "Ada, how does a bill become a law?",
    "Ada, why do leaves change colour in autumn?",
)


def run(quick: bool) -> dict[str, dict[str, Any]]:
    usual, long = anyio.run(measure, SPEED_MODEL, 3 if quick else None).values()
    rows = {
        "voice_latency": (usual, "fixed_wait"),
        "voice_latency_at_equal_cut_ins": (usual, "careful_wait"),
        "voice_latency_on_long_answers": (long, "careful_wait"),
    }
    return {name: cost(found["seconds"], found[peer]["seconds"], "s") for name, (found, peer) in rows.items()}


async def measure(model: str | None, count: int | None = None) -> dict[str, dict[str, Any]]:
    async with Runtime(model) as runtime:
        await warm_judge(runtime.engine, runtime.settings.voice.ending_model)
        return {
            "usual": await _compare(runtime, QUESTIONS[:count]),
            "long": await _compare(runtime, LONG_QUESTIONS[:count]),
        }


async def _compare(runtime: Runtime, questions: tuple[str, ...]) -> dict[str, Any]:
    """One side takes all the questions before the other, so that neither finds them in a shared cache."""
    spoken = [await _on_a_line(runtime, _aloud, question) for question in questions]
    calls = [await _on_a_line(runtime, _streaming_call, question) for question in questions]
    for question, (seconds, _), call in zip(questions, spoken, calls, strict=True):
        print(f"{seconds:.2f} s, or a wait and {call:.2f} s: {question}", file=sys.stderr)
    pauses = sorted((pause for each in questions for _, pause in _stretches(each)), reverse=True)
    cut_ins = sum(early for _, early in spoken)

    def after(wait: float) -> dict[str, float]:
        return {"wait": wait, "seconds": wait + median(calls), "cut_ins": sum(each > wait for each in pauses)}

    return {
        "seconds": median(seconds for seconds, _ in spoken),
        "cut_ins": cut_ins,
        "fixed_wait": after(FIXED_WAIT),
        # The shortest fixed wait that cuts in no more often than we did.
        "careful_wait": after(max(pauses[cut_ins], REPORTING_LAG)),
    }


async def _on_a_line[T](runtime: Runtime, ask: Callable[[Line, str], Awaitable[T]], question: str) -> T:
    room = await runtime.room(f"{ask.__name__} {question}", [Agent("Ada")])
    with Line(room) as line:
        await room.settled()
        await room.warm()
        found = await ask(line, question)
    await room.aclose()
    return found


async def _aloud(line: Line, question: str) -> tuple[float, int]:
    """Seconds to the first phrase, and how many times the turn was ended before the speaker had finished."""
    events = line.room.events()
    for text, pause in _stretches(question):
        await _speak(line, text)
        ended, cursor = anyio.current_time(), line.room.events().cursor  # What is stored by now came early.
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


async def _streaming_call(line: Line, question: str) -> float:
    began, events = anyio.current_time(), line.room.events()
    await line.room.say("sam", " ".join(text for text, _ in _stretches(question)))
    async for event in _checked(events):
        if event.type == "phrase":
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
    print(json.dumps(anyio.run(measure, next(iter(sys.argv[1:]), SPEED_MODEL)), indent=2))
