"""What passes between the core and whoever drives it: effects go out, and inputs come back.

Each names its turn or job, because a cancellation can lose the race with an input.
"""

from dataclasses import dataclass

from chimein.agents import Agent, Delegate
from chimein.engines import Request
from chimein.runtime.events import Delegation, Outcome

# Effects


@dataclass(frozen=True, slots=True)
class Think:
    """Run the model. With `needs`, first score the markers, and stop unless speaking is that likely."""

    turn: int
    request: Request
    needs: float | None
    tentative: bool = False
    """Whether the speaker may yet go on. It ends in an `Adopt` or a `Stop`."""


@dataclass(frozen=True, slots=True)
class Adopt:
    """A tentative draft has become a turn. A driver that has put it off must now run it."""

    work: Think


@dataclass(frozen=True, slots=True)
class Route:
    """Choose one of the agent's delegates for a question."""

    turn: int
    agent: Agent
    question: str


@dataclass(frozen=True, slots=True)
class RunJob:
    delegation: Delegation
    delegate: Delegate
    conversation: tuple[tuple[str, str], ...]
    frames: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Summarise:
    """Fold `conversation`, which ends at `upto`, into `memory`."""

    upto: int
    memory: tuple[str, ...]
    conversation: tuple[tuple[str, str], ...]
    frames: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Warm:
    """Have the engine read an agent's prompt while it has nothing better to do."""

    agent: str


@dataclass(frozen=True, slots=True)
class Prefill:
    """Have the engine read a prompt that ends in words still being spoken."""

    request: Request


@dataclass(frozen=True, slots=True)
class Stop:
    """Cancel the work that an earlier effect started."""

    work: "Think | Route | RunJob | Summarise"


Effect = Think | Adopt | Route | RunJob | Summarise | Warm | Prefill | Stop

# Inputs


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
