"""Commands: the slow work that the core asks its driver to do. The answers come back as inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from chimein.agents.agent import Agent
from chimein.agents.delegate import Delegate
from chimein.agents.question import Question
from chimein.agents.times import Clock
from chimein.core.events import Delegation, Event, Scheduled
from chimein.core.speech.commands import JudgeEnding
from chimein.engines.base import Request


@dataclass(frozen=True, slots=True)
class Think:
    """Take a turn with the model. With `needs`, stop unless it finds speaking at least that likely."""

    turn: int
    request: Request
    needs: float | None
    question: Question | None = None
    """If given, settle whether a delegate should get it before anything is written."""
    look_up: tuple[str, int] | None = None
    """Words to look for among the lines that have left the prompt, and the last `seq` of those lines."""
    tentative: bool = False
    """Whether the speaker may yet go on. It ends in an `Adopt` or a `Stop`."""
    room: str = ""
    agent: str = ""
    show_prompts: bool = False


@dataclass(frozen=True, slots=True)
class Adopt:
    """A tentative draft has become a turn. A driver that has put it off must now run it."""

    work: Think


@dataclass(frozen=True, slots=True)
class Route:
    """Choose one of the agent's delegates for a question that the model has written."""

    turn: int
    agent: Agent
    question: str


@dataclass(frozen=True, slots=True)
class Review:
    """Ask the agent's reviewer whether people may hear `text`."""

    turn: int
    agent: Agent
    text: str


@dataclass(frozen=True, slots=True)
class RunJob:
    delegation: Delegation
    delegate: Delegate
    conversation: tuple[tuple[str, str], ...]
    frames: tuple[str, ...] = ()
    approved_plan: str | None = None
    clock: Clock = field(default_factory=Clock)
    schedules: tuple[Scheduled, ...] = ()
    max_schedules: int = 0


@dataclass(frozen=True, slots=True)
class Summarise:
    """Fold `conversation`, which ends at `upto`, into `memory`."""

    upto: int
    memory: tuple[str, ...]
    conversation: tuple[tuple[str, str], ...]
    frames: tuple[str, ...] = ()
    reread: bool = False
    """Whether old lines have changed. If so, the driver takes the memory and the lines from the store."""
    number: int = 0
    """Counts the changes to old lines, so that a summary of their old text is known when it comes late."""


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
    """Cancel the work that an earlier command started."""

    work: Think | Route | Review | RunJob | Summarise


@dataclass(frozen=True, slots=True)
class LogFault:
    """Tell the operator of an exception that cost a turn."""

    error: Exception


Command = Think | Adopt | Route | Review | RunJob | Summarise | Warm | Prefill | Stop | LogFault | JudgeEnding
Output = Event | Command
Outputs = Iterator[Output]
"""What the parts of the core yield. They act only as this is read, so always read it to its end."""
