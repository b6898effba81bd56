"""Keeps one agent's cues in step with a room's state, and says what they make of each thing in its inbox."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

from chimein.agents.agent import Agent
from chimein.core.context import Context
from chimein.core.cues.consent import Consent, consent_in
from chimein.core.cues.tracker import Cue, Cues
from chimein.core.events import (
    Announcement,
    ApprovalRequest,
    Bulletin,
    Delegation,
    Heard,
    Message,
    Notice,
    Quiet,
    Response,
    Result,
    Speech,
    person,
)
from chimein.core.names import Names
from chimein.core.policy import AskModel
from chimein.core.speech.overlap import only_halts
from chimein.core.speech.words import QUESTION_MARKS, ends_with
from chimein.core.state import speaker_of

TOLD_TO_STOP = "told to stop"
REFUSED = "refused an action"
WAS_DELETED = "the message was deleted"
# A model that writes the markers may keep a notice to itself, but only if it is sure.
NOTICE_NEEDS = 0.05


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
    def user(self) -> str | None:
        """The id of its speaker or asker."""
        return None if isinstance(self.fact, Response | Delegation | Quiet) else self.fact.user

    @property
    def person(self) -> str:
        return person(self.speaker, self.user)

    @property
    def wants_answer(self) -> bool:
        return self.verdict is True or (self.cue.direct and self.verdict is not False)

    @property
    def from_machine(self) -> bool:
        return self.fact.bot if isinstance(self.fact, Message) else isinstance(self.fact, Speech)

    @property
    def needs_own_turn(self) -> bool:
        return isinstance(self.fact, Result | ApprovalRequest | Bulletin) or bool(self.consent or self.fault)

    @property
    def request(self) -> ApprovalRequest | None:
        """The request for approval that it is, or that it answers."""
        return self.fact if isinstance(self.fact, ApprovalRequest) else self.consent and self.consent[0]

    @property
    def answer(self) -> Consent | None:
        return self.consent and self.consent[1]

    def dismiss(self, cause: str) -> None:
        self.verdict, self.cause, self.consent = False, cause, None


class Reader:
    """All that it holds is worked out from the state, and only once it is asked for."""

    def __init__(self, context: Context, agent: Agent) -> None:
        self._context = context
        self._agent = agent
        self._names = (agent.name, *agent.aliases)
        self._start_over()

    def preview(self, messages: Sequence[Message]) -> dict[int, Item]:
        """The items there would be, were these messages to arrive. Nothing changes."""
        items, cues = {seq: replace(item) for seq, item in self.items().items()}, copy(self._cues)
        items = {seq: item for seq, item in items.items() if seq in self._seat.inbox}
        return items | {message.seq: self._read(message, cues) for message in messages}

    def people(self) -> set[str]:
        """Who else has spoken lately, with their names case-folded."""
        return self._cues.people()

    def label(self, item: Item) -> str:
        """What the cues and the prompt call its speaker, who may share a name with someone."""
        return self._people.label(item.speaker, item.user)

    def last_replies(self, count: int, upto: int | None = None) -> list[str]:
        speech = (each for each in self._context.state.speech(upto=upto) if not isinstance(each, Message))
        own = (each.text for each in speech if each.agent == self._agent.name)
        return [text for text, _ in zip(own, range(count), strict=False)]

    def _start_over(self) -> None:
        """After a summary the cues see only the lines that are left, just as they would after a restart."""
        state, settings = self._context.state, self._context.settings
        others = [name for name in state.seats if name != self._agent.name]
        self._cues = Cues(
            self._agent.name, aliases=self._agent.aliases, weights=settings.weights, others=others
        )
        self._seat = state.seats[self._agent.name]
        self._people = Names(state.seats)
        self._items: dict[int, Item] = {}
        self._read_upto = state.summarised_upto
        self._read_for = state.revision, dict(state.statuses)

    def items(self) -> dict[int, Item]:
        """What is in the inbox, by `seq`. It reads whatever has been said since the last call."""
        state = self._context.state
        # What "yes" means depends on which jobs are waiting for approval.
        if self._read_for != (state.revision, state.statuses):
            self._start_over()
        while self._items and (oldest := next(iter(self._items))) <= self._seat.cursor:
            del self._items[oldest]
        for seq in range(self._read_upto + 1, state.seq + 1):
            if (fact := state.recent.get(seq)) is None or fact.type == "silence":
                continue
            try:
                self._take(fact)
            except Exception as error:  # One odd line must not stop the room, now or at each reopening.
                self._items[seq] = Item(fact, "", Cue(0.0, False, ("it could not be read",)), fault=error)
        self._read_upto = state.seq
        return self._items

    def _take(self, fact: Heard) -> None:
        if isinstance(fact, Response | Delegation) and fact.agent == self._agent.name:
            was_prompted = (
                bool(fact.asker) or isinstance(fact, Delegation) or fact.by_model or bool(fact.notice)
            )
            asker = self._people.label(fact.asker, fact.user)
            self._cues.said(fact.text, fact.at, to=asker, was_prompted=was_prompted)
        elif fact.seq > self._seat.cursor:
            item = self._items[fact.seq] = self._read(fact, self._cues)
            if item.answer in (Consent.NO, Consent.CHANGED):
                for earlier in self._items.values():  # "yes", "no wait": what has not run yet must not.
                    if earlier.consent == (item.request, Consent.YES):
                        earlier.dismiss(REFUSED)
        elif isinstance(fact, Speech) and fact.text:
            marks = (fact.reply_to, fact.mentions) if isinstance(fact, Message) else (None, ())
            self._cues.skim(self._label(fact), fact.text, fact.at, reply_to=marks[0], mentions=marks[1])

    def _label(self, fact: Speech) -> str:
        return self._people.label(fact.speaker, fact.user) if isinstance(fact, Message) else fact.agent

    def _read(self, fact: Heard, cues: Cues) -> Item:
        match fact:
            case Result():
                return Item(fact, fact.asker, Cue(1.0, True, ("a delegate's result",)), True)
            case ApprovalRequest():
                return Item(fact, fact.asker, Cue(1.0, True, ("an action needs approval",)), True)
            case Message(deleted=True) | Notice(text="") | Announcement(text=""):
                return Item(fact, "", Cue(0.0, False, (WAS_DELETED,)), False)
            case Notice():
                return Item(fact, fact.asker, Cue(1.0, True, ("a notice",)), AskModel(NOTICE_NEEDS))
            case Announcement():
                return Item(fact, fact.asker, Cue(1.0, True, ("an announcement",)), True)
            case Quiet():
                return Item(fact, "", Cue(0.5, False, ("the room is quiet",)), AskModel())
            case _ if not fact.text:
                return Item(fact, speaker_of(fact), Cue(0.0, False, ("images without words",)))
            case Message():
                return self._read_message(fact, cues)
        cue = cues.hear(fact.agent, fact.text, fact.at)
        if isinstance(fact, Response) and fact.notice:
            return Item(fact, fact.agent, Cue(0.0, False, (f"{fact.agent} is passing on a notice",)), False)
        return Item(fact, fact.agent, cue)

    def _read_message(self, message: Message, cues: Cues) -> Item:
        state, speaker = self._context.state, message.speaker
        cues.group = self._context.settings.group or 0 < state.activity.group_since <= message.seq
        before = copy(cues) if state.statuses and not message.bot else None
        cue = cues.hear(
            self._label(message),
            message.text,
            message.at,
            reply_to=message.reply_to,
            mentions=message.mentions,
        )
        if message.backlog:
            return Item(message, speaker, Cue(0.0, False, ("said before the agent was there",)), False)
        if before and (consent := consent_in(message, cue, before, state, self._names)):
            return Item(
                message, speaker, Cue(1.0, True, ("answers a request for approval",)), True, "", consent
            )
        if message.aloud and self._is_told_to_stop(message):
            cue = Cue(0.0, False, (TOLD_TO_STOP,))
        return Item(message, speaker, cue)

    def _is_told_to_stop(self, message: Message) -> bool:
        """After a question of the agent's, "cancel" or "wait" may be the answer."""
        asked = any(ends_with(reply, QUESTION_MARKS) for reply in self.last_replies(1, message.seq))
        return not asked and only_halts(message.text, self._names)
