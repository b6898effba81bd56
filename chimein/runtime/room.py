"""A live room: the actor that owns a core, stores its facts and runs its effects."""

import time
from collections.abc import Awaitable, Callable, Coroutine, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import anyio
from anyio.abc import TaskGroup

from chimein.agents import Agent, keep_open
from chimein.core.commands import Command, LogFault, Prefill, Route, RunJob, Stop, Summarise, Think, Warm
from chimein.core.core import Core
from chimein.core.events import Error, Event, Fact, Message, Summary
from chimein.core.inputs import Approved, Input, JobEnded, Summarised
from chimein.core.speech.inputs import LineClosed, VoiceInput, supersedes
from chimein.engines import Engine
from chimein.errors import (
    ChimeinError,
    RoomBusyError,
    RoomClosedError,
    SecondWriterError,
    StoreError,
    cause_of,
)
from chimein.runtime import effects, memory
from chimein.runtime.messages import new_message
from chimein.runtime.readers import Readers
from chimein.runtime.recall import Recall
from chimein.runtime.subscription import Subscription
from chimein.stores import Store

MAX_WAITING_MESSAGES = 1000
MAX_WAITING_CHARACTERS = 32_000_000
STORE_RETRY_SECONDS = 1.0


@dataclass(slots=True)
class _Post:
    """A message on its way to the journal, and its sender's wait."""

    message: Message
    may_be_stored: bool
    reader: Subscription
    done: anyio.Event = field(default_factory=anyio.Event)
    error: ChimeinError | None = None


