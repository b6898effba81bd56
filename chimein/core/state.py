"""A room's state, which only facts change. Replaying them decides nothing."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from chimein.agents.agent import Agent
from chimein.core import prompt
from chimein.core.events import (
    Delegation,
    Error,
    Fact,
    Interrupted,
    Message,
    Quiet,
    Response,
    Result,
    Silence,
    Summary,
    Unheard,
)
from chimein.core.seat import Seat
from chimein.core.settings import Settings
from chimein.core.standing import MAX_STANDING, is_standing_request
from chimein.errors import InputError
from chimein.prompts.escaping import clip

NO_ORIGINS: frozenset[int] = frozenset()


class State:
    """Bounded by summaries: it holds only what has happened since the last one."""

    def __init__(self, agents: Sequence[Agent], settings: Settings, context: int) -> None:
        names = [agent.name for agent in agents]
        if not names or len({name.casefold() for name in names}) < len(names):
            raise InputError(f"A room needs at least one agent, each with a name of its own, not {names}.")
        self.seats = {
            # At three or four characters a token, a line of `context` characters fills under a third of it.
            agent.name: Seat(agent, [name for name in names if name != agent.name], settings, context)
            for agent in agents
        }
        self.seq = 0
        self.jobs: dict[str, Delegation] = {}
        self.memory: tuple[str, ...] = ()
        self.summarised_upto = 0
        self._standing: tuple[str, ...] = ()
        self._standing_in_tail: list[Message] = []
        self.predecessors_upto = 0
        """The furthest that any agent had got who is no longer in the room."""
        self.tail: deque[tuple[Fact, int]] = deque()
        """Each fact since the summary that takes room in a prompt, with its size in tokens."""
        self.tail_tokens = 0
        self.agent_run = 0
        self.last_spoken_at: float | None = None
        self.quiet_offered_to: tuple[str, ...] = ()
        self._run_ends_after = settings.stale_after
        self._longest_line = context
        self.history_tokens = min(settings.history_tokens, context // 2)
        # Images are priced so that a summary starts when a prompt has three quarters of its share of them.
        self._frame_tokens = 4 * self.history_tokens // (3 * max(settings.max_frames, 1))

    def apply(self, fact: Fact, origins: frozenset[int] = NO_ORIGINS) -> None:
        self.seq = fact.seq
        match fact:
            case Message():
                self._spoken(fact, frozenset([fact.seq]))
                self._measure(fact)
            case Response() | Delegation():
                self._yield_to(fact)
                self._spoken(fact, origins)
                if isinstance(fact, Delegation):
                    self.jobs[fact.job] = fact
                self._end_turn(fact)
                self._measure(fact)
            case Silence():
                self._end_turn(fact)
                if fact.by_model:
                    self._measure(fact)
            case Error():
                self._end_turn(fact)
            case Result():
                self.jobs.pop(fact.job, None)
                self._give_turn(fact, origins)
            case Quiet():
                self.quiet_offered_to += (fact.agent,)
                self._give_turn(fact, origins)
            case Summary():
                self._forget(fact)
            case Interrupted():
                self._cut_short(fact)
            case Unheard():
                self.apply(replace(fact.result, at=fact.at, seq=fact.seq))

    def conversation(
        self, *, upto: int | None = None, last: int | None = None
    ) -> tuple[tuple[str, str], ...]:
        """What people heard since the summary, as (speaker, text)."""
        spoken = (
            (
                fact.speaker if isinstance(fact, Message) else fact.agent,
                clip(fact.text, self._longest_line),
            )
            for fact, _ in reversed(self.tail)
            if isinstance(fact, Message | Response | Delegation)
            and fact.text
            and (upto is None or fact.seq <= upto)
        )
        return tuple(islice(spoken, last))[::-1]

    def standing(self, upto: int) -> tuple[str, ...]:
        """The latest standing requests up to a `seq`. A small model's summary would lose them."""
        newer = (f"{each.speaker}: {each.text}" for each in self._standing_in_tail if each.seq <= upto)
        return (*self._standing, *newer)[-MAX_STANDING:]

    def frames(self, *, last: int, upto: int | None = None) -> tuple[str, ...]:
        messages = (fact for fact, _ in reversed(self.tail) if isinstance(fact, Message))
        frames = (f for each in messages if upto is None or each.seq <= upto for f in reversed(each.frames))
        return tuple(islice(frames, last))[::-1]

    def _spoken(self, fact: Message | Response | Delegation, origins: frozenset[int]) -> None:
        by_person = isinstance(fact, Message) and not fact.bot
        if by_person or fact.at - (self.last_spoken_at or 0) > self._run_ends_after:
            self.agent_run = 0
        if by_person:
            self.quiet_offered_to = ()
        self.agent_run += not isinstance(fact, Message)
        self.last_spoken_at = fact.at
        direct = False
        for name, seat in self.seats.items():
            if isinstance(fact, Message) or (name != fact.agent and fact.text):
                direct |= seat.hear(fact, origins).cue.direct
        if direct and isinstance(fact, Message) and is_standing_request(fact.text):
            self._standing_in_tail.append(fact)

    def _yield_to(self, answer: Response | Delegation) -> None:
        """What one agent has answered, the others leave alone unless they were asked too."""
        for name, seat in self.seats.items():
            for item in seat.inbox if name != answer.agent else ():
                if item.fact.seq <= answer.upto and not item.cue.direct:
                    seat.dismiss(item, f"{answer.agent} answered")

    def _give_turn(self, fact: Result | Quiet, origins: frozenset[int]) -> None:
        if seat := self.seats.get(fact.agent):
            seat.hear(fact, origins)
        self._measure(fact)

    def _end_turn(self, fact: Silence | Response | Delegation | Error) -> None:
        if (seat := self.seats.get(fact.agent or "")) is None:
            caught_up = fact.upto == fact.seq - 1
            self.predecessors_upto = max(self.predecessors_upto, fact.seq if caught_up else fact.upto)
        elif isinstance(fact, Error):
            seat.deal_with(fact.upto)
        else:
            seat.act(fact)

    def _measure(self, fact: Fact) -> None:
        text = getattr(fact, "text", "")[: self._longest_line] + getattr(fact, "question", "")
        tokens = prompt.estimate_tokens(text) + self._frame_tokens * len(getattr(fact, "frames", ()))
        self.tail.append((fact, tokens))
        self.tail_tokens += tokens

    def _cut_short(self, cut: Interrupted) -> None:
        for index, (fact, tokens) in enumerate(self.tail):
            if fact.seq == cut.of and isinstance(fact, Response | Delegation):
                heard = replace(fact, text=cut.heard)
                self.tail[index] = heard, tokens
                for seat in self.seats.values():
                    seat.amend(heard)
                return

    def _forget(self, summary: Summary) -> None:
        self.memory, self.summarised_upto = summary.memory, summary.upto
        self._standing = summary.standing
        self._standing_in_tail = [each for each in self._standing_in_tail if each.seq > summary.upto]
        self.jobs = {delegation.job: delegation for delegation in summary.running}
        while self.tail and self.tail[0][0].seq <= summary.upto:
            self.tail_tokens -= self.tail.popleft()[1]
        for seat in self.seats.values():
            seat.forget(summary.upto)
