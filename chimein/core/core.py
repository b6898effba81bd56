"""The core of a room, and its one interface. Live rooms, scenarios and evaluation all drive it."""

from collections.abc import Iterable, Sequence

from chimein.agents.agent import Agent
from chimein.core import requests, schedules
from chimein.core.attention import Attention
from chimein.core.commands import Output, Outputs, Warm
from chimein.core.compaction import Compaction
from chimein.core.context import Context
from chimein.core.events import (
    ApprovalRequest,
    Configured,
    Decision,
    Delegation,
    Deleted,
    Edited,
    Fact,
    Message,
    Quiet,
    Response,
    Scheduled,
)
from chimein.core.floor import Floor
from chimein.core.inputs import Input, JobInput, Recounted, Reviewed, Summarised, TurnInput
from chimein.core.jobs import CONVERSATION_LINES, Jobs
from chimein.core.policy import model
from chimein.core.settings import Settings
from chimein.core.speech.control import VoiceControl, WaitsFor
from chimein.core.speech.inputs import LineOpened
from chimein.core.state import State
from chimein.engines.base import Engine, Request
from chimein.errors import InputError


class Core:
    """Give it messages (`hear`) and inputs (`handle`), and then call `advance`. Store the facts among what
    that returns before publishing its events or running its commands. Call `advance` again by `deadline`.

    `engine` is never called: only its size and habits are read. `epoch` is the real time at time 0.
    """

    def __init__(
        self,
        room: str,
        agents: Sequence[Agent],
        settings: Settings,
        engine: Engine | type[Engine] = Engine,
        epoch: float = 0.0,
    ) -> None:
        names = [agent.name for agent in agents]
        if not names or len({name.casefold() for name in names}) < len(names):
            raise InputError(f"A room needs at least one agent, each with a name of its own, not {names}.")
        self.agents = list(agents)
        self._state = State(names, settings, engine.context)
        self._context = context = Context(room, self._state, settings, epoch)
        markers = engine.scripted or settings.markers or settings.policy is model
        self.by_markers = {agent.name: markers or agent.prompt is not None for agent in agents}
        """For each agent, whether its model chooses each action itself, by writing a marker."""
        attentions = [Attention(context, each, by_markers=self.by_markers[each.name]) for each in agents]
        self._jobs = Jobs(context, dict(zip(names, agents, strict=True)))
        self._floor = Floor(context, self._jobs, attentions)
        self._compaction = Compaction(context)
        self._voice: VoiceControl | None = None
        self._outputs: list[Output] = []
        self._read_ahead_tokens = engine.read_ahead_tokens
        self._read_upto = dict.fromkeys(names, 0)
        """For each agent, the last `seq` that the engine has been shown."""

    def resume(self, facts: Iterable[Fact], now: float) -> None:
        """Replay the facts that follow the last summary's `upto`, and pick up where they end."""
        self._context.now = self._context.opened_at = now
        self.reload(facts)
        self._outputs += self._jobs.recover()

    def reload(self, facts: Iterable[Fact]) -> None:
        """Replay those facts again, now that a deletion has rewritten them. Store what `drain` has first."""
        self._state.replay(facts)
        self._outputs += self._jobs.drop_deleted()
        self._outputs += schedules.drop_deleted(self._context)

    def fact_for(self, request: requests.Request, now: float) -> Fact:
        """The fact that a program's request comes to, for `hear`. It raises `InputError` for a bad one."""
        self._context.now = now
        return requests.fact_for(request, self._context, self.agents)

    def hear(self, fact: Fact) -> None:
        """Take a message or a request's fact, which the driver has numbered `next_seq` and stored."""
        self._state.apply(fact)
        if isinstance(fact, Edited | Deleted):
            self.stop_answering(fact.id, deleted=isinstance(fact, Deleted))
            self._outputs += self._compaction.line_changed(fact.of)

    def stop_answering(self, id: str, *, deleted: bool = True) -> None:
        """Drop the work that rests on a message's old text."""
        change = self._floor.message_changed(id, deleted=deleted)
        self._outputs += self._voice.aloud(change) if self._voice else change

    def handle(self, sent: Input, now: float) -> None:
        context = self._context
        context.now = now
        if isinstance(sent, Reviewed) and sent.turn in self._floor.waiting.in_review:
            told = self._floor.waiting.reviewed(sent)
            self._outputs += self._voice.aloud(told) if self._voice else told
        elif isinstance(sent, TurnInput):
            self._floor.receive(sent)
            if self._voice is None:
                self._outputs += self._floor.read()
        elif isinstance(sent, JobInput):
            self._outputs += self._jobs.handle(sent)
        elif isinstance(sent, Summarised):
            self._compaction.receive(sent)
        elif isinstance(sent, Recounted):
            said = Response(
                *context.stamp(), agent=sent.agent, upto=self._state.seq, text=sent.text, by_model=False
            )
            self._outputs.append(context.record(said))
        elif self._voice or isinstance(sent, LineOpened):
            voice = self._voice or VoiceControl(context, self._floor, self.agents)
            self._outputs += voice.handle(sent)
            self._voice = voice if voice.lines else None

    def advance(self, now: float) -> list[Output]:
        """Do whatever is due, and return everything decided since the last call, in order."""
        self._context.now = now
        self._outputs += self._offer_check_ins()
        self._outputs += self._compact()
        while True:
            self._outputs += self._jobs.expire()
            self._outputs += schedules.fire(self._context)
            self._outputs += self._voice.advance() if self._voice else self._take_turns()
            revision = self._state.revision
            self._outputs += self._compact()  # The turns that have just ended may have held a summary back.
            is_done = revision == self._state.revision or not self.backlog
            if is_done and not schedules.is_due(self._context):
                break
        self._outputs += self._read_ahead()
        return self.drain()

    def close(self, now: float) -> list[Output]:
        self._context.now = now
        self._outputs += (self._voice or self._floor).close()
        self._outputs += self._jobs.close()
        return self.drain()

    def drain(self) -> list[Output]:
        """What has been decided so far. Store it before numbering a message."""
        outputs, self._outputs = self._outputs, []
        for output in outputs:
            if isinstance(output, Decision) and getattr(output, "by_model", False):
                self._read_upto[output.agent] = output.seq
        return outputs

    # Questions that a driver may ask

    @property
    def next_seq(self) -> int:
        return self._state.seq + 1

    @property
    def deadline(self) -> float | None:
        """When time alone will next change something."""
        waiting = self._floor.waiting
        times = [
            *self._jobs.deadlines,
            *self._check_ins().values(),
            self._compaction.deadline,
            schedules.deadline(self._context),
            self._voice.deadline if self._voice else None,
            waiting.retry_at if waiting.paused else None,
        ]
        return min([at for at in times if at is not None], default=None)

    @property
    def backlog(self) -> int:
        return max([len(seat.inbox) for seat in self._state.seats.values()])

    @property
    def backlog_characters(self) -> int:
        """The size of the messages that are waiting, with their images."""
        waiting = {seq for seat in self._state.seats.values() for seq in seat.inbox}
        facts = map(self._state.recent.__getitem__, waiting)
        return sum(fact.size for fact in facts if isinstance(fact, Message))

    @property
    def idle(self) -> bool:
        """Whether no turn or job is due or under way. A job that waits for approval does not count."""
        return not self.backlog and not self._jobs.busy and (self._voice is None or self._voice.idle)

    @property
    def waits_for(self) -> WaitsFor:
        return self._voice.waits_for if self._voice else None

    @property
    def open_jobs(self) -> list[Delegation]:
        return list(self._state.jobs.values())

    @property
    def jobs(self) -> list[tuple[Delegation, ApprovalRequest | None]]:
        return [(job, self._state.status(job.job).request) for job in self.open_jobs]

    @property
    def thinking(self) -> tuple[str, ...]:
        draft = self._floor.draft
        asked = [draft.agent] if draft and (draft.batch.lead.wants_answer or draft.streamed) else []
        return tuple(dict.fromkeys(asked + [job.agent for job, request in self.jobs if request is None]))

    @property
    def schedules(self) -> list[Scheduled]:
        return schedules.waiting(self._context)

    @property
    def configured(self) -> Configured:
        return self._state.configured

    def recent_message(self, id: str) -> Message | None:
        """As it reads now, unless a summary has replaced it."""
        first = next(iter(self._state.copies_of(id)), None)
        return first if first and not first.again else None

    def conversation(self) -> tuple[tuple[str, str], ...]:
        """The latest lines, as (speaker, text)."""
        return self._state.conversation(last=CONVERSATION_LINES)

    def check_approver(self, job: str, by: str) -> None:
        if refusal := self._jobs.refusal(job, by):
            raise refusal

    def unsettled(self) -> set[int]:
        """The messages, by `seq`, whose turns or jobs are not over."""
        waiting = set[int]().union(*[seat.inbox for seat in self._state.seats.values()])
        return waiting.union(*self._context.origins.values(), *self._jobs.origins.values())

    def prompt_ahead(self, agent: str, summarised: Summarised | None = None) -> Request:
        """How the agent's next prompt will begin, now or once a summary is in place."""
        if summarised and summarised.memory is not None:
            return self._floor.planners[agent].prompt_ahead(summarised.upto, summarised.memory)
        return self._floor.planners[agent].prompt_ahead(self._state.summarised_upto, self._state.memory)

    # The steps of `advance`

    def _take_turns(self) -> Outputs:
        """Some turns need no model and end at once, so this goes on until one has to wait."""
        while True:
            seq = self._state.seq
            yield from self._floor.advance()
            if self._floor.has_unread:
                yield from self._floor.read()
            elif self._floor.draft or seq == self._state.seq or not self.backlog:
                return

    def _compact(self) -> Outputs:
        playing = self._voice.playing_seq if self._voice else None
        return self._compaction.advance(between_turns=self._floor.draft is None, still_playing=playing)

    def _read_ahead(self) -> Outputs:
        """Show the engine the lines that got no turn, so that the next answer does not wait for them."""
        state = self._state
        for name, seat in state.seats.items():
            if not seat.inbox and not self._floor.waiting.paused:
                unread = range(max(self._read_upto[name], state.summarised_upto) + 1, state.seq + 1)
                if sum([state.tokens.get(seq, 0) for seq in unread]) >= self._read_ahead_tokens:
                    self._read_upto[name] = state.seq
                    yield Warm(name)

    def _offer_check_ins(self) -> Outputs:
        context = self._context
        for name, at in self._check_ins().items():
            if at <= context.now:
                seconds = round(context.now - (self._state.activity.last_spoken_at or 0))
                yield context.record(Quiet(*context.stamp(), agent=name, seconds=seconds))

    def _check_ins(self) -> dict[str, float]:
        """When each agent is due its one turn in this quiet spell, within the hourly budget."""
        activity, budget = self._state.activity, self._context.settings.check_ins_per_hour
        due = {}
        for agent in self.agents:
            wait, last = agent.check_in_after, activity.last_spoken_at
            if wait and budget and last is not None and agent.name not in activity.checked_in and self.idle:
                earlier = [at for name, at in activity.check_ins if name == agent.name]
                due[agent.name] = max(last + wait, earlier[-budget] + 3600 if len(earlier) >= budget else 0)
        return due
