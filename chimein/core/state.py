"""A room's state. `State.apply` is the only thing that changes it, and it decides nothing, so replaying the
stored facts gives the same state as the live room had."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter

from chimein.core import events
from chimein.core.cues.lasting import is_lasting, most_worth_keeping
from chimein.core.events import (
    Activity,
    Bulletin,
    Delegation,
    Fact,
    Heard,
    JobStatus,
    Message,
    Response,
    Scheduled,
    Silence,
    Speech,
    Summons,
)
from chimein.core.settings import Settings

# A line's markers and speaker label take about this many tokens.
LINE_OVERHEAD = 6
_DUE = attrgetter("due")
NO_STATUS = JobStatus()
NOT_CONFIGURED = events.Configured("", 0.0)


def estimate_tokens(text: str) -> int:
    """A cautious guess that needs no tokenizer, and holds across scripts."""
    return len(text.encode()) // 3 + LINE_OVERHEAD


def speaker_of(speech: Speech) -> str:
    return speech.speaker if isinstance(speech, Message) else speech.agent


def person_of(speech: Speech) -> str:
    return speech.person if isinstance(speech, Message) else speech.agent


def shorten(text: str, characters: int) -> str:
    """Keep both ends of an overlong text, since people put their question at either."""
    half = characters // 2
    return text if len(text) <= characters else f"{text[:half]}… (the middle is cut) …{text[-half:]}"


@dataclass(slots=True)
class Seat:
    """One agent's place in the room. Each number is the `seq` of a fact in `State.recent`."""

    inbox: deque[int] = field(default_factory=deque)
    """What it has yet to deal with."""
    history: list[int] = field(default_factory=list)
    """What it has dealt with and said, in that order, so that each answer follows its question."""
    cursor: int = 0
    """The `upto` of its last turn."""
    answered_by_other: tuple[int, str] = (0, "")
    """How far another agent's answers have got, and which agent that was."""
    told_of_delay: dict[str, int] = field(default_factory=dict)
    """The askers who know that the model is unavailable, each with the question that is waiting."""


