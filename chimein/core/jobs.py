"""The life of jobs: each starts from a delegation, may wait for approval, and ends in exactly one result."""

from collections.abc import Iterator, Mapping

from chimein.agents.agent import Agent
from chimein.agents.delegate import Delegate
from chimein.core import schedules
from chimein.core.commands import Outputs, RunJob, Stop
from chimein.core.context import NO_ORIGINS, Context, Origins
from chimein.core.events import (
    DELETED,
    Approval,
    ApprovalRequest,
    Delegation,
    Message,
    Outcome,
    Progress,
    Result,
    person,
)
from chimein.core.inputs import (
    Approved,
    JobEnded,
    JobInput,
    JobPaused,
    JobProgressed,
    JobScheduled,
    JobUnscheduled,
)
from chimein.core.quotes import Quotes
from chimein.errors import InputError

CONVERSATION_LINES = 20
FRAMES = 8
MAX_WAITING = 32
# People must be shown the whole of what they approve, and will not read more than this.
MAX_ACTION_CHARACTERS = 2000
WITHDRAWN = "The request was deleted, so I have dropped it."


class Jobs:
    def __init__(self, context: Context, agents: Mapping[str, Agent]) -> None:
        self.origins: dict[str, Origins] = {}
        self._context = context
        self._agents = agents
        self._running: dict[str, tuple[RunJob, float]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._running)

    @property
    def deadlines(self) -> list[float]:
        return [at for _, at in self._running.values()] + [each.expires for each in self._unanswered()]

    def waiting(self) -> list[ApprovalRequest]:
        return [status.request for status in self._context.state.statuses.values() if status.request]

    def start(self, job: Delegation, origins: Origins) -> Outputs:
        yield self._context.record(job, origins)
        self.origins[job.job] = origins
        if (delegate := self._delegate(job)) and delegate.needs_approval and delegate.serves(job.user):
            yield from self._ask_approval(job, job.question, None)
        else:
            yield from self._run(job)

    def shareable(self, agent: str, who: str, question: str) -> str | None:
        """A running job for the same question, whose result can serve this asker too."""
        for run, _ in self._running.values():
            job = run.delegation
            may_share = person(job.asker, job.user) == who or not run.delegate.is_personal
            if job.agent == agent and may_share and _gist(job.question) == _gist(question):
                return job.job
        return None

    def add_origins(self, job: str, origins: Origins) -> None:
        self.origins[job] = self.origins.get(job, NO_ORIGINS) | origins

    def handle(self, news: JobInput) -> Outputs:
        context = self._context
        match news:
            case JobEnded():
                yield from self.end(news.job, news.outcome, news.text, news.media)
            case Approved() if self.refusal(news.job, news.by) is None:
                yield from self.approve(news.job, news.by)
            case JobProgressed() if news.job in self._running:
                yield Progress(context.room, context.now, job=news.job, text=news.text)
            case JobPaused() if news.job in self._running:
                run, _ = self._running.pop(news.job)
                yield Stop(run)
                if context.state.jobs[news.job].question == DELETED:
                    yield from self.end(news.job, "cancelled", WITHDRAWN)
                else:
                    yield from self._ask_approval(run.delegation, news.action, news.plan)
            case JobScheduled() if (
                self._is_wanted(news.job) and news.schedule.id not in context.state.schedules
            ):
                yield context.record(schedules.setting(context, news.schedule))
            case JobUnscheduled() if self._is_wanted(news.job) and news.id in context.state.schedules:
                yield context.record(schedules.ending(context, news.id))

    def refusal(self, job: str, by: str) -> InputError | None:
        """Why this person cannot approve this job now, if they cannot."""
        request = self._context.state.status(job).request
        if request is None or request.expires <= self._context.now:
            return InputError(f"No job {job!r:.60} is waiting for approval.")
        if by not in request.approvers:
            return InputError(f"Only {' or '.join(request.approvers)} can approve {job}, not {by!r:.60}.")
        return None

    def approve(self, job: str, by: str, origins: Origins = NO_ORIGINS) -> Outputs:
        """The approval is stored before the job starts, so a crash cannot make it run twice."""
        state = self._context.state
        request = state.status(job).request
        assert request is not None
        yield self._context.record(Approval(*self._context.stamp(), job=job, by=by))
        self.origins[job] = origins
        yield from self._run(state.jobs[job], request.plan)

    def end(self, name: str, outcome: Outcome, text: str, media: tuple[str, ...] = ()) -> Outputs:
        """Only the first end of a job counts."""
        state = self._context.state
        if (job := state.jobs.get(name)) is None:
            return
        if running := self._running.pop(name, None):
            yield Stop(running[0])
            if job.question == DELETED:
                (quotes := Quotes()).add(running[0].delegation.question)
                text = quotes.removed_from(text)
        status = state.status(name)
        if status.request and status.approved:
            text += " The earlier step that was approved has run."
        result = Result(
            *self._context.stamp(),
            job=name,
            ok=outcome == "answered",
            text=text,
            outcome=outcome,
            agent=job.agent,
            to=job.to,
            question=job.question,
            asker=job.asker,
            depth=job.depth,
            media=media,
            answers=job.answers + status.also_answers,
            for_bot=job.for_bot,
            also_for=tuple(dict.fromkeys(each for each in status.also_for if each != job.asker)),
            unapproved=status.request is not None,
            user=job.user,
            metadata=job.metadata,
        )
        yield self._context.record(result, self.origins.pop(name, NO_ORIGINS))

    def expire(self) -> Outputs:
        now = self._context.now
        for job, (run, deadline) in list(self._running.items()):
            if deadline <= now:
                text = f"{run.delegate.name} timed out after {run.delegate.timeout:g} seconds."
                yield from self.end(job, "timeout", text)
        for request in self._unanswered():
            if request.expires <= now:
                text = f"Nobody approved this in time, so I have not done it: {request.action}"
                yield from self.end(request.job, "expired", text)

    def drop_deleted(self) -> Outputs:
        """End the jobs whose question was deleted. An action that has begun is left to finish."""
        state = self._context.state
        for job in [each for each in state.jobs.values() if each.question == DELETED]:
            delegate, status = self._delegate(job), state.status(job.job)
            is_acting = status.approved or (delegate is not None and delegate.side_effects)
            if status.request or not (is_acting or status.also_for):
                yield from self.end(job.job, "cancelled", WITHDRAWN)

    def recover(self) -> Outputs:
        """Deal with the jobs that were running when the room last stopped. Those that wait go on waiting."""
        for job in list(self._context.state.jobs.values()):
            if self._context.state.status(job.job).request:
                continue
            if self._may_run_again(job):
                yield from self._run(job)
            else:
                text = f"A restart interrupted {job.to}, so its outcome is unknown."
                yield from self.end(job.job, "unknown", text)

    def close(self) -> Outputs:
        """Jobs that may run again stay open, for when the room reopens."""
        for run, _ in list(self._running.values()):
            if not self._may_run_again(job := run.delegation):
                text = f"The room closed while {job.to} was working, so its outcome is unknown."
                yield from self.end(job.job, "unknown", text)

    def _unanswered(self) -> Iterator[ApprovalRequest]:
        """A request does not expire while a reply that came in time is still waiting for its turn."""
        state = self._context.state
        for request in self.waiting():
            seat = state.seats.get(request.agent)
            inbox = map(state.recent.__getitem__, seat.inbox if seat else ())
            replies = (
                each
                for each in inbox
                if isinstance(each, Message) and request.at <= each.at < request.expires
            )
            if not any(map(request.may_be_answered_by, replies)):
                yield request

    def _is_wanted(self, job: str) -> bool:
        return job in self._running and self._context.state.jobs[job].question != DELETED

    def _may_run_again(self, job: Delegation) -> bool:
        delegate = self._delegate(job)
        if delegate is None or delegate.needs_approval or self._context.state.status(job.job).approved:
            return False
        return delegate.idempotent and job.question != DELETED

    def _delegate(self, job: Delegation) -> Delegate | None:
        agent = self._agents.get(job.agent)
        return agent.delegates_by_name.get(job.to or "") if agent else None

    def _ask_approval(self, job: Delegation, action: str, plan: str | None) -> Outputs:
        context = self._context
        asker = [] if job.for_bot else [job.user or job.asker]
        approvers = tuple(dict.fromkeys([*asker, *context.settings.approvers]))
        problems = {
            "That needs a person's approval, and nobody here can give it.": not any(approvers),
            "That is too long to show for approval.": len(action) > MAX_ACTION_CHARACTERS,
            "Too many actions are waiting for approval.": len(self.waiting()) >= MAX_WAITING,
        }
        if problem := next((problem for problem, present in problems.items() if present), None):
            yield from self.end(job.job, "failed", f"{problem} I have not done it.")
            return
        request = ApprovalRequest(
            *context.stamp(),
            job=job.job,
            agent=job.agent,
            to=job.to or "",
            asker=job.asker,
            action=action,
            approvers=tuple(filter(None, approvers)),
            expires=context.now + context.settings.approval_timeout,
            user=job.user,
            plan=plan,
        )
        # The sender waits until the request has been said, and not for the answer to it.
        yield context.record(request, self.origins.pop(job.job, NO_ORIGINS))

    def _run(self, job: Delegation, approved_plan: str | None = None) -> Outputs:
        context, state = self._context, self._context.state
        if (delegate := self._delegate(job)) is None:
            yield from self.end(job.job, "declined", "No delegate suits this question.")
        elif not delegate.serves(job.user):
            yield from self.end(
                job.job, "failed", f"You are not allowed to use {job.to}, so I have not asked it."
            )
        elif len(self._running) >= context.settings.max_jobs:
            yield from self.end(job.job, "failed", "Too many jobs are running. Ask again later.")
        else:
            conversation = state.conversation(last=CONVERSATION_LINES)
            run = RunJob(
                job,
                delegate,
                conversation,
                state.frames(last=FRAMES),
                approved_plan,
                context.clock,
                tuple(schedules.waiting(context)),
                context.settings.max_schedules,
            )
            self._running[job.job] = run, context.now + delegate.timeout
            yield run


def _gist(question: str) -> str:
    return " ".join(question.casefold().split()).rstrip("?.")
