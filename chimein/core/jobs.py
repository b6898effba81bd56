"""The life of jobs: each starts from a delegation and ends in exactly one result."""

from chimein.agents.delegate import Delegate
from chimein.core.commands import RunJob, Stop
from chimein.core.events import Delegation, Progress, Result
from chimein.core.inputs import JobEnded, JobProgressed
from chimein.core.ledger import Ledger
from chimein.core.state import NO_ORIGINS

CONVERSATION_LINES = 20
FRAMES = 8


class Jobs:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._running: dict[str, tuple[RunJob, float]] = {}
        self.origins: dict[str, frozenset[int]] = {}

    @property
    def deadlines(self) -> list[float]:
        return [deadline for _, deadline in self._running.values()]

    def start(self, delegation: Delegation, origins: frozenset[int]) -> None:
        self._ledger.record(delegation, origins)
        self.origins[delegation.job] = origins
        if (delegate := self._delegate(delegation)) is None:
            self.end(JobEnded(delegation.job, "declined", "No delegate suits this question."))
        elif len(self._running) >= self._ledger.settings.max_jobs:
            self.end(JobEnded(delegation.job, "failed", "Too many jobs are running. Ask again later."))
        else:
            self._run(delegation, delegate)

    def join(self, agent: str, asker: str, question: str, origins: frozenset[int]) -> bool:
        """If the same question is still running, let its result serve this asker too."""
        for job in self._ledger.state.jobs.values():
            delegate = self._delegate(job)
            shareable = job.asker == asker or not (delegate and delegate.is_personal)
            if job.agent == agent and shareable and _gist(job.question) == _gist(question):
                self.origins[job.job] = self.origins.get(job.job, NO_ORIGINS) | origins
                return True
        return False

    def progress(self, news: JobProgressed) -> None:
        if news.job in self._running:
            self._ledger.outbox.append(
                Progress(self._ledger.room, self._ledger.now, job=news.job, text=news.text)
            )

    def end(self, ended: JobEnded) -> None:
        """Only the first end of a job counts."""
        if (job := self._ledger.state.jobs.get(ended.job)) is None:
            return
        if running := self._running.pop(job.job, None):
            self._ledger.outbox.append(Stop(running[0]))
        result = Result(
            *self._ledger.stamp(),
            job=job.job,
            ok=ended.outcome == "answered",
            text=ended.text,
            outcome=ended.outcome,
            agent=job.agent,
            to=job.to,
            question=job.question,
            asker=job.asker,
            depth=job.depth,
            media=ended.media,
        )
        self._ledger.record(result, self.origins.pop(job.job, NO_ORIGINS))

    def expire(self) -> None:
        for job, (run, deadline) in list(self._running.items()):
            if deadline <= self._ledger.now:
                text = f"{run.delegate.name} timed out after {run.delegate.timeout:g} seconds."
                self.end(JobEnded(job, "timeout", text))

    def recover(self) -> None:
        """Deal with the jobs that were running when the room last stopped."""
        for job in list(self._ledger.state.jobs.values()):
            if (delegate := self._delegate(job)) and delegate.idempotent:
                self._run(job, delegate)
            else:
                self.end(
                    JobEnded(
                        job.job, "unknown", f"A restart interrupted {job.to}, so its outcome is unknown."
                    )
                )

    def close(self) -> None:
        """Idempotent jobs stay open, to be run again when the room reopens."""
        for job, (run, _) in list(self._running.items()):
            if not run.delegate.idempotent:
                text = f"The room closed while {run.delegate.name} was working, so its outcome is unknown."
                self.end(JobEnded(job, "unknown", text))

    def _delegate(self, job: Delegation) -> Delegate | None:
        seat = self._ledger.state.seats.get(job.agent)
        return seat.agent.delegates_by_name.get(job.to or "") if seat else None

    def _run(self, job: Delegation, delegate: Delegate) -> None:
        state = self._ledger.state
        run = RunJob(job, delegate, state.conversation(last=CONVERSATION_LINES), state.frames(last=FRAMES))
        self._running[job.job] = run, self._ledger.now + delegate.timeout
        self._ledger.outbox.append(run)


def _gist(question: str) -> str:
    return " ".join(question.casefold().split()).rstrip("?.")
