"""The pure core of a room. It has no I/O, clock or task, so live rooms and scenarios drive the same logic."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from chimein.agents.agent import Agent
from chimein.core.commands import Command, Stop, Summarise, Warm
from chimein.core.events import Event, Fact, Message, Quiet, Result, Summary
from chimein.core.floor import Floor
from chimein.core.inputs import Input, JobEnded, JobProgressed, LineOpened, Summarised, TurnInput
from chimein.core.jobs import Jobs
from chimein.core.ledger import Ledger
from chimein.core.settings import Settings
from chimein.core.speech.control import VoiceControl
from chimein.core.state import State
from chimein.engines.base import Engine, Priority, Request

# If the history reaches this many times its budget, a summary that has not arrived is given up.
MAX_BACKLOG = 4
MIN_TAIL = 4


class Core:
    """To drive it: give it messages (`hear`) and inputs (`handle`), then call `advance`. Store the facts
    among what that returns before publishing its events or starting its effects. Call `advance` again by
    `deadline`."""

    def __init__(
        self,
        room: str,
        agents: Sequence[Agent],
        settings: Settings,
        context: int = Engine.context,
        read_ahead_tokens: int = Engine.read_ahead_tokens,
    ) -> None:
        self.state = State(agents, settings, context)
        self._read_ahead_tokens = read_ahead_tokens
        self._settings = settings
        self._ledger = Ledger(room, self.state, settings)
        self._jobs = Jobs(self._ledger)
        self._floor = Floor(self._ledger, self._jobs)
        self._voice: VoiceControl | None = None
        self._summarising: Summarise | None = None
        self._summarised: Summarised | None = None

    def resume(self, facts: Iterable[Fact], now: float) -> None:
        """Replay the facts that follow the last summary's `upto`, and pick up where they end."""
        self._ledger.now = now
        for fact in facts:
            self.state.apply(fact)
        for seat in self.state.seats.values():
            if seat.cursor is None:  # A newcomer does not answer again what its predecessors dealt with.
                seat.deal_with(self.state.predecessors_upto)
            for item in seat.inbox:
                if now - item.fact.at > self._settings.stale_after and not isinstance(item.fact, Result):
                    seat.dismiss(item, "too old to answer after a restart")
        self._jobs.recover()

    def hear(self, message: Message) -> None:
        """Take a message that the driver has numbered `state.seq + 1` and stored."""
        self.state.apply(message)

    def handle(self, signal: Input, now: float) -> None:
        self._ledger.now = now
        match signal:
            case _ if self._voice is None and isinstance(signal, TurnInput):
                self._floor.handle(signal)
            case JobProgressed():
                self._jobs.progress(signal)
            case JobEnded():
                self._jobs.end(signal)
            case Summarised():
                if self._summarising and self._summarising.upto == signal.upto:
                    self._summarised = signal
            case _ if self._voice or isinstance(signal, LineOpened):
                voice = self._voice or VoiceControl(self._ledger, self._floor)
                voice.handle(signal)
                self._voice = voice if voice.lines else None

    def advance(self, now: float) -> list[Event | Command]:
        """Do whatever is due, and return everything decided since the last call, in order."""
        self._ledger.now = now
        self._jobs.expire()
        for name, at in self._check_ins().items():
            if at <= now:
                seconds = round(now - (self.state.last_spoken_at or 0))
                self._ledger.record(Quiet(*self._ledger.stamp(), agent=name, seconds=seconds))
        self._give_up_late_summary()
        self._compact()
        (self._voice or self._floor).advance()
        self._compact()  # The turns that have just ended may have been all that held a summary back.
        for name, seat in self.state.seats.items():
            if seat.unread_tokens >= self._read_ahead_tokens and not seat.inbox:
                seat.unread_tokens = 0
                self._ledger.outbox.append(Warm(name))
        return self.drain()

    def close(self, now: float) -> list[Event | Command]:
        self._ledger.now = now
        (self._voice or self._floor).close()
        self._jobs.close()
        return self.drain()

    def drain(self) -> list[Event | Command]:
        """What has been decided so far. Store it before numbering a message."""
        outputs, self._ledger.outbox = self._ledger.outbox, []
        return outputs

    @property
    def deadline(self) -> float | None:
        """When time alone will next change something."""
        times = [*self._jobs.deadlines, *self._check_ins().values()]
        if self._voice and (at := self._voice.deadline) is not None:
            times.append(at)
        return min(times) if times else None

    @property
    def backlog(self) -> int:
        return max([len(seat.inbox) for seat in self.state.seats.values()])

    @property
    def idle(self) -> bool:
        """Whether no turn or job is waiting or under way."""
        return not self.backlog and not self.state.jobs and (self._voice is None or self._voice.idle)

    def unsettled(self) -> set[int]:
        """The messages, by `seq`, whose turns or jobs are not over."""
        waiting = [item.origins for seat in self.state.seats.values() for item in seat.inbox]
        return set().union(*waiting, *self._jobs.origins.values())

    def prompt_ahead(self, agent: str, summarised: Summarised | None = None) -> Request:
        """How the agent's next prompt will begin, now or once a summary is in place."""
        seat = self.state.seats[agent]
        ahead = summarised or Summarised(self.state.summarised_upto, self.state.memory)
        lines = [line for line in seat.lines if line.seq > ahead.upto]
        return replace(
            self._floor.request(seat, lines, ahead.memory, ahead.upto), priority=Priority.BACKGROUND
        )

    def _check_ins(self) -> dict[str, float]:
        """Each agent gets one turn in a quiet spell, within the hourly budget."""
        state, budget = self.state, self._settings.check_ins_per_hour
        due = {}
        for name, seat in state.seats.items():
            wait = seat.agent.check_in_after
            if (
                wait
                and budget
                and state.last_spoken_at is not None
                and name not in state.quiet_offered_to
                and self.idle
            ):
                allowed_at = seat.check_ins[-budget] + 3600 if len(seat.check_ins) >= budget else 0
                due[name] = max(state.last_spoken_at + wait, allowed_at)
        return due

    def _give_up_late_summary(self) -> None:
        state, work = self.state, self._summarising
        if work and self._floor.draft is None and state.tail_tokens > MAX_BACKLOG * state.history_tokens:
            self._summarised = self._summarised or Summarised(work.upto, state.memory)

    def _compact(self) -> None:
        state, work = self.state, self._summarising
        if work is None:
            if state.tail_tokens > state.history_tokens and (upto := self._cut()):
                frames = state.frames(last=self._settings.max_frames, upto=upto)
                self._summarising = Summarise(upto, state.memory, state.conversation(upto=upto), frames)
                self._ledger.outbox.append(self._summarising)
        elif self._floor.draft is None and (done := self._summarised):
            running = tuple(state.jobs.values())
            self._ledger.outbox.append(Stop(work))
            self._ledger.record(
                Summary(
                    *self._ledger.stamp(),
                    upto=done.upto,
                    memory=done.memory,
                    standing=state.standing(done.upto),
                    running=running,
                )
            )
            self._summarising = self._summarised = None
            self._compact()

    def _cut(self) -> int:
        """The last `seq` to summarise. Half the budget stays, and all that an agent has yet to see."""
        state = self.state
        unseen = min(
            (seat.inbox[0].fact.seq for seat in state.seats.values() if seat.inbox), default=state.seq
        )
        if self._voice and (reply := self._voice.reply) and reply.fact:
            unseen = min(unseen, reply.fact.seq)  # People may yet hear only a part of it.
        upto, left = 0, state.tail_tokens
        for fact, tokens in list(state.tail)[:-MIN_TAIL]:
            if (
                fact.seq >= unseen
                or left <= state.history_tokens // 2
                or state.tail_tokens - left > state.history_tokens
            ):
                break
            upto, left = fact.seq, left - tokens
        return upto
