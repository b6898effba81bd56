"""Delegates: the functions that an agent hands questions to."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import anyio

from chimein.engines import Engine
from chimein.errors import InputError


@dataclass(frozen=True, slots=True)
class Answer:
    """A delegate's answer: `text` for the model, and `media` (URLs or data URIs) for clients alone."""

    text: str
    media: Sequence[str] = ()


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
    """If so, it gets only the questions that clearly match it."""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A delegate must be callable, and {self.function!r} is not.")
        if inspect.isasyncgenfunction(self.function) or inspect.isgeneratorfunction(self.function):
            raise InputError(f"The delegate {self.function.__name__!r} must return its answer, not yield it.")
        plain = getattr(self.function, "func", self.function)  # A partial has neither name nor docstring.
        name = self.name or getattr(plain, "__name__", type(plain).__name__)
        description = " ".join((self.description or inspect.getdoc(plain) or "").split("\n\n")[0].split())
        if not description:
            raise InputError(f"The delegate {name!r} needs a docstring or a description of what it answers.")
        if not self.timeout > 0:
            raise InputError(f"The timeout of {name!r} must be above 0 seconds, not {self.timeout}.")
        try:
            inspect.signature(self.function).bind("question", **self._extras(None))
        except TypeError as error:
            raise InputError(f"The delegate {name!r} must take one question, as text: {error}.") from error
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "description", description)

    async def ask(self, question: str, job: Job) -> Answer:
        answer = await call(partial(self.function, question, **self._extras(job)))
        return answer if isinstance(answer, Answer) else Answer("Done." if answer is None else str(answer))

    @property
    def is_personal(self) -> bool:
        """Whether it may matter who asked, so that two people cannot share a job."""
        return self.side_effects or bool(self._extras(None))

    def _extras(self, job: Job | None) -> dict[str, Job | None]:
        return {"job": job} if "job" in inspect.signature(self.function).parameters else {}


async def call(bound: Callable[[], Any]) -> object:
    """Run a user's function. A sync one gets a thread, which is left behind if the caller is cancelled."""
    try:
        if inspect.iscoroutinefunction(bound):
            return await bound()
        # The shared limiter would let forty slow delegates stall the journal. Rooms cap their jobs.
        own = anyio.CapacityLimiter(1)
        result = await anyio.to_thread.run_sync(bound, abandon_on_cancel=True, limiter=own)
        return await result if inspect.isawaitable(result) else result
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # Nobody cancelled us. Let out, it would cancel every room in the runtime.
        raise RuntimeError("it awaited a task that had been cancelled") from None
