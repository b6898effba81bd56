"""Commands: the slow work that the core asks its driver to do. The answers come back as inputs."""

from dataclasses import dataclass

from chimein.agents.agent import Agent
from chimein.agents.delegate import Delegate
from chimein.core.events import Delegation
from chimein.engines.base import Request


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
    """Cancel the work that an earlier command started."""

    work: "Think | Route | RunJob | Summarise"


Command = Think | Adopt | Route | RunJob | Summarise | Warm | Prefill | Stop
