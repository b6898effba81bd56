"""One speaker's sound, turned into the inputs of a voice line."""

from collections import deque

import anyio
import numpy as np

from chimein.engines.threads import in_throwaway_thread
from chimein.log import log
from chimein.voice.audio import Framer, Samples
from chimein.voice.line import Line
from chimein.voice.parts import Parts

# Speech starts above the first probability and ends below the second, so that it does not flicker.
SPEECH, SILENCE = 0.5, 0.35
# In frames of 32 ms.
START_FRAMES = 2
STOP_FRAMES = 9
LEAD_IN_FRAMES = 10
PARTIAL_EVERY_FRAMES = 40
MAX_FRAMES = 850  # Whisper reads 30 seconds at most.
MAX_WAITING_STRETCHES = 16


class Listener:
    def __init__(self, line: Line, speaker: str, parts: Parts, rate: int) -> None:
        self.speaking = False
        self._line = line
        self._speaker = speaker
        self._detect = parts.new_detector()
        self._transcribe = parts.transcribe
        self._framer = Framer(rate)
        self._frames: list[Samples] = []
        self._contrary = 0
        """Frames in a row that disagree with `speaking`."""
        self._previewed = 0
        self._stretches: deque[Samples] = deque()
        self._transcribing = False
        self._woken = anyio.Event()

    @property
    def busy(self) -> bool:
        return self._transcribing or bool(self._stretches)

    def hear(self, block: Samples) -> None:
        for frame in self._framer.frames(block):
            self._frames.append(frame)
            voiced = self._detect(frame) > (SILENCE if self.speaking else SPEECH)
            self._contrary = self._contrary + 1 if voiced != self.speaking else 0
            if self.speaking:
                self._go_on()
            elif self._contrary >= START_FRAMES:
                self.speaking, self._contrary = True, 0
                self._line.started(self._speaker)
            else:
                del self._frames[:-LEAD_IN_FRAMES]

    async def run(self) -> None:
        """Transcribe finished stretches and, when there are none, the one under way."""
        while True:
            if self._stretches:
                await self._report(self._stretches.popleft(), final=True)
                # Only now, or the room would take a slow transcript for the end of the turn.
                if not self.speaking and not self._stretches:
                    self._line.stopped(self._speaker)
            elif self._partial_is_due():
                self._previewed = len(self._frames)
                await self._report(np.concatenate(self._frames), final=False)
            else:
                self._woken = anyio.Event()
                await self._woken.wait()

    def _go_on(self) -> None:
        if self._contrary >= STOP_FRAMES:
            self.speaking, self._contrary = False, 0
        if not self.speaking or len(self._frames) >= MAX_FRAMES:
            if len(self._stretches) >= MAX_WAITING_STRETCHES:
                self._stretches.popleft()
                log.warning("speech_dropped", reason="the recogniser is slower than speech")
            self._stretches.append(np.concatenate(self._frames))
            self._frames, self._previewed = [], 0
        if self._stretches or self._partial_is_due():
            self._woken.set()

    def _partial_is_due(self) -> bool:
        """Not in a pause, where it would only delay the final transcript."""
        fresh = len(self._frames) - self._previewed
        return self.speaking and not self._contrary and fresh >= PARTIAL_EVERY_FRAMES

    async def _report(self, samples: Samples, *, final: bool) -> None:
        self._transcribing = True
        text = await anyio.to_thread.run_sync(in_throwaway_thread, self._transcribe, samples)
        self._line.transcript(self._speaker, text, final=final)
        self._transcribing = False
