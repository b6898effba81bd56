"""Delegates: the functions that an agent hands questions to."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, Protocol

from chimein.agents.times import Duration, Moment
from chimein.engines.base import Engine
from chimein.errors import InputError


@dataclass(frozen=True, slots=True)
class Answer:
    """A delegate's answer: `text` for the model, and `media` (URLs or data URIs) for clients alone."""

    text: str
    media: Sequence[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.media, str):
            raise InputError("An answer's media must be a list of URLs, not one string.")


class Schedules(Protocol):
    """A job's hold on its room's schedules. Each is a `Scheduled` event. Call it from any thread."""

    @property
    def waiting(self) -> Sequence[Any]:
        """Everyone's, soonest first."""

    def add(
        self,
        text: str,
        *,
        after: Duration | None = None,
        at: Moment | None = None,
        every: Duration | str | None = None,
        exact: bool = False,
    ) -> Any:
        """As `Room.schedule`, on behalf of the asker. A job that is run again does not set it twice."""

    def cancel(self, id: str) -> None: ...


@dataclass(frozen=True, slots=True)
class Job:
    """What a delegate receives if it has a parameter named `job`."""

    id: str
    room: str
    asker: str
    conversation: Sequence[tuple[str, str]]
    """The latest lines, as (speaker, text)."""
    engine: Engine
    progress: Callable[[str], None]
    """Tells subscribers how the work is going. It may be called from any thread."""
    frames: Sequence[str] = ()
    """The latest images, as data URIs."""
    approved_plan: str | None = None
    """The plan from the delegate's `ApprovalNeededError`, once a person has approved it."""
    user: str | None = None
    """The asker's id, if the program gave one. Unlike their name, it can be trusted."""
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """What came with their message."""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the job began, in the room's time zone."""
    schedules: Schedules | None = None
    """None outside a room."""


@dataclass(frozen=True)
class Delegate:
    """A function from a question to an answer, sync or async. Its docstring is the default description."""

    function: Callable[..., Any]
    _: KW_ONLY
    name: str = ""
    description: str = ""
    examples: Sequence[str] = ()
    """Questions that it suits. They guide the model and the router."""
    rephrasings: Sequence[tuple[str, str]] = ()
    """What someone might ask, and how to put that to this delegate. They guide the model."""
    timeout: float = 120.0
    idempotent: bool = False
    """Whether a job that a restart interrupted may be run again."""
    side_effects: bool = False
    """If so, it gets only the requests that clearly match it, and each waits for approval."""
    approval: bool = True
    """False lets a delegate with side effects run without asking first."""
    users: Sequence[str] | None = None
    """The user ids of the only people whom it serves. By default it serves everyone."""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A delegate must be callable, and {self.function!r} is not.")
        name = self.name or name_of(self.function)
        if inspect.isasyncgenfunction(self.function) or inspect.isgeneratorfunction(self.function):
            raise InputError(f"The delegate {name!r} must return its answer, not yield it.")
        description = self.description or inspect.getdoc(unwrapped(self.function)) or ""
        if not (description := " ".join(description.split("\n\n")[0].split())):
            raise InputError(f"The delegate {name!r} needs a docstring or a description of what it answers.")
        if not self.timeout > 0:
            raise InputError(f"The timeout of {name!r} must be above 0 seconds, not {self.timeout}.")
        if isinstance(self.examples, str):
            raise InputError(f"The examples of {name!r} must be a list of questions, not one string.")
        if any(isinstance(pair, str) or len(pair) != 2 for pair in self.rephrasings):
            raise InputError(f"The rephrasings of {name!r} must be a list of (asked, rephrased) pairs.")
        if self.users is not None:
            if isinstance(self.users, str) or not all(isinstance(user, str) for user in self.users):
                raise InputError(f"The users of {name!r} must be a list of user ids, as text.")
            object.__setattr__(self, "users", tuple(self.users))
        try:
            self._signature.bind("question", **({"job": None} if self.takes_job else {}))
        except TypeError as error:
            raise InputError(f"The delegate {name!r} must take one question, as text: {error}.") from error
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "description", description)

    @property
    def takes_job(self) -> bool:
        return "job" in self._signature.parameters

    @property
    def _signature(self) -> inspect.Signature:
        # A hint may name something that is imported only for type checkers.
        return inspect.signature(self.function, annotation_format=Format.FORWARDREF)

    @property
    def needs_approval(self) -> bool:
        return self.side_effects and self.approval

    @property
    def is_personal(self) -> bool:
        """Whether it may matter who asked, so that two people cannot share a job."""
        return self.side_effects or self.takes_job or self.users is not None

    def serves(self, user: str | None) -> bool:
        return self.users is None or user in self.users


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function inside a partial, which has neither name nor docstring itself."""
    return unwrapped(function.func) if isinstance(function, partial) else function


def name_of(function: Callable[..., Any]) -> str:
    plain = unwrapped(function)
    return getattr(plain, "__name__", type(plain).__name__)
