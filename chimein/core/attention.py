"""Which of the things in an agent's inbox it should answer, and in which turn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from chimein.agents.agent import Agent
from chimein.core.context import Context
from chimein.core.cues.reader import WAS_DELETED, Item, Reader
from chimein.core.events import DELETED, ApprovalRequest, Bulletin, Message, Result, Speech
from chimein.core.policy import AskDelegates, AskModel, Situation
from chimein.core.state import Seat
from chimein.errors import InputError

# An asker's very next message is read with their question, unless it is less likely than this to be ours.
CONTINUATION = 0.05
# More questions than this, all waiting for one agent, are a flood.
FLOOD = 8
TOO_OLD = "too old to answer after a restart"
TOO_MANY_TURNS = "too many turns between agents"


@dataclass(frozen=True, slots=True)
class Batch:
    """The items that one turn takes. `lead` is the one that it answers or, for a silence, the last."""

    items: Sequence[Item]
    lead: Item

    @property
    def upto(self) -> int:
        return self.items[-1].fact.seq

    @property
    def asked(self) -> list[Item]:
        """The lead, and what its speaker added to it."""
        lead = self.lead
        return [each for each in self.items if each.fact.seq >= lead.fact.seq and each.person == lead.person]


class Attention:
    def __init__(self, context: Context, agent: Agent, *, by_markers: bool) -> None:
        self.agent = agent
        self.by_markers = by_markers
        """Whether the model chooses each action itself, by writing its marker."""
        self.names = (agent.name, *agent.aliases)
        self._context = context
        self.reader = Reader(context, agent)

    @property
    def seat(self) -> Seat:
        return self._context.state.seats[self.agent.name]

    @property
    def talkativeness(self) -> float:
        """The room's own, or else the agent's, or else the runtime's."""
        chosen = (self._context.state.configured.talkativeness, self.agent.talkativeness)
        return next((each for each in chosen if each is not None), self._context.settings.talkativeness)

    def items(self, after: int = 0) -> Iterator[Item]:
        """The inbox, judged. Do not record a fact before the last one that you need has been read."""
        items, later = self.reader.items(), takewhile(lambda seq: seq > after, reversed(self.seat.inbox))
        return (self._judged(items[seq]) for seq in (sorted(later) if after else self.seat.inbox))

    def next_batch(self) -> Batch | None:
        return self._first_batch(self.items())

    def preview(self, messages: Sequence[Message]) -> Batch | None:
        """The next batch, were these messages to arrive."""
        return self._first_batch(map(self._judged, self.reader.preview(messages).values()))

    def _first_batch(self, items: Iterator[Item]) -> Batch | None:
        """One asker, or one result, to a turn, so that everyone gets their own answer."""
        taken: list[Item] = []
        lead, end = None, 0
        for item in items:
            asked = lead is not None and lead.verdict is not False
            is_rival = lead is not None and self._competes(item, lead)
            if asked and (item.needs_own_turn or is_rival):
                break
            taken.append(item)
            if item.needs_own_turn:
                return Batch(taken, item)
            if lead is None or not lead.wants_answer:
                if item.verdict is not False:
                    lead, end = item, len(taken)
            elif item.person == lead.person and (
                item.verdict is not False or (len(taken) == end + 1 and item.cue.p >= CONTINUATION)
            ):
                end = len(taken)
        if lead:
            return Batch(taken[:end], lead)
        return Batch(taken, taken[-1]) if taken else None

    def _competes(self, item: Item, lead: Item) -> bool:
        """Whether `item` is another question, which would go unanswered if it shared a turn."""
        if item.verdict is False:
            return False
        if item.person == lead.person:
            # A turn goes to one delegate, so a whole new question needs its own, unless they come in a flood.
            is_new = lead.cue.asks and item.cue.asks and item.cue.direct and not item.cue.leans
            return (
                is_new
                and bool(self.agent.delegates)
                and not self.by_markers
                and len(self.seat.inbox) <= FLOOD
            )
        # A model that writes the markers weighs all the doubtful lines in one turn.
        return (lead.wants_answer and item.wants_answer) or not self.by_markers

    def _judged(self, item: Item) -> Item:
        if item.verdict is False or item.fault:
            return item
        if excuse := self._excuse(item):
            item.dismiss(excuse)
        elif item.verdict is None:
            try:
                self._ask_policy(item)
            except Exception as error:
                item.fault, item.cause = error, "The policy failed."
        return item

    def _excuse(self, item: Item) -> str | None:
        """Why the agent stays quiet whatever its policy would say."""
        context, fact = self._context, item.fact
        answered_upto, other = self.seat.answered_by_other
        if isinstance(fact, Result) and fact.question == DELETED and not fact.is_news:
            return WAS_DELETED
        if isinstance(fact, Result | ApprovalRequest | Bulletin):
            return None
        if fact.seq in context.state.cut_off:
            return f"{item.speaker} was interrupted"
        if fact.seq <= answered_upto and not item.cue.direct:
            return f"{other} answered"
        if context.opened_at is not None and context.opened_at - fact.at > context.settings.stale_after:
            return TOO_OLD
        if context.state.activity.agent_run >= context.settings.max_agent_run and item.from_machine:
            return TOO_MANY_TURNS
        return None

    def _ask_policy(self, item: Item) -> None:
        assert isinstance(item.fact, Speech)
        situation = Situation(
            self.agent.name, item.speaker, item.fact.text, item.cue, self.talkativeness, not self.by_markers
        )
        verdict = self._context.settings.policy(situation)
        if not isinstance(verdict, bool | AskModel):
            raise InputError(f"A policy returns True, False or AskModel(), not {verdict!r:.60}.")
        if isinstance(verdict, AskDelegates) and (self.by_markers or not self.agent.delegates):
            verdict = (
                AskModel(verdict.needs) if math.isfinite(verdict.needs) else False
            )  # No delegate can be asked.
        # A cue that leans towards speaking has only reasons to speak.
        item.verdict, item.cause = verdict, "the policy chose silence" if item.cue.p >= 0.5 else ""
