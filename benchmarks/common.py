"""What the suites share: result rows, transcripts and a timed turn."""

import os
import time
from pathlib import Path
from typing import Any

from chimein import AskModel, Room, Situation
from chimein.evaluation.transcripts import read_transcript

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPEED_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
OWN_CHATS = Path(__file__).parent.parent / "training" / "assistant-heldback.csv"

Rows = dict[str, dict[str, Any]]


def cost(ours: float, peer: float, unit: str) -> dict[str, Any]:
    return {"ours": ours, "peer": peer, "unit": unit, "ratio": peer / ours}


def rate(ours: float, peer: float, unit: str) -> dict[str, Any]:
    return {"ours": ours, "peer": peer, "unit": unit, "ratio": ours / peer}


def logs() -> list[Path]:
    """The files in CHIMEIN_TRANSCRIPT, separated as in PATH: any that `chimein eval` reads. Without it, the
    repository's model-written chats, since no corpus is shipped."""
    return [Path(each) for each in os.environ.get("CHIMEIN_TRANSCRIPT", str(OWN_CHATS)).split(os.pathsep)]


def chatter(count: int, log: Path | None = None) -> list[tuple[str, str]]:
    """People's lines from a log, by default the first, with the agent renamed Ada."""
    transcript = read_transcript(log or logs()[0])
    lines = [
        (message.speaker, message.text.replace(conversation.agent, "Ada"))
        for conversation in transcript.conversations
        for message in conversation.messages
        if message.speaker != conversation.agent and message.text.strip()
    ]
    return [lines[index % len(lines)] for index in range(count)]


def always_silent(situation: Situation) -> AskModel:
    """Asks the model, at a threshold that it cannot reach."""
    return AskModel(needs=2)


async def seconds_until(room: Room, line: tuple[str, str], *kinds: str) -> float:
    """Say a line and let it settle. Returns the time to its first event of one of `kinds`, or to the end."""
    began, first = time.perf_counter(), None
    async for event in await room.say(*line):
        if event.type == "error":
            raise RuntimeError(event.text)
        if first is None and event.type in kinds:
            first = time.perf_counter()
    return (first or time.perf_counter()) - began
