"""Plays a room's phrases, and reports how far it has got."""

from collections import deque
from dataclasses import dataclass

import anyio
import numpy as np

from chimein.core.events import Event
from chimein.voice.audio import Samples, resample
from chimein.voice.line import Line
from chimein.voice.parts import Synthesise


@dataclass(slots=True)
class _Clip:
    phrase: int
    text: str
    samples: Samples | None = None
    played: int = 0


class Player:
    def __init__(self, line: Line, synthesise: Synthesise, rate: int) -> None:
        self._line = line
        self._synthesise = synthesise
        self._rate = rate
        self._clips: deque[_Clip] = deque()  # Bounded by one reply.
        self._paused = False
        self._woken = anyio.Event()

    @property
    def empty(self) -> bool:
        return not self._clips

    @property
    def busy(self) -> bool:
        """Whether the next phrase is still being made."""
        return bool(self._clips) and self._clips[0].samples is None

    def follow(self, event: Event) -> None:
        if event.type == "phrase":
            self._clips.append(_Clip(event.phrase, event.text))
            self._woken.set()
        elif event.type in ("pause", "resume", "stop"):
            self._paused = event.type == "pause"
            if event.type == "stop":
                self._clips.clear()

    def take(self, count: int) -> Samples:
        """The next samples to play, or silence. Taking none only repeats the report."""
        block, filled = np.zeros(count, np.float32), 0
        while self._clips and not self._paused and (samples := (clip := self._clips[0]).samples) is not None:
            piece = samples[clip.played : clip.played + count - filled]
            block[filled : filled + len(piece)] = piece
            clip.played, filled = clip.played + len(piece), filled + len(piece)
            self._line.played(clip.phrase, clip.played / len(samples) if len(samples) else 1)
            if clip.played < len(samples):
                break
            self._clips.popleft()
        return block

    async def run(self) -> None:
        """Make each phrase's audio while the one before it plays."""
        while True:
            if clip := next((clip for clip in self._clips if clip.samples is None), None):
                samples, rate = await anyio.to_thread.run_sync(self._synthesise, clip.text)
                clip.samples = resample(samples, rate, self._rate)
            else:
                self._woken = anyio.Event()
                await self._woken.wait()
