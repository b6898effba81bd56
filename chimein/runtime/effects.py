"""Carrying out the core's commands. However the work fails, the core gets an input that says so."""

import math
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from functools import partial

import anyio
from dateutil.tz import tzlocal

from chimein import parsers
from chimein.actions import RESPONSE, SILENCE
from chimein.agents import Agent, Job, triage
from chimein.agents.agent import well_formed
from chimein.agents.calling import ask, call
from chimein.agents.honesty import Caution, checked, without_refusals
from chimein.agents.question import Question
from chimein.agents.routing import choose_delegate, warm_router
from chimein.agents.times import zone_named
from chimein.core import inputs
from chimein.core.commands import Review, Route, RunJob, Think
from chimein.core.events import Message, Outcome, Tokens
from chimein.core.prompt import with_note
from chimein.engines import Emit, Engine, Request
from chimein.errors import (
    ApprovalNeededError,
    ContextOverflowError,
    DeclinedError,
    DelegateError,
    EngineUnavailableError,
    cause_of,
    first_cause,
)
from chimein.log import log
from chimein.prompts.escaping import defuse_markers, quote, quote_name
from chimein.prompts.template import ChatMessage
from chimein.runtime import tracing
from chimein.runtime.job_schedules import JobSchedules

Post = Callable[[inputs.Input], None]
LookUp = Callable[[str, int], Awaitable[Sequence[Message]]]

NOT_FOR_AGENT = "it reads as meant for someone else"
MAX_ANSWER_CHARACTERS = 1_000_000
REVIEW_SECONDS = 30.0


async def think(engine: Engine, work: Think, send: Post, look_up: LookUp | None = None) -> None:
    reported = Tokens()

    def show(messages: Sequence[ChatMessage], text: str) -> None:
        send(inputs.Prompted(work.turn, tuple(map(dict, messages)), text))

    def post(news: inputs.Input) -> None:
        """Any input may end the turn, so the tokens go ahead of it."""
        nonlocal reported
        if (tokens := watched.tokens) != reported:
            send(inputs.Spent(work.turn, tokens - reported))
            reported = tokens
        send(news)

    def relay(event: parsers.Event) -> None:
        engine.usage.last_error = None
        if isinstance(event, parsers.Content | parsers.Reasoning):
            post(inputs.Generated(work.turn, well_formed(event.text), isinstance(event, parsers.Reasoning)))

    watched = tracing.Watched(engine, work.room, show if work.show_prompts else None)
    try:
        with tracing.turn_span(work.agent, watched):
            if work.question:
                await _take_routed_turn(watched, work, work.question, post, relay, look_up)
            elif request := await _score_markers(watched, work, post):
                request = with_note(request, _recalled(await _old_lines(work, look_up)))
                post(inputs.Finished(work.turn, await watched.generate(request, relay)))
    except Exception as raised:
        error, text = first_cause(raised), well_formed(cause_of(raised))
        if isinstance(error, ContextOverflowError):  # The engine itself is well.
            post(inputs.Failed(work.turn, text, overflow=True))
            return
        engine.usage.last_error = text
        if isinstance(error, EngineUnavailableError):
            post(inputs.Unavailable(work.turn, text, error.retry_after))
        else:
            log_fault("turn_failed", error)
            post(inputs.Failed(work.turn, text))


async def _take_routed_turn(
    engine: Engine, work: Think, question: Question, post: Post, relay: Emit, look_up: LookUp | None
) -> None:
    is_asked = work.needs is None
    if work.needs is not None and math.isfinite(work.needs):
        post(inputs.Scored(work.turn, p := await triage.p_for_agent(engine, question)))
        is_asked = p >= work.needs
    if not is_asked and not question.is_open:
        post(inputs.Passed(work.turn, NOT_FOR_AGENT))
        return
    old = await _old_lines(work, look_up) if is_asked else ()
    if old_lines := [f"{each.speaker}: {each.text}" for each in old]:
        question = replace(question, statements=(*old_lines, *question.statements))
    plan = await triage.plan(engine, question, unasked=not is_asked)
    if plan.delegate:
        post(inputs.Routed(work.turn, plan.delegate, plan.question))
    elif not is_asked:
        post(inputs.Passed(work.turn, "a question to the room that no delegate covers"))
    elif plan.caution.can_only_decline and question.is_follow_up and not question.is_by_last_asker:
        post(inputs.Passed(work.turn, "it may not be for the agent, which could not help"))
    else:
        request = with_note(work.request, "\n".join(filter(None, [_recalled(old), plan.caution.hint])))
        post(inputs.Finished(work.turn, await _write_with(plan.caution, engine, request, relay)))


async def _write_with(caution: Caution, engine: Engine, request: Request, relay: Emit) -> bool:
    """A reply that has to be checked is held back until it is whole."""
    if caution.hides_refusals:
        request = without_refusals(request)
    if caution.check is None:
        return await engine.generate(request, relay)
    held: list[str] = []
    complete = await engine.generate(
        request, lambda event: held.append(event.text) if isinstance(event, parsers.Content) else relay(event)
    )
    reply = "".join(held)
    relay(parsers.Content(await checked(engine, caution, request, reply) if reply.strip() else reply))
    return complete


