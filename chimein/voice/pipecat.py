"""A room as the turn-taking brain of a Pipecat pipeline, in place of its aggregators and LLM.

brain = Brain(room)
Pipeline([transport.input(), vad, stt, brain, tts, transport.output(), brain.playback])
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from chimein.core.speech.phrases import WORD
from chimein.errors import ChimeinError, MissingExtraError
from chimein.runtime.room import Room
from chimein.runtime.subscription import Subscription
from chimein.voice.line import Line
from chimein.voice.microphone import Microphone

try:
    from pipecat.frames import frames
    from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
except ImportError as error:
    raise MissingExtraError("The Pipecat adapter", "pipecat") from error


@dataclass
class _Mark(frames.ControlFrame):
    """Travels with the audio, before and after each phrase."""

    phrase: int
    ends: bool


class Brain(FrameProcessor):
    """Goes after the recogniser. `playback` goes after the output transport."""

    def __init__(self, room: Room, *, speaker: str = "user", names: Mapping[str, str] | None = None) -> None:
        super().__init__()
        # Pipecat can drop the audio that it has queued, but cannot hold it.
        self._line = Line(room, reports_playback=True, can_pause=False)
        self._microphone = Microphone(self._line, speaker, names)
        self._open = ExitStack()
        self._relaying: Any = None
        self.playback = _Playback(self._line)

    async def process_frame(self, frame: Any, direction: Any) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.StartFrame):
            self._open.enter_context(self._line)
            self._relaying = self.create_task(self._relay(self._line.room.events()))
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame | frames.VADUserStoppedSpeakingFrame):
            self._microphone.sound(isinstance(frame, frames.VADUserStartedSpeakingFrame))
        elif isinstance(frame, frames.TranscriptionFrame | frames.InterimTranscriptionFrame):
            final = isinstance(frame, frames.TranscriptionFrame)
            self._microphone.transcript(frame.user_id, frame.text, final=final)
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()
        if self._relaying:
            await self.cancel_task(self._relaying)
        self._open.close()

    async def _relay(self, events: Subscription) -> None:
        try:
            async for event in events:
                if event.type == "phrase":
                    await self.push_frame(_Mark(event.phrase, ends=False))
                    await self.push_frame(frames.TTSSpeakFrame(event.text, append_to_context=False))
                    await self.push_frame(_Mark(event.phrase, ends=True))
                elif event.type == "stop":
                    # `broadcast_interruption` would also drop the transcripts that are queued here.
                    await self.push_frame(frames.InterruptionFrame())
                elif event.type == "error":
                    await self.push_error(event.text)
        except ChimeinError as error:
            await self.push_error(str(error), fatal=True)


class _Playback(FrameProcessor):
    def __init__(self, line: Line) -> None:
        super().__init__()
        self._line = line
        self._phrase = 0
        self._begun = False
        self._words = 0

    async def process_frame(self, frame: Any, direction: Any) -> None:
        await super().process_frame(frame, direction)
        if direction is FrameDirection.DOWNSTREAM:
            self._report(frame)
        await self.push_frame(frame, direction)

    def _report(self, frame: Any) -> None:
        if isinstance(frame, _Mark):
            self._phrase, self._begun, self._words = 0 if frame.ends else frame.phrase, False, 0
            if frame.ends:
                self._line.played(frame.phrase)
        elif self._phrase and isinstance(frame, frames.TTSAudioRawFrame) and not self._begun:
            self._begun = True
            self._line.played(self._phrase, 0)
        elif self._phrase and isinstance(frame, frames.TTSTextFrame) and frame.pts:
            self._line.played(self._phrase, words=self._words)  # A timed word comes as it begins.
            self._words += len(WORD.findall(frame.text))
