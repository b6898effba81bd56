"""The room as one agent sees it: what it has dealt with, and what is still waiting for it."""

from collections import deque
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

from chimein.agents.agent import Agent
from chimein.core import prompt
from chimein.core.cues import Cue, Cues
from chimein.core.events import Delegation, Message, Quiet, Response, Result, Silence
from chimein.core.policy import AskModel, Situation
from chimein.core.prompt import Heard, Line
from chimein.core.settings import Settings
from chimein.core.speech.overlap import only_halts
from chimein.core.speech.words import QUESTION_MARKS, ends_with
from chimein.errors import InputError
from chimein.prompts.escaping import clip

# An asker's very next message is read with their question, unless it is less likely than this to be ours.
CONTINUATION = 0.05
REMEMBERED_REPLIES = 3
TOLD_TO_STOP = "told to stop"


@dataclass(slots=True)
class Item:
    """Something that the agent has yet to deal with."""

    fact: Heard
    line: Line
    speaker: str
    cue: Cue
    origins: frozenset[int]
    """The messages that led to it, whose senders may be waiting for it to settle."""
    verdict: bool | AskModel | None = None
    cause: str = ""
    """Why the verdict is silence, if not for the cue's first reason."""

    @property
    def wants_answer(self) -> bool:
        return self.verdict is True or (self.cue.direct and self.verdict is not False)

    @property
    def from_machine(self) -> bool:
        return isinstance(self.fact, Response | Delegation) or (
            isinstance(self.fact, Message) and self.fact.bot
        )


@dataclass(frozen=True, slots=True)
class Batch:
    """The items that one turn takes. `lead` is the one that it answers or, for a silence, the last."""

    items: Sequence[Item]
    lead: Item

    @property
    def upto(self) -> int:
        return self.items[-1].fact.seq

    @property
    def origins(self) -> frozenset[int]:
        return frozenset().union(*[item.origins for item in self.items])