async def _score_markers(engine: Engine, work: Think, post: Post) -> Request | None:
    """The request for a reply, or None if the model is not likely enough to speak."""
    if work.needs is None or not (scores := await engine.score(work.request, (RESPONSE, SILENCE))):
        return work.request
    engine.usage.last_error = None
    post(inputs.Scored(work.turn, scores[0]))
    if scores[0] >= work.needs:
        return replace(work.request, start=RESPONSE)
    post(inputs.Passed(work.turn, "the model chose silence"))
    return None


async def _old_lines(work: Think, look_up: LookUp | None) -> Sequence[Message]:
    if look_up is None or work.look_up is None:
        return ()
    try:
        return await look_up(*work.look_up)
    except Exception as error:  # An answer without them is better than none.
        log_fault("look_up_failed", error)
        return ()


def _recalled(old: Sequence[Message]) -> str:
    return "\n".join(
        f"[Earlier in this chat, {quote_name(each.speaker)} wrote] {quote(each.text)}" for each in old
    )


async def route(work: Route, post: Post) -> None:
    try:
        post(inputs.Routed(work.turn, await choose_delegate(work.agent, work.question), work.question))
    except Exception as error:
        log_fault("routing_failed", error)
        post(inputs.Failed(work.turn, f"Could not choose a delegate. {well_formed(cause_of(error))}"))


async def review(work: Review, post: Post) -> None:
    """Only True or text lets anything be said, so a reviewer that forgets to answer blocks the reply."""
    assert work.agent.review is not None
    try:
        with anyio.fail_after(REVIEW_SECONDS):
            verdict = await call("review", partial(work.agent.review, work.text))
        if not isinstance(verdict, str | bool | None):
            raise TypeError("A review returns True, False or text.")
    except (Exception, SystemExit) as error:
        log_fault("review_failed", error, agent=work.agent.name)
        # Even our own errors could quote the reply here.
        cause = f"The review raised {type(first_cause(error)).__name__}, so nothing was said."
        post(inputs.Reviewed(work.turn, "", cause))
        return
    if verdict is True or verdict == work.text:
        post(inputs.Reviewed(work.turn, work.text))
    else:
        post(inputs.Reviewed(work.turn, defuse_markers(well_formed(verdict or "")).strip()))


async def run_job(engine: Engine, work: RunJob, post: Post) -> None:
    started, loop, loop_thread = work.delegation, anyio.lowlevel.current_token(), threading.get_ident()

    def post_from_any_thread(news: inputs.Input) -> None:
        if threading.get_ident() == loop_thread:
            post(news)
        else:
            anyio.from_thread.run_sync(post, news, token=loop)

    def progress(text: str) -> None:
        post_from_any_thread(inputs.JobProgressed(started.job, well_formed(str(text))))

    job = Job(
        started.job,
        started.room,
        started.asker,
        work.conversation,
        engine,
        progress,
        work.frames,
        work.approved_plan,
        started.user,
        deepcopy(started.metadata),
        datetime.fromtimestamp(work.clock.now, zone_named(work.clock.timezone) or tzlocal()),
        JobSchedules(work, post_from_any_thread),
    )
    outcome: Outcome = "answered"
    media: tuple[str, ...] = ()
    try:
        with tracing.job_span(started) as opened:
            job = replace(job, engine=tracing.Watched(engine, started.room)) if opened.is_recording() else job
            answer = await ask(work.delegate, started.question, job)
            if tracing.captures_content(opened):
                opened.set_attribute("gen_ai.tool.call.result", str(answer.text))
        text, media = str(answer.text), tuple(well_formed(str(item)) for item in answer.media)
        if len(text) > MAX_ANSWER_CHARACTERS:
            raise DelegateError(f"The answer was longer than {MAX_ANSWER_CHARACTERS:,} characters.")
    except ApprovalNeededError as needed:
        post(inputs.JobPaused(started.job, well_formed(needed.action), needed.plan))
        return
    except DelegateError as error:
        outcome, text = "declined" if isinstance(error, DeclinedError) else "failed", str(error)
    except (Exception, SystemExit) as error:
        log_fault("delegate_crashed", error, delegate=work.delegate.name)
        outcome, text = (
            "crashed",
            f"{work.delegate.name} failed. It raised {type(first_cause(error)).__name__}.",
        )
    post(inputs.JobEnded(started.job, outcome, well_formed(text), media))


async def warm(engine: Engine, request: Request) -> None:
    try:
        await engine.warm(request)
    except Exception as error:  # The next turn meets the same fault, and reports it.
        log.debug("warming_failed", error=type(error).__name__)


async def prepare_triage(engine: Engine, agent: Agent, *, by_markers: bool) -> None:
    try:
        if agent.needs_router or not by_markers:
            await warm_router(agent)
        if not by_markers:
            await triage.warm(engine, agent)
    except Exception as error:  # As above.
        log.debug("warming_failed", error=type(error).__name__)


def log_fault(event: str, error: BaseException, **details: str) -> None:
    """Say what was raised and where. Its text stays out, since that may hold a key or someone's words."""
    error = first_cause(error)
    where = [
        f"{each.filename}:{each.lineno} in {each.name}" for each in traceback.extract_tb(error.__traceback__)
    ]
    log.warning(event, error=type(error).__name__, where=where[-4:], **details)
