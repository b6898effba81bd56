"""What people are saying, until each turn is confirmed and becomes a message."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chimein.core.speech.ending import is_unfinished
from chimein.core.speech.inputs import SpeechInput, SpeechStarted, SpeechStopped, Transcript
from chimein.core.speech.overlap import is_echo, takes_floor
from chimein.core.speech.phrases import CJK
from chimein.core.speech.reply import Reply
from chimein.core.speech.settings import VoiceSettings
from chimein.core.speech.words import QUESTION_MARKS, ends_with

# Past either bound, an utterance ends at once, so nothing that was said is lost.
MAX_SPEAKERS = 32
MAX_CHARACTERS = 4000
# An echo is looked for this many words either side of what was played during the utterance.
ECHO_MARGIN = 4

_UNSPACED_END = re.compile(f"[{CJK}。，、！？]$")


@dataclass(slots=True)
class Utterance:
    speaker: str
    began: float
    overlaps: bool
    """Whether an agent was thinking or talking when it began."""
    over: Reply | None
    first_word: int
    """Where `over` had got to."""
    played_before: str = ""
    """The end of a reply that it overlapped before `over`."""
    final: str = ""
    partial: str = ""
    speaking: bool = True
    detected: bool = False
    """Whether a voice detector reports on it. Without one, a final transcript is the end of speech."""
    transcribed: bool = False
    changed_at: float = 0.0
    stopped_at: float = 0.0
    due: float = 0.0
    """When it ends, unless there is more."""
    unfinished: bool = True
    harmless: bool = False
    """Whether its words so far leave the floor with the agent."""

    @property
    def text(self) -> str:
        gap = "" if _UNSPACED_END.search(self.final[-1:]) else " "
        return f"{self.final}{gap}{self.partial}".strip()

    @property
    def complete(self) -> bool:
        return self.transcribed and not self.speaking

    @property
    def claims_floor(self) -> bool:
        return bool(self.text) and not self.harmless

    def run_into(self, reply: Reply) -> None:
        """A reply has begun during a backchannel or an echo, which may yet turn into an interruption."""
        if self.over:
            self.played_before = self.over.playback.text(self.first_word - ECHO_MARGIN)
        self.over, self.first_word = reply, 0

    def judge(self, now: float, *, complete: bool) -> None:
        if not self.overlaps or not (text := self.text):
            self.harmless = False
        elif self.over is None:
            self.harmless = not takes_floor("", text, complete=complete)
        else:
            playback = self.over.playback
            place = playback.words_heard(now)
            nearby = playback.text(self.first_word - ECHO_MARGIN, place + ECHO_MARGIN) if place else ""
            self.harmless = is_echo(
                f"{self.played_before} {nearby}", text, complete=complete
            ) or not takes_floor(playback.text(end=place), text, complete=complete)


class Utterances:
    """One for each speaker, oldest first."""

    def __init__(self, settings: VoiceSettings, names: Sequence[str]) -> None:
        self._settings = settings
        self._names = names
        self._open: dict[str, Utterance] = {}
        self._overdue: list[str] = []
        """Those whose turns ended on a partial transcript. The final one would repeat it."""

    def __iter__(self) -> Iterator[Utterance]:
        return iter(self._open.values())

    def __len__(self) -> int:
        return len(self._open)

    def hear(self, signal: SpeechInput, now: float, *, thinking: bool, reply: Reply | None) -> None:
        if signal.speaker in self._overdue:
            self._overdue.remove(signal.speaker)
            if isinstance(signal, Transcript) and signal.final:
                return
        if (utterance := self._open.get(signal.speaker)) is None:
            if isinstance(signal, SpeechStopped) or (isinstance(signal, Transcript) and not signal.text):
                return
            place = reply.playback.words_heard(now) if reply else 0
            utterance = Utterance(signal.speaker, now, thinking or reply is not None, reply, place)
            self._open[signal.speaker] = utterance
        _update(utterance, signal, now)
        utterance.judge(now, complete=utterance.complete)
        utterance.unfinished = is_unfinished(utterance.text, self._names)
        utterance.due = self._due(utterance)

    def take_ended(self, now: float, *, everything: bool = False) -> list[Utterance]:
        """Remove those that are over, and return the ones that are turns."""
        waiting = sorted(self, key=lambda each: each.due)
        ended = [
            each
            for place, each in enumerate(waiting)
            if everything or each.due <= now or place < len(waiting) - MAX_SPEAKERS
        ]
        for each in ended:
            del self._open[each.speaker]
            if not each.complete:
                each.judge(now, complete=True)
            if each.partial:
                self._overdue = [*self._overdue[1 - MAX_SPEAKERS :], each.speaker]
        return [each for each in ended if each.claims_floor]

    def _due(self, utterance: Utterance) -> float:
        settings = self._settings
        if len(utterance.final) > MAX_CHARACTERS or (utterance.complete and not utterance.claims_floor):
            return utterance.changed_at
        if utterance.speaking:
            return utterance.changed_at + settings.speech_timeout
        if not utterance.transcribed:
            return utterance.stopped_at + settings.transcript_timeout
        if utterance.unfinished:
            return utterance.stopped_at + settings.long_wait
        # A question hands the turn over, whereas a statement is often followed by another.
        asks = ends_with(utterance.text, QUESTION_MARKS)
        return utterance.stopped_at + (settings.short_wait if asks else settings.wait)


def _update(utterance: Utterance, signal: SpeechInput, now: float) -> None:
    utterance.changed_at, was_speaking = now, utterance.speaking
    match signal:
        case SpeechStarted():
            utterance.speaking = utterance.detected = True
            utterance.transcribed = False
        case SpeechStopped():
            utterance.speaking = False
        case Transcript():
            utterance.partial, utterance.transcribed = signal.text, signal.final
            if signal.final:
                utterance.final, utterance.partial = utterance.text, ""
            if not utterance.detected:
                utterance.speaking, was_speaking = not signal.final, True
    if was_speaking and not utterance.speaking:
        utterance.stopped_at = now