class State:
    """It holds only what has happened since the last summary, which keeps it bounded."""

    def __init__(self, agents: Sequence[str], settings: Settings, context: int) -> None:
        self.seats = {name: Seat() for name in agents}
        self.revision = 0
        """Goes up whenever an old line changes or leaves, so that what was derived from it is rebuilt."""
        self._run_ends_after = settings.stale_after
        self.longest_line = 2 * context  # In characters, so about two thirds of the context.
        self.history_tokens = min(settings.history_tokens, context // 2)
        # Images are priced so that a summary starts when a prompt has three quarters of `max_frames`.
        self._frame_tokens = 4 * self.history_tokens // (3 * max(settings.max_frames, 1))
        self._empty()

    def _empty(self) -> None:
        self.seq = 0
        self.seats.update({name: Seat() for name in self.seats})
        self.recent: dict[int, Heard | Silence] = {}
        """The facts that prompts are made of, by `seq`. Each text is held here and nowhere else."""
        self.tokens: dict[int, int] = {}
        """The estimated size of each of those."""
        self.total_tokens = 0
        self.cut_off: set[int] = set()
        self.jobs: dict[str, Delegation] = {}
        self.statuses: dict[str, JobStatus] = {}
        self.activity = Activity()
        self.schedules: dict[str, Scheduled] = {}
        self.soonest: Scheduled | None = None
        self.configured = NOT_CONFIGURED
        self.memory: tuple[str, ...] = ()
        self.memory_is_stale = False
        """Whether a line that the memory stands for has since been edited or deleted."""
        self.summarised_upto = 0
        self.hidden_upto = 0
        """Prompts leave out the lines up to here, whether or not their summary has come."""
        self._older_requests: tuple[str, ...] = ()
        self._recent_requests: list[int] = []

    def replay(self, facts: Iterable[Fact]) -> None:
        """Start afresh. An agent that is new to the room does not answer what those before it dealt with."""
        self._empty()
        self.revision += 1
        newcomers, upto = set(self.seats), 0
        for fact in facts:
            self.apply(fact)
            if isinstance(fact, events.Decision | events.Error):
                newcomers.discard(fact.agent)
                if fact.agent not in self.seats:  # If it had caught up, its own last words are history too.
                    upto = max(upto, fact.seq if fact.upto == fact.seq - 1 else fact.upto)
        for name in newcomers:
            self._deal_with(self.seats[name], upto)

    def apply(self, fact: Fact) -> None:
        self.seq = fact.seq
        match fact:
            case Message():
                self._spoken(fact)
            case Silence() | events.Error():
                self._end_turn(fact)
            case Response() | Delegation():
                self._answer(fact)
                self._spoken(fact)
                self._note_job(fact)
            case events.ApprovalRequest():
                self._set_status(fact.job, request=fact, asked_in=0)
                self._give_turn(fact)
            case events.Approval():
                self._set_status(fact.job, request=None, asked_in=0, approved=True)
            case events.Result():
                self.jobs.pop(fact.job, None)
                self.statuses.pop(fact.job, None)
                self._give_turn(fact)
            case events.Unheard():
                self._give_turn(replace(fact.result, at=fact.at, seq=fact.seq))
            case events.Quiet():
                self._checked_in(fact)
            case events.Interrupted():
                self._cut_short(fact)
            case events.Delayed() if fact.agent in self.seats:
                self.seats[fact.agent].told_of_delay[fact.asker] = fact.upto
            case events.Trimmed():
                self._hide(fact.upto)
            case events.Summary():
                self._forget(fact)
            case events.Notice() | events.Announcement():
                self._give_turn(fact)
                if schedule := self.schedules.get(fact.schedule or ""):
                    self._set_schedule(schedule.id, replace(schedule, fired=True))
            case Scheduled() | events.Unscheduled():
                self._set_schedule(fact.id, fact if isinstance(fact, Scheduled) else None)
            case events.Configured():
                self.configured = fact
                self.revision += 1
            case events.Edited():
                self._edit(fact)

    # Views

    def speech(self, *, upto: int | None = None) -> Iterator[Speech]:
        """What people heard since the summary, from the newest back."""
        for fact in reversed(self.recent.values()):
            if isinstance(fact, Speech) and (upto is None or fact.seq <= upto):
                yield fact

    def conversation(
        self, *, upto: int | None = None, last: int | None = None
    ) -> tuple[tuple[str, str], ...]:
        """The same as (speaker, text), oldest first."""
        lines = (
            (speaker_of(each), shorten(each.text, 4 * self.longest_line)) for each in self.speech(upto=upto)
        )
        return tuple(islice((line for line in lines if line[1]), last))[::-1]

    def frames(self, *, last: int, upto: int | None = None) -> tuple[str, ...]:
        messages = (each for each in self.speech(upto=upto) if isinstance(each, Message))
        return tuple(islice((frame for each in messages for frame in reversed(each.frames)), last))[::-1]

    def lasting_requests(self, upto: int) -> tuple[str, ...]:
        """The requests up to a `seq` that go on applying. A small model's summary would lose them."""
        newer = [self.recent[seq] for seq in self._recent_requests if seq <= upto]
        texts = [f"{each.speaker}: {each.text}" for each in newer if isinstance(each, Message)]
        return most_worth_keeping([*self._older_requests, *texts]) if texts else self._older_requests

    def status(self, job: str) -> JobStatus:
        return self.statuses.get(job, NO_STATUS)

    def copies_of(self, id: str) -> list[Message]:
        """A recent message. It is there twice if an edit has put it to an agent again."""
        return [each for each in self.recent.values() if isinstance(each, Message) and each.id == id]

    def waiting_bulletins(self) -> list[Bulletin]:
        waiting = (self.recent[seq] for seat in self.seats.values() for seq in seat.inbox)
        return [each for each in waiting if isinstance(each, Bulletin)]

    # Changes

    def _keep(self, fact: Heard | Silence) -> None:
        text = getattr(fact, "text", "")[: self.longest_line] + getattr(fact, "question", "")
        tokens = estimate_tokens(text) + self._frame_tokens * len(getattr(fact, "frames", ()))
        self.total_tokens += tokens - self.tokens.get(fact.seq, 0)
        self.recent[fact.seq], self.tokens[fact.seq] = fact, tokens

    def _spoken(self, fact: Speech) -> None:
        activity, is_message = self.activity, isinstance(fact, Message)
        if is_message and fact.at - (activity.last_spoken_at or 0) > self._run_ends_after:
            activity.agent_run = 0
        activity.last_spoken_at = fact.at
        if isinstance(fact, Message):
            if (fact.text or fact.deleted) and not activity.group_since:
                person = fact.user or fact.speaker.casefold()
                activity.first_speaker = activity.first_speaker or person
                activity.group_since = fact.seq if person != activity.first_speaker else 0
            if not fact.bot:
                activity.agent_run, activity.checked_in = 0, ()
        elif not (isinstance(fact, Response) and fact.notice):
            activity.agent_run += 1
        self._keep(fact)
        for name, seat in self.seats.items():
            if is_message or (fact.text and name != speaker_of(fact)):
                seat.inbox.append(fact.seq)

    def _edit(self, edit: events.Edited) -> None:
        self.revision += 1
        self.memory_is_stale |= edit.of <= self.summarised_upto
        if (old := f"{edit.speaker}: {edit.request}") in self._older_requests:
            kept = [each for each in self._older_requests if each != old]
            self._older_requests = (*kept, *[f"{edit.speaker}: {edit.text}"] * is_lasting(edit.text))
        if not is_lasting(edit.text):
            self._recent_requests = [seq for seq in self._recent_requests if seq != edit.of]
        for message in self.copies_of(edit.id):
            self._keep(edit.applied_to(message))
        if seats := [self.seats[name] for name in edit.calls if name in self.seats]:
            self._keep(edit.as_message())
            for seat in seats:
                seat.inbox.append(edit.seq)

    def _set_schedule(self, id: str, schedule: Scheduled | None) -> None:
        if schedule:
            self.schedules[id] = schedule
        else:
            self.schedules.pop(id, None)
        self.soonest = min(self.schedules.values(), key=_DUE, default=None)

    def _give_turn(self, fact: Summons) -> None:
        self._keep(fact)
        if seat := self.seats.get(fact.agent):
            seat.inbox.append(fact.seq)

    def _checked_in(self, fact: events.Quiet) -> None:
        last_hour = [each for each in self.activity.check_ins if each[1] > fact.at - 3600]
        self.activity.check_ins = (*last_hour, (fact.agent, fact.at))
        self.activity.checked_in += (fact.agent,)
        self._give_turn(fact)

    def _end_turn(self, fact: Silence | events.Error) -> None:
        if seat := self.seats.get(fact.agent or ""):
            self._deal_with(seat, fact.upto)
            if isinstance(fact, Silence) and fact.by_model:
                self._keep(fact)
                seat.history.append(fact.seq)

    def _answer(self, fact: Response | Delegation) -> None:
        for name, seat in self.seats.items():
            if name != fact.agent:
                seat.answered_by_other = max(seat.answered_by_other, (fact.upto, fact.agent))
                continue
            for seq in self._deal_with(seat, fact.upto):
                asked = self.recent[seq]
                # Format 1 did not record what a turn answered, so there its last message stands for that.
                was_answered = getattr(asked, "id", None) in fact.answers or seq == fact.upto
                if was_answered and isinstance(asked, Message) and is_lasting(asked.text):
                    self._recent_requests.append(seq)
            seat.history.append(fact.seq)

    def _deal_with(self, seat: Seat, upto: int) -> list[int]:
        """Move the inbox, up to a `seq`, into the history. Returns what moved."""
        seat.cursor, start = max(seat.cursor, upto), len(seat.history)
        while seat.inbox and seat.inbox[0] <= upto:
            seat.history.append(seat.inbox.popleft())
        if seat.told_of_delay:
            seat.told_of_delay = {name: seq for name, seq in seat.told_of_delay.items() if seq > upto}
        return seat.history[start:]

    def _note_job(self, fact: Response | Delegation) -> None:
        if isinstance(fact, Delegation):
            self.jobs[fact.job] = fact
        elif fact.asks_about:
            self._set_status(fact.asks_about, asked_in=fact.seq)
        elif fact.joins:
            status = self.status(fact.joins)
            also_for, also_answers = (*status.also_for, fact.asker), (*status.also_answers, *fact.answers)
            self._set_status(fact.joins, also_for=also_for, also_answers=also_answers)

    def _set_status(self, job: str, **changes: object) -> None:
        if job in self.jobs:
            self.statuses[job] = replace(self.status(job), **changes)  # type: ignore[arg-type]

    def _cut_short(self, cut: events.Interrupted) -> None:
        if not isinstance(said := self.recent.get(cut.of), Response | Delegation):
            return
        self.recent[cut.of] = replace(said, text=cut.heard)
        self.cut_off.add(cut.of)
        self.revision += 1
        for job, status in list(self.statuses.items()):
            # Nobody can approve an action that they have heard only a part of.
            if status.asked_in == cut.of and status.request and status.request.action not in cut.heard:
                self._set_status(job, asked_in=0)

    def _hide(self, upto: int) -> None:
        self.hidden_upto = max(self.hidden_upto, upto)
        self.revision += 1
        for each in list(self.speech(upto=upto)):
            if isinstance(each, Message) and each.frames:  # They could fill memory while summaries fail.
                self.recent[each.seq] = replace(each, frames=())

    def _forget(self, summary: events.Summary) -> None:
        upto = self.summarised_upto = summary.upto
        self.memory, self._older_requests = summary.memory, summary.standing
        self._recent_requests = [seq for seq in self._recent_requests if seq > upto]
        self.jobs = {delegation.job: delegation for delegation in summary.running}
        self.statuses = dict(summary.statuses)
        self.schedules = {each.id: each for each in summary.schedules}
        self.soonest = min(summary.schedules, key=_DUE, default=None)
        self.configured, self.memory_is_stale = summary.configured or NOT_CONFIGURED, summary.stale
        self.activity = replace(summary.activity or self.activity)
        self.recent = {seq: fact for seq, fact in self.recent.items() if seq > upto}
        self.tokens = {seq: self.tokens[seq] for seq in self.recent}
        self.total_tokens = sum(self.tokens.values())
        self.cut_off &= self.recent.keys()
        self.hidden_upto = max(self.hidden_upto, upto)
        self.revision += 1
        for seat in self.seats.values():
            seat.history = [seq for seq in seat.history if seq > upto]
            seat.inbox = deque(seq for seq in seat.inbox if seq > upto)
            seat.cursor = max(seat.cursor, upto)
            seat.answered_by_other = seat.answered_by_other if seat.answered_by_other[0] > upto else (0, "")
