"""Carrying out the core's effects. However the work fails, the core gets an input that says so."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import anyio

from chimein import parsers
from chimein.actions import RESPONSE, SILENCE
from chimein.agents import Agent, Job
from chimein.agents.agent import well_formed
from chimein.agents.calling import ask
from chimein.agents.routing import choose_delegate, warm_router
from chimein.core.commands import Route, RunJob, Think
from chimein.core.events import Outcome
from chimein.core.inputs import Failed, Finished, Generated, Input, JobEnded, JobProgressed, Routed, Scored
from chimein.engines import Engine, Request
from chimein.errors import (
    ChimeinError,
    ContextOverflowError,
    DeclinedError,
    DelegateError,
    RefusedRequestError,
    first_cause,
)
from chimein.log import log

Post = Callable[[Input], None]

MAX_RESULT_CHARACTERS = 1_000_000


async def think(engine: Engine, work: Think, post: Post) -> None:
    def relay(event: parsers.Event) -> None:
        engine.usage.last_error = None
        if isinstance(event, parsers.Content | parsers.Reasoning):
            post(Generated(work.turn, well_formed(event.text), isinstance(event, parsers.Reasoning)))

    request = work.request
    try:
        if work.needs is not None and (scores := await engine.score(request, (RESPONSE, SILENCE))):
            engine.usage.last_error = None
            post(Scored(work.turn, scores[0]))
            if scores[0] < work.needs:
                post(Generated(work.turn, SILENCE))
                return
            request = replace(request, start=RESPONSE)
        post(Finished(work.turn, await engine.generate(request, relay)))
    except RefusedRequestError as error:  # The engine itself is well.
        post(Failed(work.turn, describe(error), isinstance(error, ContextOverflowError)))
    except Exception as error:
        engine.usage.last_error = describe(error)
        post(Failed(work.turn, engine.usage.last_error))


async def route(work: Route, post: Post) -> None:
    try:
        post(Routed(work.turn, await choose_delegate(work.agent, work.question)))
    except Exception as error:
        post(Failed(work.turn, f"Could not choose a delegate. {describe(error)}"))


async def run_job(engine: Engine, work: RunJob, post: Post) -> None:
    started, loop, loop_thread = work.delegation, anyio.lowlevel.current_token(), threading.get_ident()

    def progress(text: str) -> None:
        report = partial(post, JobProgressed(started.job, well_formed(str(text))))
        if threading.get_ident() == loop_thread:
            report()
        else:
            anyio.from_thread.run_sync(report, token=loop)

    job = Job(started.job, started.room, started.asker, work.conversation, engine, progress, work.frames)
    outcome: Outcome = "answered"
    media: tuple[str, ...] = ()
    try:
        answer = await ask(work.delegate, started.question, job)
        text, media = str(answer.text), tuple(well_formed(str(item)) for item in answer.media)
        if len(text) > MAX_RESULT_CHARACTERS:
            raise DelegateError(f"The answer was longer than {MAX_RESULT_CHARACTERS:,} characters.")
    except DelegateError as error:
        outcome, text = "declined" if isinstance(error, DeclinedError) else "failed", str(error)
    except (Exception, SystemExit) as error:
        outcome, text = "crashed", f"{work.delegate.name} failed. {describe(error)}"
    post(JobEnded(started.job, outcome, well_formed(text), media))


async def warm(engine: Engine, request: Request) -> None:
    try:
        await engine.warm(request)
    except Exception as error:  # The next turn meets the same fault, and reports it.
        log.debug("warming_failed", error=type(error).__name__)


async def prepare_routing(agent: Agent) -> None:
    try:
        await warm_router(agent)
    except Exception as error:  # As above.
        log.debug("warming_failed", error=type(error).__name__)


def describe(error: BaseException) -> str:
    error = first_cause(error)
    text = str(error) if isinstance(error, ChimeinError) else f"{type(error).__name__}: {error}"
    return well_formed(text[:2000])
