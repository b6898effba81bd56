"""The conversation as one agent's model reads it. Only the runtime's own lines begin with a bracket."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

from chimein.actions import DELEGATION, RESPONSE, SILENCE
from chimein.agents.agent import Agent
from chimein.agents.instructions import PromptLine, chat_message, preamble
from chimein.agents.replies import HAS_READ
from chimein.agents.times import Clock
from chimein.core.context import Context
from chimein.core.events import (
    Announcement,
    ApprovalRequest,
    Delegation,
    Heard,
    Message,
    Notice,
    Quiet,
    Response,
    Result,
    Silence,
)
from chimein.core.names import Names
from chimein.core.state import shorten
from chimein.engines.base import Request
from chimein.prompts.escaping import clip, defuse_markers, quote, quote_name
from chimein.prompts.template import ChatMessage

MAX_RESULT_CHARACTERS = 4000
ALOUD = "You are speaking aloud, so use plain spoken sentences, with no lists, markdown, links or emoji."

_HAS_READ = PromptLine("assistant", HAS_READ)

_ROLE, _FRAMES = attrgetter("role"), attrgetter("frames")


def told_plainly(news: Result | Notice) -> str:
    """What people and the model may know of it. Format 1 stored the text of a crash."""
    if isinstance(news, Result) and news.outcome == "crashed":
        return f"{news.to} stopped with an error."
    return clip(news.text, MAX_RESULT_CHARACTERS)


class Prompter:
    """It keeps what it has built, so that a turn costs only the lines that are new."""

    def __init__(self, context: Context, agent: Agent, *, by_markers: bool) -> None:
        self._context = context
        self._agent = agent
        self._by_markers = by_markers
        self._built_for: object = None
        self._today = date.min
        self._count = 0
        """How much of the seat's history is in `_closed` and `_open`."""
        self._closed: list[ChatMessage] = []
        """The messages that can no longer change."""
        self._open: list[PromptLine] = []
        self._clock = ""
        """The last time that the prompt has given."""
        self._names = Names(self._context.state.seats)

    def messages(
        self, new: Sequence[Heard], after: int, memory: Sequence[str], cut: int, asked_at: int = 0
    ) -> list[ChatMessage]:
        """The `memory` of all up to `cut`, the lines that follow `after`, and the `new` facts.

        `asked_at` is the `seq` at which the question begins, if the turn is for one.
        """
        state, history = self._context.state, self._context.state.seats[self._agent.name].history
        self._today = self._time(self._context.now)[0]
        if self._built_for != (
            wanted := (state.revision, after, cut, self._today, self._context.aloud, memory)
        ):
            self._built_for = wanted
            self._begin([*memory, *state.lasting_requests(cut)], has_gap=after > cut)
        for seq in history[self._count :]:
            if seq > after:
                self._add(state.recent[seq])
        self._count = len(history)
        kept, self._names = (self._clock, self._names), self._names.copy()
        added = [
            (fact.seq, line) for fact in new if fact.seq > after and (line := self._line(fact, whole=True))
        ]
        self._clock, self._names = kept
        chat = [*self._open, *(line for seq, line in added if seq < asked_at)]
        asked = [line for seq, line in added if seq >= asked_at]
        if asked_at and asked and chat and chat[-1].role == "user":
            chat.append(_HAS_READ)
        lines = _with_newest_frames(chat + asked, self._context.settings.max_frames)
        return self._closed + _merged(lines)

    def _begin(self, notes: Sequence[str], *, has_gap: bool) -> None:
        rules = [self._context.state.configured.instructions, ALOUD * self._context.aloud]
        room_rules = "\n".join(filter(None, rules))
        self._closed, opening = preamble(self._agent, self._by_markers, self._today, room_rules)
        self._names = Names(self._context.state.seats)
        texts = [*opening, *(f"[Notes on the earlier conversation] {quote(note)}" for note in notes)]
        texts += ["[Some earlier lines are left out here.]"] * has_gap
        self._open, self._count, self._clock = [PromptLine("user", text) for text in texts], 0, ""

    def _add(self, fact: Heard | Silence) -> None:
        if (line := self._line(fact)) is None:
            return
        if line.role == "assistant" and not self._open:
            return  # Its question has left the prompt, and many templates refuse to begin with an answer.
        # Images may yet be dropped, so the messages from the first one on stay open.
        follows_answer = line.role == "user" and self._open and self._open[-1].role != "user"
        if follows_answer and not any(map(_FRAMES, self._open)):
            self._closed, self._open = self._closed + _merged(self._open), []
        self._open.append(line)

    def _line(self, fact: Heard | Silence, *, whole: bool = False) -> PromptLine | None:
        """Unless `whole`, a huge message is shortened, since it would crowd out every later prompt."""
        match fact:
            case Message(deleted=True) | Notice(text="") | Announcement():
                return None
            case Message():
                return self._message(fact, whole)
            case Silence():
                return PromptLine("assistant", SILENCE) if self._by_markers else None
            case Response() | Delegation() if fact.agent == self._agent.name:
                return self._own_line(fact)
            case Response() | Delegation():
                text = f"{quote_name(fact.agent)}: {quote(fact.text)}" if fact.text else ""
            case Quiet():
                text = f"[Nobody has spoken for {fact.seconds:g} seconds. You may check in.]"
                text += "" if self._by_markers else " [If there is nothing useful to say, write [silence].]"
            case Notice():
                text = f"[Notice] {quote(told_plainly(fact))}\n"
                text += f"[{quote_name(self._agent.name)}, pass this notice on to the chat in one sentence.]"
            case ApprovalRequest():
                text = f"[Not done, and waiting for approval: {quote(fact.action)}]"
            case Result():
                text = _result_text(fact)
        return PromptLine("user", text) if text else None

    def _message(self, message: Message, whole: bool) -> PromptLine:
        words = message.text if whole else shorten(message.text, self._context.state.longest_line)
        namesake = " (a person)" if message.speaker.casefold() == self._agent.name.casefold() else ""
        is_new, name = not self._names.knows(message.user), quote_name(self._names.shown(message))
        text = f"{name}{namesake}: {quote(words)}" if words else ""
        if is_new and not namesake and name != (taken := quote_name(message.speaker)):
            text = f"[{name} is a different person from {taken}.]\n{text}".rstrip()
        if message.frame_time is not None:
            text = f"{text}\n<{message.frame_time:.1f} seconds>".lstrip()
        if not self._by_markers:
            day, clock = self._time(message.at)
            clock += "" if day == self._today else f" on {day:%d %B}"
            if clock != self._clock:
                text, self._clock = f"[The time is {clock}]\n{text}".rstrip(), clock
        return PromptLine("user", text, message.frames)

    def _own_line(self, fact: Response | Delegation) -> PromptLine | None:
        """What the model wrote appears as it wrote it, so that the engine's cache still matches."""
        if isinstance(fact, Delegation) and self._by_markers:
            return PromptLine(
                "assistant",
                f"{RESPONSE} {fact.text}".rstrip() + f" {DELEGATION} {defuse_markers(fact.question)}",
            )
        # A small model would copy the runtime's stock phrases, and ask for approval of what it cannot do.
        if isinstance(fact, Delegation):
            return PromptLine("user", f"[That went to {quote(fact.to or 'a helper')}.]")
        if fact.notice and not fact.by_model:
            return PromptLine("user", f"[You announced] {quote(clip(fact.text, MAX_RESULT_CHARACTERS))}")
        is_stock = not fact.by_model and not isinstance(self._context.state.recent.get(fact.upto), Result)
        if not fact.text or (is_stock and fact.asker):
            return None
        return PromptLine("assistant", f"{RESPONSE} {fact.text}" if self._by_markers else fact.text)

    def _time(self, at: float) -> tuple[date, str]:
        context = self._context
        return _day_and_clock((context.epoch + at) // 60, context.timezone)


@lru_cache(maxsize=256)
def _day_and_clock(minute: float, timezone: str | None) -> tuple[date, str]:
    time = Clock(timezone=timezone).local(minute * 60)
    return time.date(), f"{time:%H:%M}"


def with_note(request: Request, note: str) -> Request:
    """A note for this turn alone goes just before the last line. The cached prompt before it still serves,
    and a small model answers that line, where it would repeat a note that came last."""
    if not note:
        return request
    *earlier, last = request.messages
    if isinstance(content := last["content"], str):
        # The later lines of a message are indented, so a line that is not begins a message.
        start = max((found.end() for found in re.finditer(r"\n(?! )", content)), default=0)
        content = f"{content[:start]}{note}\n{content[start:]}"
    else:
        content = [*content, {"type": "text", "text": note}]
    return replace(request, messages=[*earlier, {**last, "content": content}])


def _result_text(result: Result) -> str:
    asker, question = " and ".join(map(quote_name, (result.asker, *result.also_for))), quote(result.question)
    if not result.is_news:
        return f"[No helper can take this, and nothing was done. Answer it yourself.]\n{asker}: {question}"
    heading = "Result" if result.ok else "Failure"
    return f"[{heading} for {asker}, who asked: {question}] {quote(told_plainly(result))}"


def _merged(lines: Sequence[PromptLine]) -> list[ChatMessage]:
    """Roles have to alternate for many templates, so neighbouring lines of one role share a message."""
    return [chat_message(list(run)) for _, run in groupby(lines, key=_ROLE)]


def _with_newest_frames(lines: list[PromptLine], max_frames: int) -> list[PromptLine]:
    if not any(map(_FRAMES, lines)):
        return lines
    excess, kept = max(sum([len(line.frames) for line in lines]) - max_frames, 0), []
    for line in lines:
        if dropped := min(excess, len(line.frames)):
            line = PromptLine(line.role, line.text or "[An image]", line.frames[dropped:])
        kept.append(line)
        excess -= dropped
    return kept
