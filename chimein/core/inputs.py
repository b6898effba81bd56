"""Inputs: what the driver tells the core, apart from people's messages.

Each names its turn or job, because an input can still arrive after its work was cancelled.
"""

from dataclasses import dataclass

from chimein.core.events import Outcome


@dataclass(frozen=True, slots=True)
class Scored:
    turn: int
    p_speak: float


@dataclass(frozen=True, slots=True)
class Generated:
    turn: int
    text: str
    reasoning: bool = False


@dataclass(frozen=True, slots=True)
class Finished:
    turn: int
    complete: bool = True


@dataclass(frozen=True, slots=True)
class Failed:
    turn: int
    error: str
    overflow: bool = False


@dataclass(frozen=True, slots=True)
class Routed:
    turn: int
    to: str | None


@dataclass(frozen=True, slots=True)
class JobProgressed:
    job: str
    text: str


@dataclass(frozen=True, slots=True)
class JobEnded:
    job: str
    outcome: Outcome
    text: str
    media: tuple[str, ...] = ()

    @classmethod
    def cancelled(cls, job: str) -> "JobEnded":
        return cls(job, "cancelled", "The job was cancelled.")


@dataclass(frozen=True, slots=True)
class Summarised:
    upto: int
    memory: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class LineOpened:
    """Something now listens to the room and plays its replies."""

    reports_playback: bool = False
    can_pause: bool = True
    eager: bool = False
    """Whether to draft from partial transcripts too."""


@dataclass(frozen=True, slots=True)
class LineClosed:
    line: LineOpened


@dataclass(frozen=True, slots=True)
class SpeechStarted:
    speaker: str


@dataclass(frozen=True, slots=True)
class SpeechStopped:
    speaker: str


@dataclass(frozen=True, slots=True)
class Transcript:
    """The words since the speaker's last final transcript."""

    speaker: str
    text: str
    final: bool


@dataclass(frozen=True, slots=True)
class Played:
    """How far a phrase has got, in `words` where they are known and otherwise as a `share` of its audio."""

    phrase: int
    share: float = 1.0
    words: int | None = None


SpeechInput = SpeechStarted | SpeechStopped | Transcript
VoiceInput = LineOpened | LineClosed | SpeechInput | Played
TurnInput = Scored | Generated | Finished | Failed | Routed
Input = TurnInput | JobProgressed | JobEnded | Summarised | VoiceInput


def supersedes(new: Input, old: Input) -> bool:
    """Whether `old` need not be handled, with `new` straight after it."""
    if isinstance(new, Transcript) and isinstance(old, Transcript):
        return new.speaker == old.speaker and not old.final and bool(new.text)
    return False
