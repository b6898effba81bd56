"""Carrying out the core's commands. However the work fails, the core gets an input that says so."""

import math
import re
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

import anyio

from chimein import parsers
from chimein.actions import RESPONSE, SILENCE
from chimein.agents import Agent, Job, triage
from chimein.agents.agent import well_formed
from chimein.agents.calling import ask
from chimein.agents.honesty import Caution, checked
from chimein.agents.question import Question
from chimein.agents.routing import choose_delegate, warm_router
from chimein.core import inputs
from chimein.core.commands import Route, RunJob, Think
from chimein.core.events import Message, Outcome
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
from chimein.prompts.escaping import quote, quote_name

Post = Callable[[inputs.Input], None]
LookUp = Callable[[str, int], Awaitable[Sequence[Message]]]

NOT_FOR_AGENT = "it reads as meant for someone else"
MAX_ANSWER_CHARACTERS = 1_000_000


async def think(engine: Engine, work: Think, post: Post, look_up: LookUp | None = None) -> None:
    def relay(event: parsers.Event) -> None:
        engine.usage.last_error = None
        if isinstance(event, parsers.Content | parsers.Reasoning):
            post(inputs.Generated(work.turn, well_formed(event.text), isinstance(event, parsers.Reasoning)))

    try:
        if work.question:
            await _take_routed_turn(engine, work, work.question, post, relay, look_up)
        elif request := await _score_markers(engine, work, post):
            request = _with_note(request, _recalled(await _old_lines(work, look_up)))
            post(inputs.Finished(work.turn, await engine.generate(request, relay)))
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
    else:
        request = _with_note(work.request, "\n".join(filter(None, [_recalled(old), plan.caution.hint])))
        post(inputs.Finished(work.turn, await _write_with(plan.caution, engine, request, relay)))


async def _write_with(caution: Caution, engine: Engine, request: Request, relay: Emit) -> bool:
    """A reply that has to be checked is held back until it is whole."""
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


def _with_note(request: Request, note: str) -> Request:
    """A note for this turn alone goes just before the last line. The cached prompt before it still serves,
    and a small model answers that line, where it would repeat a note that came last."""
    if not note:
        return request
    *earlier, last = request.messages
    if isinstance(content := last["content"], str):
        # The later lines of a message are indented, so a line that is not begins a message.
        start = max((found.end() for found in re.finditer(r"\n(?! )", content)), default=0)
        content = f"{content[:start]}{note}\n{content[start:]}"
    else:
        content = [*content, {"type": "text", "text": note}]
    return replace(request, messages=[*earlier, {**last, "content": content}])


async def route(work: Route, post: Post) -> None:
    try:
        post(inputs.Routed(work.turn, await choose_delegate(work.agent, work.question), work.question))
    except Exception as error:
        log_fault("routing_failed", error)
        post(inputs.Failed(work.turn, f"Could not choose a delegate. {well_formed(cause_of(error))}"))


async def run_job(engine: Engine, work: RunJob, post: Post) -> None:
    started, loop, loop_thread = work.delegation, anyio.lowlevel.current_token(), threading.get_ident()

    def progress(text: str) -> None:
        report = partial(post, inputs.JobProgressed(started.job, well_formed(str(text))))
        if threading.get_ident() == loop_thread:
            report()
        else:
            anyio.from_thread.run_sync(report, token=loop)

    job = Job(
        started.job,
        started.room,
        started.asker,
        work.conversation,
        engine,
        progress,
        work.frames,
        work.approved_plan,
    )
    outcome: Outcome = "answered"
    media: tuple[str, ...] = ()
    try:
        answer = await ask(work.delegate, started.question, job)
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