class _Stored:
    """Something that a caller may await, or may leave without a warning."""

    def __init__(self, wait: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._wait = wait

    def __await__(self) -> Generator[Any, None, None]:
        return self._wait().__await__()


class Room:
    """Get one from `Runtime.room`."""

    def __init__(
        self,
        name: str,
        core: Core,
        engine: Engine,
        journal: Store,
        tasks: TaskGroup,
        on_end: Callable[[], None],
    ) -> None:
        self.name = name
        self._core = core
        self._engine = engine
        self._journal = journal
        self._tasks = tasks
        self._on_end = on_end
        self._published = 0
        self._posts: list[_Post] = []
        # Bounded by their sources: one turn's token limit, the cap on jobs, and the check in `signal`.
        self._inputs: list[Input] = []
        self._unsaved: list[Event | Command] = []
        self._work: dict[int | str, anyio.CancelScope] = {}
        self._readers = Readers()
        self._recall = Recall(journal, name)
        self._wake = anyio.Event()
        self._stepped: anyio.Event | None = None
        self._settled = False
        self._store_error: StoreError | None = None
        self._refusal: ChimeinError | None = None
        self._ended = anyio.Event()

    @property
    def agents(self) -> list[Agent]:
        return self._core.agents

    @property
    def drafts_cheaply(self) -> bool:
        """Whether its engine keeps a prompt's cache, and charges nothing for a request that is dropped."""
        return self._engine.keeps_cache

    @property
    def closed(self) -> bool:
        return self._refusal is not None

    @property
    def backlog(self) -> int:
        """How many messages are waiting for a turn."""
        return len(self._posts) + self._core.backlog

    @property
    def idle(self) -> bool:
        """Whether no turn or job is waiting or under way."""
        return self._settled

    async def say(
        self,
        speaker: str,
        text: str,
        *,
        id: str | None = None,
        bot: bool = False,
        reply_to: str | None = None,
        mentions: Sequence[str] = (),
        frames: Sequence[str] = (),
        frame_time: float | None = None,
        reasoning: bool = False,
    ) -> Subscription:
        """Store a message, and return the room's events from it on, until its turns and jobs have settled.

        The room acts whether or not the events are read. An `id` that is already stored changes nothing,
        and gives no events. `reply_to` and `mentions` are speakers' names, and `frames` are data URIs.
        """
        if self._refusal:
            raise self._refusal
        if self.backlog >= MAX_WAITING_MESSAGES:
            raise RoomBusyError(
                f"{MAX_WAITING_MESSAGES} messages are waiting in {self.name!r}. Try again later."
            )
        message = new_message(
            self.name,
            speaker,
            text,
            id=id,
            bot=bot,
            reply_to=reply_to,
            mentions=mentions,
            frames=frames,
            frame_time=frame_time,
        )
        # A thousand small messages cannot pass the limit, so only large ones are worth adding up.
        if message.size > MAX_WAITING_CHARACTERS // MAX_WAITING_MESSAGES:
            waiting = self._core.backlog_characters + sum(post.message.size for post in self._posts)
            if waiting + message.size > MAX_WAITING_CHARACTERS:
                raise RoomBusyError(f"Too many large messages are waiting in {self.name!r}. Try again later.")
        reader = Subscription(self._journal, self.name, after=0, head=0, reasoning=reasoning)
        self._posts.append(post := _Post(message, id is not None, reader))
        self._nudge()
        await post.done.wait()
        if post.error:
            raise post.error
        return reader

    def events(self, after: int | None = None, *, reasoning: bool = False) -> Subscription:
        """Every event from now, or from after a `seq`, until the room closes."""
        after = self._published if after is None else after
        reader = Subscription(
            self._journal, self.name, after=after, head=self._published, reasoning=reasoning
        )
        self._readers.add(reader)
        if self._ended.is_set():
            reader.end()
        return reader

    def approve(self, job: str, *, by: str) -> Awaitable[None]:
        """Let a waiting job run, as if the person `by` had said yes. Await it to know that this is stored."""
        return self._answer_request(Approved(job, by), by)

    def refuse(self, job: str, *, by: str) -> Awaitable[None]:
        """The same for a no. Unlike `cancel`, it checks that the job is waiting and that `by` may answer."""
        return self._answer_request(JobEnded.cancelled(job), by)

    def _answer_request(self, answer: Approved | JobEnded, by: str) -> Awaitable[None]:
        if self._refusal:
            raise self._refusal
        self._core.check_approver(answer.job, by)
        self._post(answer)
        return _Stored(self._inputs_stored)

    def cancel(self, job: str) -> None:
        """End a job as cancelled, unless it has ended already."""
        self._post(JobEnded.cancelled(job))

    def signal(self, signal: VoiceInput) -> None:
        """Take an input that a `chimein.voice.Line` has checked. A line can always be closed."""
        if not isinstance(signal, LineClosed):
            if self._refusal:
                raise self._refusal
            if self._inputs and supersedes(signal, self._inputs[-1]):
                self._inputs.pop()
            elif max(self.backlog, len(self._inputs) // 10) >= MAX_WAITING_MESSAGES:
                raise RoomBusyError(f"Speech is arriving faster than {self.name!r} can take it.")
        self._post(signal)

    async def settled(self) -> None:
        """Wait until no turn or job is waiting or under way."""
        while not self._settled and not self._ended.is_set():
            await self._next_step()

    async def _next_step(self) -> None:
        self._stepped = self._stepped or anyio.Event()
        await self._stepped.wait()

    async def _inputs_stored(self) -> None:
        while (self._inputs or self._unsaved) and not self._ended.is_set():
            await self._next_step()
            if self._store_error:
                raise self._store_error

    async def warm(self) -> None:
        """Read the agents' prompts and load their routers now, so that the first answer comes sooner."""
        await self._read_ahead()
        for agent in self.agents:
            await effects.prepare_triage(self._engine, agent, by_markers=self._core.by_markers[agent.name])

    async def _read_ahead(self, summarised: Summarised | None = None) -> None:
        for agent in self.agents:
            await effects.warm(self._engine, self._core.prompt_ahead(agent.name, summarised))

    async def aclose(self) -> None:
        """Store what is in hand, and stop. The room can be opened again."""
        self._refusal = self._refusal or RoomClosedError(f"The room {self.name!r} is closed.")
        self._nudge()
        await self._ended.wait()

    # The actor

    async def start(self) -> None:
        facts = await self._journal.read_recent(self.name)
        self._published = facts[-1].seq if facts else 0
        self._core.resume(facts, time.time())
        self._tasks.start_soon(self._run, name=f"room {self.name}")

    async def _run(self) -> None:
        failure: ChimeinError | None = None
        async with keep_open(*self.agents):
            try:
                failure = await self._act()
            finally:
                await self._end(failure)

    async def _act(self) -> ChimeinError | None:
        """Run until the room is closed, or return what stopped it."""
        try:
            while not self._refusal:
                await self._step()
                await self._sleep()
        except SecondWriterError as error:
            return error
        except Exception as error:  # A fault in one room must not take the others down.
            effects.log_fault("room_failed", error, room=self.name)
            return RoomClosedError(f"The room {self.name!r} stopped. {cause_of(error)}")
        return None

    async def _sleep(self) -> None:
        if self._wake.is_set():
            await anyio.lowlevel.checkpoint()  # A flooded room still lets the others run.
        elif (seconds := self._seconds_to_wait()) is not None:
            with anyio.move_on_after(seconds):
                await self._wake.wait()
        else:
            await self._wake.wait()
        self._wake = anyio.Event()

    def _seconds_to_wait(self) -> float | None:
        if self._store_error:
            return STORE_RETRY_SECONDS
        deadline = self._core.deadline
        return None if deadline is None else deadline - time.time()

    async def _step(self) -> None:
        """Inputs go ahead of messages, and all waiting messages are in before a turn starts."""
        try:
            self._take_inputs()
            if self._posts:
                await self._commit(self._core.drain())
                await self._take_posts()
            await self._commit(self._core.advance(time.time()))
            self._store_error = None
        except SecondWriterError:
            raise
        except StoreError as error:
            # Messages are refused, since their senders can try again. What the core has decided is kept.
            if self._unsaved and not self._store_error:
                self._publish(Error(self.name, time.time(), text=str(error)))
            self._store_error = error
            self._refuse_posts(error)
            self._announce_step()
            return
        self._readers.end_settled(self._core.unsettled)
        self._settled = self._core.idle and not self._posts
        self._announce_step()

    def _take_inputs(self) -> None:
        inputs, self._inputs, now = self._inputs, [], time.time()
        for signal in inputs:
            self._core.handle(signal, now)

    async def _take_posts(self) -> None:
        posts, fresh = list(self._posts), dict[str, _Post]()
        for post in posts:
            id = post.message.id
            if id not in fresh and not (
                post.may_be_stored and await self._journal.find_message(self.name, id)
            ):
                post.message = replace(post.message, seq=self._core.next_seq + len(fresh))
                fresh[id] = post
        if fresh:
            await self._journal.append([post.message for post in fresh.values()])
        del self._posts[: len(posts)]
        for post in posts:
            if fresh.get(post.message.id) is post:
                post.reader.cursor = post.message.seq - 1
                self._readers.add(post.reader, following=post.message.seq)
                self._core.hear(post.message)
                self._publish(post.message)
            else:
                post.reader.end()
            post.done.set()

    async def _commit(self, outputs: list[Event | Command]) -> None:
        self._unsaved += outputs
        if not self._unsaved:
            return
        if facts := [output for output in self._unsaved if isinstance(output, Fact)]:
            await self._journal.append(facts)
        outputs, self._unsaved = self._unsaved, []
        for output in outputs:
            if isinstance(output, Event):
                self._publish(output)
            elif not self._refusal:
                self._perform(output)

    def _perform(self, effect: Command) -> None:
        match effect:
            case Think():
                self._stop("warm")  # The turn takes over the cache, as far as it has been filled.
                self._spawn(
                    id(effect), lambda: effects.think(self._engine, effect, self._post, self._recall.look_up)
                )
            case Route():
                self._spawn(id(effect), lambda: effects.route(effect, self._post))
            case RunJob():
                self._spawn(id(effect), lambda: effects.run_job(self._engine, effect, self._post))
            case Summarise():
                self._spawn(id(effect), lambda: self._summarise(effect))
            case Warm():
                self._stop("warm")
                self._spawn("warm", self._read_ahead)
            case Prefill():
                self._stop("warm")
                self._spawn("warm", lambda: effects.warm(self._engine, effect.request))
            case LogFault():
                effects.log_fault("turn_failed", effect.error, room=self.name)
            case Stop():
                self._stop(id(effect.work))

    async def _summarise(self, work: Summarise) -> None:
        done = Summarised(work.upto, await memory.remember(self._engine, work))
        if done.memory is not None:
            await self._read_ahead(done)
        self._post(done)

    def _spawn(self, key: int | str, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            with scope:
                if not scope.cancel_called:
                    await work()
            if self._work.get(key) is scope:
                del self._work[key]

        # The task's own handle would form a reference cycle with the traceback of its cancellation.
        scope = self._work[key] = anyio.CancelScope()
        self._tasks.start_soon(run, name=self.name)

    def _stop(self, key: int | str) -> None:
        if scope := self._work.pop(key, None):
            scope.cancel()

    def _post(self, signal: Input) -> None:
        self._inputs.append(signal)
        self._nudge()

    def _nudge(self) -> None:
        self._settled = False
        self._wake.set()

    def _publish(self, event: Event) -> None:
        self._published = event.seq or self._published
        self._readers.push(event)
        if isinstance(event, Summary):
            self._index_old_lines(event.upto)

    def _index_old_lines(self, upto: int) -> None:
        """Ahead of the first question that needs them, which meets any fault again and reports it."""

        async def index() -> None:
            with suppress(StoreError):
                await self._recall.catch_up(upto)

        if not self._refusal:
            self._stop("index")
            self._spawn("index", index)

    def _announce_step(self) -> None:
        if self._stepped:
            self._stepped.set()
            self._stepped = None

    def _refuse_posts(self, error: ChimeinError) -> None:
        for post in self._posts:
            post.error = error
            post.done.set()
        self._posts = []

    async def _end(self, failure: ChimeinError | None) -> None:
        self._refusal = failure or self._refusal or RoomClosedError(f"The room {self.name!r} is closed.")
        for key in list(self._work):
            self._stop(key)
        try:
            if failure is None:
                self._take_inputs()
                await self._commit(self._core.close(time.time()))
        except StoreError as error:
            failure = error
        finally:
            self._refuse_posts(self._refusal)
            self._readers.end_all(failure)
            self._ended.set()
            self._on_end()
            self._announce_step()
