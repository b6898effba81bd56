"""One speaker's sound, turned into the inputs of a voice line."""

from collections import deque
from dataclasses import dataclass, field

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
PAUSE_FRAMES = 3  # The recogniser begins here, so that its time and the detector's overlap.
LEAD_IN_FRAMES = 10
PARTIAL_EVERY_FRAMES = 40
MAX_FRAMES = 850  # Whisper reads 30 seconds at most.
SAME_BREATH_FRAMES = 40  # Speech that follows a stretch this soon is read as going on from it.
MAX_WAITING_STRETCHES = 16


@dataclass(slots=True)
class _Stretch:
    """Speech from one pause to the next."""

    frames: list[Samples] = field(default_factory=list)
    goes_on: bool = False
    voiced_upto: int = 0
    read_upto: int = 0
    text: str = ""
    """The words in the frames up to `read_upto`."""

    @property
    def is_read(self) -> bool:
        return self.read_upto >= self.voiced_upto + PAUSE_FRAMES

    @property
    def is_worth_reading(self) -> bool:
        """Not at the very start of a pause, where it would only delay the reading that counts."""
        if quiet := len(self.frames) - self.voiced_upto:
            return quiet >= PAUSE_FRAMES and not self.is_read
        return len(self.frames) - self.read_upto >= PARTIAL_EVERY_FRAMES


class Listener:
    def __init__(self, line: Line, speaker: str, parts: Parts, rate: int) -> None:
        self.speaking = False
        self._line = line
        self._speaker = speaker
        self._detect = parts.new_detector()
        self._read = parts.read
        self._framer = Framer(rate)
        self._stretch = _Stretch()
        self._voiced_in_a_row = 0
        self._quiet_frames = 0
        self._last_words = ""
        self._ended: deque[_Stretch] = deque()
        self._transcribing = False
        self._woken = anyio.Event()

    @property
    def busy(self) -> bool:
        return self._transcribing or bool(self._ended)

    def hear(self, block: Samples) -> None:
        for frame in self._framer.frames(block):
            stretch = self._stretch
            stretch.frames.append(frame)
            voiced = self._detect(frame) > (SILENCE if self.speaking else SPEECH)
            self._voiced_in_a_row = self._voiced_in_a_row + 1 if voiced else 0
            if voiced:
                stretch.voiced_upto = len(stretch.frames)
            if self.speaking:
                self._go_on(stretch)
            elif self._voiced_in_a_row >= START_FRAMES:
                self.speaking = True
                stretch.goes_on, self._quiet_frames = self._quiet_frames < SAME_BREATH_FRAMES, 0
                self._line.started(self._speaker)
            else:
                self._quiet_frames += 1
                del stretch.frames[:-LEAD_IN_FRAMES]

    async def run(self) -> None:
        """Transcribe finished stretches and, when there are none, the one under way."""
        while True:
            if self._ended:
                await self._report(self._ended.popleft(), final=True)
                # Only now, or the room would take a slow transcript for the end of the turn.
                if not self.speaking and not self._ended:
                    self._line.stopped(self._speaker)
            elif self.speaking and self._stretch.is_worth_reading:
                await self._report(self._stretch, final=False)
            else:
                self._woken = anyio.Event()
                await self._woken.wait()

    def _go_on(self, stretch: _Stretch) -> None:
        self.speaking = len(stretch.frames) - stretch.voiced_upto < STOP_FRAMES
        if not self.speaking or len(stretch.frames) >= MAX_FRAMES:
            if len(self._ended) >= MAX_WAITING_STRETCHES:
                self._ended.popleft()
                log.warning("speech_dropped", reason="the recogniser is slower than speech")
            self._ended.append(stretch)
            self._stretch = _Stretch()
        if self._ended or stretch.is_worth_reading:
            self._woken.set()

    async def _report(self, stretch: _Stretch, *, final: bool) -> None:
        if not stretch.is_read:
            self._transcribing, stretch.read_upto = True, len(stretch.frames)
            samples, before = np.concatenate(stretch.frames), self._last_words * stretch.goes_on
            stretch.text = await anyio.to_thread.run_sync(in_throwaway_thread, self._read, samples, before)
            self._transcribing = False
        if final:
            self._last_words = stretch.text
        self._line.transcript(self._speaker, stretch.text, final=final)
