"""How a delegate sets and cancels its room's schedules."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from chimein.agents.times import Duration, Moment
from chimein.core import inputs, schedules
from chimein.core.commands import RunJob
from chimein.core.events import Scheduled
from chimein.errors import NotFoundError
from chimein.prompts.escaping import defuse_markers


class JobSchedules:
    """It checks each change against the room as the job found it, and sends it to the core as an input."""

    def __init__(self, work: RunJob, post: Callable[[inputs.Input], None]) -> None:
        self._work = work
        self._post = post
        self._waiting = {each.id: each for each in work.schedules}
        # The part of a job that follows an approval must not reuse the ids of the part before.
        own = [each for each in work.schedules if each.job == work.delegation.job and work.approved_plan]
        self._numbers = count(1 + max((int(each.id.rpartition("-")[2]) for each in own), default=0))

    @property
    def waiting(self) -> list[Scheduled]:
        return sorted(self._waiting.values(), key=lambda each: each.due)

    def add(
        self,
        text: str,
        *,
        after: Duration | None = None,
        at: Moment | None = None,
        every: Duration | str | None = None,
        exact: bool = False,
    ) -> Scheduled:
        job, clock = self._work.delegation, self._work.clock
        schedules.check_room_for_one(len(self._waiting), self._work.max_schedules)
        id = f"schedule-{job.seq}-{next(self._numbers)}"
        schedule = schedules.new(id, job.agent, text, clock, after, at, every, exact=exact)
        words = defuse_markers(schedule.text)  # They are most likely the asker's.
        schedule = replace(schedule, text=words, job=job.job, asker=job.asker, user=job.user)
        self._waiting[id] = schedule
        self._post(inputs.JobScheduled(job.job, schedule))
        return schedule

    def cancel(self, id: str) -> None:
        if self._waiting.pop(id, None) is None:
            raise NotFoundError(f"No schedule {id!r:.60} is waiting.")
        self._post(inputs.JobUnscheduled(self._work.delegation.job, id))