class Seat:
    """A view that facts rebuild. `lines` are in the order that the agent dealt with them, so that each
    answer follows its question and the prompt only ever grows at its end."""

    def __init__(self, agent: Agent, others: Sequence[str], settings: Settings, longest_line: int) -> None:
        self.agent = agent
        self.names = (agent.name, *agent.aliases)
        self.talkativeness = settings.talkativeness if agent.talkativeness is None else agent.talkativeness
        self.inbox: deque[Item] = deque()
        self.lines: list[Line] = []
        self.prompter = prompt.Prompter(agent, settings.max_frames)
        self.replies: tuple[str, ...] = ()
        self.check_ins: tuple[float, ...] = ()
        self.cursor: int | None = None
        self.unread_tokens = 0
        """How much of `lines` the engine has not been shown."""
        self._settings = settings
        self._longest_line = longest_line
        self._cues = Cues(
            agent.name, aliases=agent.aliases, weights=settings.weights, others=others, group=settings.group
        )

    def hear(self, fact: Heard, origins: frozenset[int]) -> Item:
        verdict: bool | AskModel | None = None
        match fact:
            case Message():
                speaker, cue = fact.speaker, self._cue_for(fact)
            case Response() | Delegation():
                speaker, cue = fact.agent, self._cues.hear(fact.agent, fact.text, fact.at)
            case Result():
                speaker, cue, verdict = fact.asker, Cue(1.0, True, ("a delegate's result",)), True
            case Quiet():
                speaker, cue, verdict = "", Cue(0.5, False, ("the room is quiet",)), AskModel()
                self.check_ins = (*(at for at in self.check_ins if at > fact.at - 3600), fact.at)
        item = Item(fact, prompt.heard_line(fact, self.agent.name), speaker, cue, origins, verdict)
        self.inbox.append(item)
        return item

    def deal_with(self, upto: int) -> None:
        """Move the inbox, up to a `seq`, into the history."""
        self.cursor = upto
        while self.inbox and self.inbox[0].fact.seq <= upto:
            line = self.inbox.popleft().line
            if len(line.text) > self._longest_line:  # One huge message would crowd out every later prompt.
                line = line._replace(text=clip(line.text, self._longest_line))
            self.lines.append(line)
            self.unread_tokens += prompt.estimate_tokens(line.text)

    def act(self, fact: Silence | Response | Delegation) -> None:
        self.deal_with(fact.upto)
        if isinstance(fact, Silence) and not fact.by_model:
            return
        self.lines.append(prompt.own_line(fact))
        self.unread_tokens = 0
        if not isinstance(fact, Silence):
            self._cues.said(fact.text, fact.at)
            self.replies = (*self.replies[1 - REMEMBERED_REPLIES :], fact.text)

    def amend(self, speech: Response | Delegation) -> None:
        """Put what was heard of an agent's speech in place of all of it."""
        own = speech.agent == self.agent.name
        line = prompt.own_line(speech) if own else prompt.heard_line(speech, self.agent.name)
        kept = bool(speech.text) or (own and isinstance(speech, Delegation))
        self.lines = [
            line if old.seq == speech.seq else old for old in self.lines if kept or old.seq != speech.seq
        ]
        for item in self.inbox:
            if item.fact.seq == speech.seq:
                item.fact, item.line = speech, line
                self.dismiss(item, f"{speech.agent} was interrupted")
        if own:
            self.replies = (*self.replies[:-1], speech.text)

    def forget(self, upto: int) -> None:
        """Late answers outlast their questions, and so may come to stand together as one message."""
        self.lines = [line for line in self.lines if line.seq > upto]
        self.prompter = prompt.Prompter(self.agent, self._settings.max_frames)

    def preview(self, messages: Sequence[Message]) -> Batch | None:
        """The next batch, were these messages to arrive. The seat stays as it is."""
        twin = copy(self)
        twin.inbox, twin._cues = deque(map(replace, self.inbox)), copy(self._cues)
        for message in messages:
            twin.hear(message, frozenset())
        return twin.next_batch()

    def dismiss(self, item: Item, cause: str) -> None:
        item.verdict, item.cause = False, cause

    def next_batch(self) -> Batch | None:
        """One asker, or one result, to a turn, so that everyone gets their own answer."""
        items: list[Item] = []
        lead, end = None, 0
        for item in self.inbox:
            self._judge(item)
            is_result = isinstance(item.fact, Result)
            asked = lead is not None and lead.wants_answer
            if lead and (is_result or (asked and item.wants_answer and item.speaker != lead.speaker)):
                break
            items.append(item)
            if is_result:
                return Batch(items, item)
            if lead is None or not asked:
                if item.verdict is not False:
                    lead, end = item, len(items)
            elif item.speaker == lead.speaker and (
                item.verdict is not False or (len(items) == end + 1 and item.cue.p >= CONTINUATION)
            ):
                end = len(items)
        if lead:
            return Batch(items[:end], lead)
        return Batch(items, items[-1]) if items else None

    def _cue_for(self, message: Message) -> Cue:
        if not message.text:
            return Cue(0.0, False, ("images without words",))
        cue = self._cues.hear(
            message.speaker, message.text, message.at, reply_to=message.reply_to, mentions=message.mentions
        )
        is_halt = message.aloud and self._is_told_to_stop(message.text)
        return Cue(0.0, False, (TOLD_TO_STOP,)) if is_halt else cue

    def _is_told_to_stop(self, text: str) -> bool:
        """After a question of the agent's, "cancel" or "wait" may be the answer."""
        asked = bool(self.replies) and ends_with(self.replies[-1], QUESTION_MARKS)
        return not asked and only_halts(text, self.names)

    def _judge(self, item: Item) -> None:
        if item.verdict is not None:
            return
        assert not isinstance(item.fact, Quiet)
        situation = Situation(self.agent.name, item.speaker, item.fact.text, item.cue, self.talkativeness)
        self.dismiss(item, "the policy failed")  # It stands if the policy raises.
        verdict = self._settings.policy(situation)
        if not isinstance(verdict, bool | AskModel):
            raise InputError(f"a policy returns True, False or AskModel(), not {verdict!r}")
        # A cue that leans towards speaking has only reasons to speak.
        item.verdict, item.cause = verdict, "the policy chose silence" if item.cue.p >= 0.5 else ""
