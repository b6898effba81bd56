"""A room as a JoyVL client sees it: a standing query, a frame clock, and one action for each request."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import anyio
from starlette.exceptions import HTTPException

from chimein.actions import Action, ActionKind
from chimein.agents import Agent
from chimein.core import policy
from chimein.core.events import (
    Decision,
    Delegation,
    Delta,
    Error,
    Fact,
    Message,
    Response,
    Result,
    Silence,
    Summary,
)
from chimein.errors import EngineError
from chimein.runtime.host import Runtime
from chimein.runtime.replay import read_all
from chimein.runtime.room import Room
from chimein.stores import PAGE, Store

FRAME_SECONDS = 1.0
MAX_UNREPORTED_JOBS = 64
PATIENCE_SECONDS = 5.0
"""How long a question may go without a reply before the next one is let in."""

PERSONAS = {
    "default": "",
    "silent": "Answer everything yourself. Never delegate.",
    "talkative": "Speak up unasked whenever something new or unusual happens, but tell each thing once.",
}


def with_persona(agent: Agent, persona: str) -> Agent:
    return replace(
        agent,
        instructions=f"{agent.instructions}\n{PERSONAS[persona]}".strip(),
        delegates=() if persona == "silent" else agent.delegates,
    )


@dataclass(frozen=True, slots=True)
class Reply:
    action: Action
    job: Delegation | Result | None
    used_model: bool
    cut: bool


class Session:
    """Agents also speak between requests, when a result arrives. The next reply carries that speech."""

    def __init__(self, room_policy: policy.Policy, journal: Store) -> None:
        self.query: Message | None = None
        self.frame_count = 0
        self.summary: Summary | None = None
        self.summary_count = 0
        self._room_policy = room_policy
        self._journal = journal
        self._asked = False
        self._in_line = anyio.Lock(fast_acquire=True)
        self._asking: anyio.Event | None = None
        """Stands for the latest question that has been let in, until its request has a reply."""
        self._cursor = 0
        self._last_turns: dict[str, Decision | Error | None] = {}
        self._turns: list[Decision] = []
        self._draft = ""
        self._jobs: deque[Delegation | Result] = deque(maxlen=MAX_UNREPORTED_JOBS)
        self._reading = anyio.Lock(fast_acquire=True)

    @classmethod
    async def restore(cls, runtime: Runtime, name: str, settings: Mapping[str, Any]) -> Self:
        """Pick up from the end of the journal. The query is there, since it is restated as it ages."""
        session = cls(replace(runtime.settings, **settings).policy, runtime.journal)
        after = max(await runtime.journal.last_seq(name) - PAGE, 0)
        unanswered = 0
        async for fact in read_all(runtime.journal, name, after):
            session._note(fact)
            if isinstance(fact, Message):
                unanswered = session._cursor = fact.seq
            elif unanswered and isinstance(fact, Decision | Error) and fact.upto >= unanswered:
                unanswered, session._cursor = 0, fact.seq  # The client has had everything up to here.
        return session

    def attach(self, room: Room) -> None:
        self._events = room.events(self._cursor)
        self._last_turns = {agent.name: None for agent in room.agents}

    def decide(self, situation: policy.Situation) -> bool | policy.AskModel:
        """The room's policy. Only a model can tell whether a frame meets the query."""
        self._asked = self._asked or bool(situation.text)
        if not self._asked:
            return False
        return policy.model(situation) if self.frame_count else self._room_policy(situation)

    async def catch_up(self, room: Room) -> None:
        """Read what has been stored since the last reply, unless another request is reading."""
        if not self._reading.locked():
            async with self._reading:
                while self._events.cursor < room.events().cursor:
                    await self._read()

    def is_question(self, speaker: str, text: str, frames: Sequence[str]) -> bool:
        """Whether a line has words of its own. With frames, clients may repeat the standing query."""
        query = self.query
        return bool(text) and not (frames and query and (speaker, text) == (query.speaker, query.text))

    @asynccontextmanager
    async def turn_to_ask(self, is_question: bool) -> AsyncIterator[anyio.Event | None]:
        """Let questions in one at a time, since the room would give those that overlap a single answer.

        Pass what this yields to `reply`.
        """
        if not is_question:
            yield None
            return
        async with self._in_line:
            if self._asking:
                with anyio.move_on_after(PATIENCE_SECONDS):
                    await self._asking.wait()
            self._asking = mine = anyio.Event()
        try:
            yield mine
        finally:
            mine.set()
            if self._asking is mine:
                self._asking = None

    def prepare(self, speaker: str, text: str, frames: Sequence[str]) -> dict[str, Any]:
        """The arguments of `Room.say`. The query is said once, and again once it has been summarised."""
        if not frames:
            return {"speaker": speaker, "text": text}
        if (query := self.query) and not self.is_question(speaker, text, frames):
            summarised = self.summary and self.summary.upto >= query.seq
            stale = summarised or self._events.cursor - query.seq > PAGE // 2
            speaker, text = (query.speaker, query.text) if stale else (speaker, "")
        frame_time = self.frame_count * FRAME_SECONDS
        self.frame_count += len(frames)
        return {"speaker": speaker, "text": text, "frames": frames, "frame_time": frame_time}

    async def reply(
        self, seq: int, asking: anyio.Event | None, speak: Callable[[str], Awaitable[None]] | None = None
    ) -> Reply:
        """Wait until each agent has dealt with the message `seq`. `speak` gets the speech so far."""

        def later_question() -> int:
            """Its `seq`, or 0 if no other request is waiting with one."""
            is_waiting = self._asking is not None and self._asking is not asking
            return self.query.seq if is_waiting and self.query and self.query.seq > seq else 0

        async with self._reading:
            has_spoken = False
            while not all(turn and turn.upto >= seq for turn in self._last_turns.values()):
                await self._read()
                if speak and self._speech and (has_spoken or not later_question()):
                    has_spoken = True
                    await speak(self._speech)
            await self._raise_if_failed()
            if not has_spoken and any(0 < later_question() <= turn.upto for turn in self._turns):
                return Reply(Action(ActionKind.SILENCE, ""), None, used_model=False, cut=False)
            return self._conclude()

    async def _raise_if_failed(self) -> None:
        """A reply that the model broke off is stored as far as it got, and its error comes right after it."""
        for agent, turn in self._last_turns.items():
            if isinstance(turn, Response) and turn.cut:
                match await self._journal.read(turn.room, turn.seq, 1):
                    case [Error() as error] if (error.agent, error.upto) == (agent, turn.upto):
                        self._last_turns[agent] = error
                        self._turns = [each for each in self._turns if each is not turn]
        for turn in self._last_turns.values():
            if isinstance(turn, Error):
                raise EngineError(turn.text)

    @property
    def _speech(self) -> str:
        said = [turn.text for turn in self._turns if isinstance(turn, Response | Delegation)]
        return " ".join(filter(None, [*said, self._draft]))

    async def _read(self) -> None:
        match event := await anext(self._events, None):
            case None:
                # Not 503, which OpenAI's clients would answer by sending the message again.
                raise HTTPException(410, "The session was reset or closed before it could reply.")
            case Delta():
                self._draft += event.text
            case Decision() | Error() if event.agent in self._last_turns:
                self._last_turns[event.agent] = event
                if isinstance(event, Decision):
                    self._turns.append(event)
                if isinstance(event, Response | Delegation):
                    self._draft = ""
            case Message() | Summary():
                self._note(event)
        if isinstance(event, Delegation | Result):
            self._jobs.append(event)

    def _note(self, fact: Fact) -> None:
        if isinstance(fact, Summary) and not (self.summary and self.summary.seq >= fact.seq):
            self.summary, self.summary_count = fact, self.summary_count + 1
        elif isinstance(fact, Message):
            if fact.text:
                self.query, self._asked = replace(fact, frames=()), True
            if fact.frame_time is not None:
                seen = round(fact.frame_time / FRAME_SECONDS) + len(fact.frames)
                self.frame_count = max(self.frame_count, seen)

    def _conclude(self) -> Reply:
        text, turns, self._turns = self._speech, self._turns, []
        started = next((turn for turn in reversed(turns) if isinstance(turn, Delegation)), None)
        if started:
            action = Action(ActionKind.DELEGATE, text, started.question)
        else:
            spoke = any(isinstance(turn, Response) for turn in turns)
            action = Action(ActionKind.RESPONSE if spoke else ActionKind.SILENCE, text)
        # A reply has room for one job's news, so the rest waits for later replies.
        job = started if started in self._jobs else next(iter(self._jobs), None)
        if job:
            self._jobs.remove(job)
        return Reply(
            action,
            job,
            used_model=any(not isinstance(turn, Silence) or turn.by_model for turn in turns),
            cut=any(isinstance(turn, Response) and turn.cut for turn in turns),
        )
