"""Which of the things in an agent's inbox it should answer, and in which turn."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import takewhile

from chimein.agents.agent import Agent
from chimein.core.context import Context
from chimein.core.cues import Cue, Cues
from chimein.core.cues.consent import Consent, consent_in
from chimein.core.events import ApprovalRequest, Delegation, Heard, Message, Quiet, Response, Result, Speech
from chimein.core.policy import AskDelegates, AskModel, Situation
from chimein.core.speech.overlap import only_halts
from chimein.core.speech.words import QUESTION_MARKS, ends_with
from chimein.core.state import speaker_of
from chimein.errors import InputError

# An asker's very next message is read with their question, unless it is less likely than this to be ours.
CONTINUATION = 0.05
TOLD_TO_STOP = "told to stop"
REFUSED = "refused an action"
# More questions than this, all waiting for one agent, are a flood.
FLOOD = 8
TOO_OLD = "too old to answer after a restart"
TOO_MANY_TURNS = "too many turns between agents"


@dataclass(slots=True)
class Item:
    """Something in the inbox, with what the cues and the policy make of it."""

    fact: Heard
    speaker: str
    cue: Cue
    verdict: bool | AskModel | None = None
    cause: str = ""
    """Why the verdict is silence, if the cue's first reason is not why."""
    consent: tuple[ApprovalRequest, Consent] | None = None
    """The request for approval that it answers, and how."""
    fault: Exception | None = None
    """What went wrong while it was being judged."""

    @property
    def wants_answer(self) -> bool:
        return self.verdict is True or (self.cue.direct and self.verdict is not False)

    @property
    def from_machine(self) -> bool:
        return self.fact.bot if isinstance(self.fact, Message) else isinstance(self.fact, Speech)

    @property
    def needs_own_turn(self) -> bool:
        return isinstance(self.fact, Result | ApprovalRequest) or bool(self.consent or self.fault)

    def dismiss(self, cause: str) -> None:
        self.verdict, self.cause, self.consent = False, cause, None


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
        return [
            each for each in self.items if each.fact.seq >= lead.fact.seq and each.speaker == lead.speaker
        ]


