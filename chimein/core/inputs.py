"""Inputs: what the driver tells the core, apart from people's messages.

Each names its turn or job, because an input can still arrive after its work was cancelled.
"""

from dataclasses import dataclass
from typing import Any

from chimein.core.events import Outcome, Scheduled, Tokens
from chimein.core.speech.inputs import VoiceInput


@dataclass(frozen=True, slots=True)
class Scored:
    turn: int
    p_speak: float


@dataclass(frozen=True, slots=True)
class Passed:
    """The line is not the agent's to answer, so nothing will be written."""

    turn: int
    cause: str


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
class Unavailable:
    """The model cannot be reached just now, so the turn is worth trying again."""

    turn: int
    error: str
    retry_after: float | None = None


@dataclass(frozen=True, slots=True)
class Routed:
    turn: int
    to: str | None
    question: str


@dataclass(frozen=True, slots=True)
class Spent:
    """The turn's calls to the model have cost this much more."""

    turn: int
    tokens: Tokens


@dataclass(frozen=True, slots=True)
class Prompted:
    turn: int
    messages: tuple[dict[str, Any], ...]
    text: str


@dataclass(frozen=True, slots=True)
class Reviewed:
    turn: int
    text: str
    """What may be said. It is empty if the reviewer blocked the reply, or failed."""
    error: str = ""


@dataclass(frozen=True, slots=True)
class JobScheduled:
    """A running job sets a schedule, which has yet to be numbered."""

    job: str
    schedule: Scheduled


@dataclass(frozen=True, slots=True)
class JobUnscheduled:
    job: str
    id: str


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
    def cancelled(cls, job: str) -> JobEnded:
        return cls(job, "cancelled", "The job was cancelled.")


@dataclass(frozen=True, slots=True)
class JobPaused:
    """A job has stopped before an action that needs approval."""

    job: str
    action: str
    plan: str


@dataclass(frozen=True, slots=True)
class Approved:
    """A program vouches that the person `by` approves a waiting job."""

    job: str
    by: str


@dataclass(frozen=True, slots=True)
class Recounted:
    """A transcript shows that the agent said this, so it counts as said."""

    agent: str
    text: str


@dataclass(frozen=True, slots=True)
class Summarised:
    upto: int
    memory: tuple[str, ...] | None
    """None if the summary failed."""
    number: int | None = None
    """That of its `Summarise`."""


TurnInput = (
    Scored | Passed | Generated | Finished | Failed | Unavailable | Routed | Spent | Prompted | Reviewed
)
JobInput = JobProgressed | JobPaused | Approved | JobEnded | JobScheduled | JobUnscheduled
Input = TurnInput | JobInput | Recounted | Summarised | VoiceInput
