"""What a voice line tells the core."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class LineOpened:
    """Something now listens to the room and plays its replies."""

    reports_playback: bool = False
    can_pause: bool = True
    eager: bool = False
    """Whether to draft from partial transcripts too."""
    judged: bool = False
    """Whether the driver answers `JudgeEnding`. If not, word rules set each wait."""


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
    user: str | None = None


@dataclass(frozen=True, slots=True)
class SoundJudged:
    """How likely an audio model finds it that the speaker has finished. It holds until they speak again."""

    speaker: str
    p_end: float


@dataclass(frozen=True, slots=True)
class EndingJudged:
    """The answer to `JudgeEnding`: how likely it is that `words` are all. None if no model can say."""

    speaker: str
    words: str
    p_end: float | None


@dataclass(frozen=True, slots=True)
class Played:
    """How far a phrase has got, in `words` where they are known and otherwise as a `share` of its audio."""

    phrase: int
    share: float = 1.0
    words: int | None = None


@dataclass(frozen=True, slots=True)
class Held:
    """A recording has been stopped for the models to catch up, or goes on. That time is no one's pause."""

    is_held: bool


SpeechInput = SpeechStarted | SpeechStopped | Transcript
Verdict = SoundJudged | EndingJudged
VoiceInput = LineOpened | LineClosed | SpeechInput | Verdict | Played | Held


def supersedes(new: VoiceInput, old: object) -> bool:
    """Whether `old` need not be handled, with `new` straight after it."""
    if isinstance(new, Transcript) and isinstance(old, Transcript):
        return (new.speaker, new.user) == (old.speaker, old.user) and not old.final and bool(new.text)
    return False