class Attention:
    """All that it holds is worked out from the state, and only once a turn is due."""

    def __init__(self, context: Context, agent: Agent, *, by_markers: bool) -> None:
        self.agent = agent
        self.by_markers = by_markers
        """Whether the model chooses each action itself, by writing its marker."""
        self.seat = context.state.seats[agent.name]
        self.names = (agent.name, *agent.aliases)
        chosen = agent.talkativeness
        self.talkativeness = context.settings.talkativeness if chosen is None else chosen
        self._context = context
        self._start_over()

    def items(self, after: int = 0) -> Iterator[Item]:
        """The inbox, judged. Do not record a fact before the last one that you need has been read."""
        self._catch_up()
        later = takewhile(lambda seq: seq > after, reversed(self.seat.inbox))
        return (self._judged(self._items[seq]) for seq in (sorted(later) if after else self.seat.inbox))

    def next_batch(self) -> Batch | None:
        self._catch_up()
        return self._first_batch(self.seat.inbox, self._items)

    def preview(self, messages: Sequence[Message]) -> Batch | None:
        """The next batch, were these messages to arrive. Nothing changes."""
        self._catch_up()
        cues, items = copy(self._cues), {seq: replace(self._items[seq]) for seq in self.seat.inbox}
        items |= {message.seq: self._read(message, cues) for message in messages}
        return self._first_batch(list(items), items)

    def people(self) -> set[str]:
        """Who else has spoken lately, with their names case-folded."""
        return self._cues.people()

    def last_replies(self, count: int, upto: int | None = None) -> list[str]:
        speech = (each for each in self._context.state.speech(upto=upto) if not isinstance(each, Message))
        own = (each.text for each in speech if each.agent == self.agent.name)
        return [text for text, _ in zip(own, range(count), strict=False)]

    def _first_batch(self, inbox: Sequence[int], items: dict[int, Item]) -> Batch | None:
        """One asker, or one result, to a turn, so that everyone gets their own answer."""
        taken: list[Item] = []
        lead, end = None, 0
        for seq in inbox:
            item = self._judged(items[seq])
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
            elif item.speaker == lead.speaker and (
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
        if item.speaker == lead.speaker:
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

    # Reading the room

    def _start_over(self) -> None:
        """After a summary the cues see only the lines that are left, just as they would after a restart."""
        state, settings = self._context.state, self._context.settings
        others = [name for name in state.seats if name != self.agent.name]
        self._cues = Cues(
            self.agent.name, aliases=self.agent.aliases, weights=settings.weights, others=others
        )
        self._items: dict[int, Item] = {}
        self._read_upto = state.summarised_upto
        self._read_for = state.revision, dict(state.statuses)

    def _catch_up(self) -> None:
        state = self._context.state
        # What "yes" means depends on which jobs are waiting for approval.
        if self._read_for != (state.revision, state.statuses):
            self._start_over()
        while self._items and (oldest := next(iter(self._items))) <= self.seat.cursor:
            del self._items[oldest]
        for seq in range(self._read_upto + 1, state.seq + 1):
            if (fact := state.recent.get(seq)) is None or fact.type == "silence":
                continue
            try:
                self._take(fact)
            except Exception as error:  # One odd line must not stop the room, now or at each reopening.
                self._items[seq] = Item(fact, "", Cue(0.0, False, ("it could not be read",)), fault=error)
        self._read_upto = state.seq

    def _take(self, fact: Heard) -> None:
        if isinstance(fact, Response | Delegation) and fact.agent == self.agent.name:
            was_prompted = bool(fact.asker) or getattr(fact, "by_model", True)
            self._cues.said(fact.text, fact.at, to=fact.asker, was_prompted=was_prompted)
        elif fact.seq > self.seat.cursor:
            item = self._items[fact.seq] = self._read(fact, self._cues)
            if item.consent and item.consent[1] in (Consent.NO, Consent.CHANGED):
                for earlier in self._items.values():  # "yes", "no wait": what has not run yet must not.
                    if earlier.consent == (item.consent[0], Consent.YES):
                        earlier.dismiss(REFUSED)
        elif isinstance(fact, Speech) and fact.text:
            marks = (fact.reply_to, fact.mentions) if isinstance(fact, Message) else (None, ())
            self._cues.skim(speaker_of(fact), fact.text, fact.at, reply_to=marks[0], mentions=marks[1])

    def _read(self, fact: Heard, cues: Cues) -> Item:
        match fact:
            case Result():
                return Item(fact, fact.asker, Cue(1.0, True, ("a delegate's result",)), True)
            case ApprovalRequest():
                return Item(fact, fact.asker, Cue(1.0, True, ("an action needs approval",)), True)
            case Quiet():
                return Item(fact, "", Cue(0.5, False, ("the room is quiet",)), AskModel())
            case _ if not fact.text:
                return Item(fact, speaker_of(fact), Cue(0.0, False, ("images without words",)))
            case Message():
                return self._read_message(fact, cues)
        return Item(fact, fact.agent, cues.hear(fact.agent, fact.text, fact.at))

    def _read_message(self, message: Message, cues: Cues) -> Item:
        state, speaker = self._context.state, message.speaker
        cues.group = self._context.settings.group or 0 < state.activity.group_since <= message.seq
        before = copy(cues) if state.statuses and not message.bot else None
        cue = cues.hear(
            speaker, message.text, message.at, reply_to=message.reply_to, mentions=message.mentions
        )
        if before and (consent := consent_in(message, cue, before, state, self.names)):
            return Item(
                message, speaker, Cue(1.0, True, ("answers a request for approval",)), True, "", consent
            )
        if message.aloud and self._is_told_to_stop(message):
            cue = Cue(0.0, False, (TOLD_TO_STOP,))
        return Item(message, speaker, cue)

    def _is_told_to_stop(self, message: Message) -> bool:
        """After a question of the agent's, "cancel" or "wait" may be the answer."""
        asked = any(ends_with(reply, QUESTION_MARKS) for reply in self.last_replies(1, message.seq))
        return not asked and only_halts(message.text, self.names)

    # Judging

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
        if isinstance(fact, Result | ApprovalRequest):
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
