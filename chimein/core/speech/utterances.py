"""What people are saying, until each turn is confirmed and becomes a message."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chimein.core.events import Message
from chimein.core.speech.ending import promises_more, wait_after, words_to_judge
from chimein.core.speech.inputs import (
    EndingJudged,
    SpeechInput,
    SpeechStarted,
    SpeechStopped,
    Transcript,
    Verdict,
)
from chimein.core.speech.overlap import is_echo, takes_floor
from chimein.core.speech.plain import CJK
from chimein.core.speech.reply import Reply
from chimein.core.speech.settings import VoiceSettings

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
    asked: str
    """The agent's question, if this may be the answer to one."""
    user: str | None = None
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
    shown: str | None = None
    """The words that a model was last asked about."""
    verdict: EndingJudged | None = None
    awaits_verdict: bool = False
    p_sound: float | None = None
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

    def as_message(self, room: str, now: float, seq: int) -> Message:
        id = f"speech-{seq}-{now:.3f}"  # The time keeps it apart from any id that a client has chosen.
        return Message(
            room, now, seq, id=id, speaker=self.speaker, text=self.text, aloud=True, user=self.user
        )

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
        self._held_at: float | None = None
        self._overdue: list[str] = []
        """Those whose turns ended on a partial transcript. The final one would repeat it."""

    def __iter__(self) -> Iterator[Utterance]:
        return iter(self._open.values())

    def __len__(self) -> int:
        return len(self._open)

    @property
    def are_harmless(self) -> bool:
        """Whether all of them, if there are any, leave the floor with the agent."""
        return all(each.harmless for each in self)

    def hear(
        self, signal: SpeechInput, now: float, *, thinking: bool, reply: Reply | None, asked: str
    ) -> None:
        if signal.speaker in self._overdue:
            self._overdue.remove(signal.speaker)
            if isinstance(signal, Transcript) and signal.final:
                return
        if (utterance := self._open.get(signal.speaker)) is None:
            if isinstance(signal, SpeechStopped) or (isinstance(signal, Transcript) and not signal.text):
                return
            place = reply.playback.words_heard(now) if reply else 0
            utterance = Utterance(signal.speaker, now, thinking or reply is not None, reply, place, asked)
            self._open[signal.speaker] = utterance
        _update(utterance, signal, now)
        utterance.judge(now, complete=utterance.complete)
        self._set_due(utterance)

    def weigh(self, verdict: Verdict) -> None:
        """One that has been overtaken by more speech, or by the end of the turn, changes nothing."""
        if (utterance := self._open.get(verdict.speaker)) is None:
            return
        if not isinstance(verdict, EndingJudged):
            utterance.p_sound = verdict.p_end
        elif verdict.words == utterance.shown:
            utterance.verdict = verdict
        self._set_due(utterance)

    def set_held(self, is_held: bool, now: float) -> None:
        """No turn ends while the sound stands still, and each wait goes on from where it was."""
        if (since := self._held_at) is not None:
            for each in self:
                each.changed_at += now - max(each.changed_at, since)
                each.stopped_at += now - max(each.stopped_at, since)
                self._set_due(each)
        self._held_at = now if is_held else None

    def take_unjudged(self, *, eager: bool) -> list[Utterance]:
        """Those with words that a model should now be shown. Unless `eager`, only once they are final."""
        fresh = [
            each
            for each in self
            if each.claims_floor
            and (eager or each.complete)
            and each.shown != words_to_judge(each.text, self._names)
            and not promises_more(each.text, self._names)
        ]
        for each in fresh:
            each.shown, each.verdict = words_to_judge(each.text, self._names), None
            self._set_due(each)
        return fresh

    def take_ended(self, now: float, *, everything: bool = False) -> list[Utterance]:
        """Remove those that are over, and return the ones that are turns."""
        waiting = sorted(self, key=lambda each: each.due)
        heard_upto = now if self._held_at is None else self._held_at
        ended = [
            each
            for place, each in enumerate(waiting)
            if everything or each.due <= heard_upto or place < len(waiting) - MAX_SPEAKERS
        ]
        for each in ended:
            del self._open[each.speaker]
            if not each.complete:
                each.judge(now, complete=True)
            if each.partial:
                self._overdue = [*self._overdue[1 - MAX_SPEAKERS :], each.speaker]
        return [each for each in ended if each.claims_floor]

    def _set_due(self, utterance: Utterance) -> None:
        settings, is_shown = self._settings, utterance.shown == words_to_judge(utterance.text, self._names)
        wait = wait_after(
            utterance.text,
            settings,
            p_end=utterance.verdict.p_end if is_shown and utterance.verdict else None,
            p_sound=utterance.p_sound,
            asked=utterance.asked,
            names=self._names,
        )
        utterance.unfinished = wait > max(settings.short_wait, settings.wait)
        utterance.awaits_verdict = is_shown and utterance.verdict is None
        if len(utterance.final) > MAX_CHARACTERS or (utterance.complete and not utterance.claims_floor):
            utterance.due = utterance.changed_at
        elif utterance.speaking:
            utterance.due = utterance.changed_at + settings.speech_timeout
        elif not utterance.transcribed:
            utterance.due = utterance.stopped_at + settings.transcript_timeout
        elif utterance.awaits_verdict:  # It may shorten this.
            utterance.due = utterance.stopped_at + settings.long_wait
        else:
            utterance.due = utterance.stopped_at + wait


def _update(utterance: Utterance, signal: SpeechInput, now: float) -> None:
    utterance.changed_at, was_speaking = now, utterance.speaking
    match signal:
        case SpeechStarted():
            utterance.speaking = utterance.detected = True
            utterance.transcribed, utterance.p_sound = False, None
        case SpeechStopped():
            utterance.speaking = False
        case Transcript():
            if utterance.complete and signal.text:  # Without a detector, this is how more speech shows.
                utterance.p_sound = None
            utterance.user = signal.user or utterance.user
            utterance.partial, utterance.transcribed = signal.text, signal.final
            if signal.final:
                utterance.final, utterance.partial = utterance.text, ""
            if not utterance.detected:
                utterance.speaking, was_speaking = not signal.final, True
    if was_speaking and not utterance.speaking:
        utterance.stopped_at = now
