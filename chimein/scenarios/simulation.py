"""A room on a virtual clock: the live rooms' core and effects, with a heap of timers in place of waiting."""

import heapq
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import anyio

from chimein.agents import Agent
from chimein.config.canned import Canned
from chimein.core.commands import Adopt, Command, Review, Route, RunJob, Summarise, Think
from chimein.core.core import Core
from chimein.core.events import Deleted, Edited, Event, Fact, Message
from chimein.core.inputs import Input, JobEnded, Summarised
from chimein.core.requests import Delete, Request
from chimein.core.settings import Settings
from chimein.core.speech.inputs import LineOpened, SpeechStarted, SpeechStopped, Transcript
from chimein.core.speech.phrases import WORD
from chimein.errors import NotFoundError
from chimein.runtime import effects
from chimein.runtime.deleting import erase_words
from chimein.runtime.recall import Recall
from chimein.scenarios.players import Player
from chimein.stores.memory import MemoryStore


class Simulation:
    def __init__(
        self,
        room: str,
        agents: Sequence[Agent],
        settings: Settings,
        player: Player,
        *,
        aloud: bool = False,
        epoch: float | None = None,
    ) -> None:
        self.name = room
        self.now = 0.0
        self.events: list[Event] = []
        """As subscribers heard them. A later deletion changes only the journal."""
        self.epoch = time.time() if epoch is None else epoch
        self._player = player
        self._new_core = partial(Core, room, agents, settings, player, self.epoch)
        self._aloud = aloud
        self._pace = settings.voice.words_per_second
        self._drafted_at = 0.0
        self._speaking_until = 0.0
        self.core = self._open_core()
        self._timers: list[tuple[float, int, Input]] = []
        self._order = count()
        self._ids: set[str] = set()
        self._stirred = False
        self._journal = MemoryStore()
        self._stored_events = 0
        self._recall = Recall(self._journal, room)

    def hear(self, message: Message, *, keep_id: bool) -> None:
        """Messages wait for the clock to run, so that those said together make one turn."""
        seq = self.core.next_seq
        if keep_id:
            if message.id in self._ids:
                return
            self._ids.add(message.id)
        # A random id would make each run's output differ.
        message = replace(message, at=self.now, seq=seq, id=message.id if keep_id else f"message-{seq}")
        self.core.hear(message)
        self.events.append(message)
        self._stirred = True

    async def message(self, id: str) -> Message:
        """As it reads now."""
        await self._store()
        if (found := await self._recall.find(id)) is None or found.deleted:
            raise NotFoundError(f"No message with the id {id!r:.60} has been said, or it has been deleted.")
        return found

    async def request(self, request: Request) -> None:
        """As with messages, the room acts on it once the clock runs."""
        if isinstance(request, Delete):
            self.core.stop_answering(request.message.id)
            await self._give_out(self.core.drain())
        self.events.append(fact := self.core.fact_for(request, self.now))
        self.core.hear(fact)
        if isinstance(fact, Edited | Deleted):
            self._recall.forget(fact.of)
        if isinstance(fact, Deleted):
            await self._store()
            await erase_words(self._journal, fact)
            self.core.reload(await self._journal.read_recent(self.name))
        await self._give_out(self.core.drain())
        self._stirred = True

    def speak(self, speaker: str, text: str, seconds: float | None) -> float:
        """Start someone talking, and return when they will stop."""
        ends = [word.end() for word in WORD.finditer(text)]
        seconds = max(len(ends), 1) / self._pace if seconds is None else seconds
        self._schedule(0, SpeechStarted(speaker))
        for place, end in enumerate(ends[:-1], 1):
            self._schedule(seconds * place / len(ends), Transcript(speaker, text[:end], final=False))
        self._schedule(seconds, Transcript(speaker, text, final=True))
        self._schedule(seconds, SpeechStopped(speaker))
        self._speaking_until = max(self._speaking_until, until := exact(self.now + seconds))
        return until

    def cancel(self, job: str) -> None:
        self._schedule(0, JobEnded.cancelled(job))

    async def restart(self, *, clean: bool) -> None:
        if clean:
            self.events += [output for output in self.core.close(self.now) if isinstance(output, Event)]
        await self._store()
        self._timers.clear()
        self.core = self._open_core()
        self.core.resume(await self._journal.read_recent(self.name), self.now)
        self._stirred = True
        await self.tick(self.now)  # What reopening decides is numbered ahead of the next message.

    async def tick(self, until: float | None = None) -> bool:
        """Do all that happens at the next moment. If there is none by `until`, go there and return False."""
        due = self._next_moment()
        if due is None or (until is not None and exact(due) > exact(until)):
            self.now = max(self.now, until or 0)
            return False
        self.now = max(self.now, due)
        while (due := self._next_moment()) is not None and due <= self.now:
            self._stirred = False
            while self._timers and self._timers[0][0] <= self.now:
                self.core.handle(heapq.heappop(self._timers)[2], self.now)
            await self._give_out(self.core.advance(self.now))
        return True

    @property
    def settled(self) -> bool:
        return self.core.idle and not self._stirred and self.now >= self._speaking_until

    def _open_core(self) -> Core:
        core = self._new_core()
        if self._aloud:
            core.handle(LineOpened(), self.now)
        return core

    def _next_moment(self) -> float | None:
        if self._player.fault:
            return None
        times = [
            self.now if self._stirred else None,
            self.core.deadline,
            *(at for at, *_ in self._timers[:1]),
        ]
        return min((at for at in times if at is not None), default=None)

    async def _give_out(self, outputs: Sequence[Event | Command]) -> None:
        for output in outputs:
            if isinstance(output, Event):
                self.events.append(output)
            else:
                await self._perform(output)

    async def _store(self) -> None:
        """Only when the journal is to be read, since most runs never need it."""
        new, self._stored_events = self.events[self._stored_events :], len(self.events)
        await self._journal.append([event for event in new if isinstance(event, Fact)])

    async def _perform(self, effect: Command) -> None:
        """Stopping needs no work here: the core ignores what arrives for a turn or job that is over."""
        self._player.spent = 0.0
        match effect:
            case Think(tentative=True):
                # It is played only if it is kept, so that a script need not list the drafts that are not.
                self._drafted_at = self.now
            case Adopt():
                self._player.spent = self._drafted_at - self.now
                await self._player.think(effect.work, self._post, self._look_up)
            case Think():
                await self._player.think(effect, self._post, self._look_up)
            case Route():
                await self._player.route(effect, self._post)
            case RunJob():
                await self._run_job(effect)
            case Review():
                await effects.review(effect, self._post)
            case Summarise():
                await self._store()
                whole = await self._recall.reread(effect) if effect.reread else effect
                self._post(Summarised(effect.upto, await self._player.remember(whole), effect.number))

    async def _look_up(self, question: str, upto: int) -> list[Message]:
        await self._store()
        return await self._recall.look_up(question, upto)

    async def _run_job(self, work: RunJob) -> None:
        if isinstance(work.delegate.function, Canned):
            canned = next(work.delegate.function.answers)
            self._player.spent = canned.takes
            work = replace(work, delegate=replace(work.delegate, function=canned.give))
            await effects.run_job(self._player, work, self._post)
            return
        # Real code that hangs is left behind, and then times out on the virtual clock as well.
        with anyio.move_on_after(work.delegate.timeout):
            await effects.run_job(self._player, work, self._post)

    def _post(self, signal: Input) -> None:
        self._schedule(max(self._player.spent, 0), signal)

    def _schedule(self, delay: float, signal: Input) -> None:
        heapq.heappush(self._timers, (exact(self.now + delay), next(self._order), signal))


def exact(seconds: float) -> float:
    """To the microsecond, so that waits of 0.1 and 0.2 end together with one of 0.3."""
    return round(seconds, 6)
