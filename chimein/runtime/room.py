"""A live room, as programs use it. Its actor does the work."""

from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping, Sequence
from typing import Any

from anyio.abc import TaskGroup

from chimein.agents import Agent
from chimein.agents.agent import check_name, checked_text
from chimein.agents.times import Duration, Moment
from chimein.core import requests
from chimein.core.core import Core
from chimein.core.events import ApprovalRequest, Configured, Delegation, Message, Scheduled
from chimein.core.inputs import Approved, JobEnded
from chimein.core.speech.control import WaitsFor
from chimein.core.speech.inputs import LineClosed, VoiceInput, supersedes
from chimein.engines import Engine
from chimein.errors import NotFoundError, RoomBusyError
from chimein.runtime import effects
from chimein.runtime.actor import Actor, MakeRequest, Post
from chimein.runtime.messages import MAX_MESSAGE_CHARACTERS, checked_mentions, new_message
from chimein.runtime.subscription import Subscription
from chimein.stores import Store

MAX_WAITING_MESSAGES = 1000
MAX_WAITING_CHARACTERS = 32_000_000
_UNCHANGED: Any = object()


class _Stored:
    """Something that a caller may await, or may leave without a warning."""

    def __init__(self, wait: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._wait = wait

    def __await__(self) -> Generator[Any]:
        return self._wait().__await__()


class Room:
    """Get one from `Runtime.room`. Each call that changes it returns once the change is stored."""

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
        self.engine = engine
        self._core = core
        self._journal = journal
        self._tasks = tasks
        self._actor = Actor(name, core, engine, journal, tasks, on_end)

    @property
    def agents(self) -> list[Agent]:
        return self._core.agents

    @property
    def drafts_cheaply(self) -> bool:
        """Whether its engine keeps a prompt's cache, and charges nothing for a request that is dropped."""
        return self.engine.keeps_cache

    @property
    def closed(self) -> bool:
        return self._actor.refusal is not None

    @property
    def backlog(self) -> int:
        """How many messages are waiting for a turn."""
        return len(self._actor.posts) + self._core.backlog

    @property
    def idle(self) -> bool:
        """Whether no turn or job is waiting or under way."""
        return self._actor.is_settled

    @property
    def waits_for(self) -> WaitsFor:
        """What keeps a spoken turn open: a model's verdict on whether it has ended, or the people."""
        return self._core.waits_for

    @property
    def thinking(self) -> tuple[str, ...]:
        """The agents that will soon speak: they are answering someone, or have a job running."""
        return self._core.thinking

    @property
    def jobs(self) -> list[tuple[Delegation, ApprovalRequest | None]]:
        """The open jobs, each with the approval that it is waiting for, if any."""
        return self._core.jobs

    @property
    def configuration(self) -> Configured:
        return self._core.configured

    # Messages

    async def say(
        self,
        speaker: str,
        text: str,
        *,
        id: str | None = None,
        user: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        bot: bool = False,
        reply_to: str | None = None,
        mentions: Sequence[str] = (),
        frames: Sequence[str] = (),
        frame_time: float | None = None,
        backlog: bool = False,
        at: float | None = None,
        reasoning: bool = False,
    ) -> Subscription:
        """Store a message, and return the room's events from it on, until its turns and jobs have settled.

        The room acts whether or not the events are read. An `id` that is already stored changes nothing,
        and gives no events. `reply_to` and `mentions` are speakers' names, and `frames` are data URIs.
        A `backlog` message was said earlier, at the Unix time `at`, and is read but never answered.
        """
        self._check_room_for_more()
        message = new_message(
            self.name,
            speaker,
            text,
            id=id,
            user=user,
            metadata=metadata,
            bot=bot,
            reply_to=reply_to,
            mentions=mentions,
            frames=frames,
            frame_time=frame_time,
            backlog=backlog,
            at=at,
        )
        # A thousand small messages cannot pass the limit, so only large ones are worth adding up.
        if message.size > MAX_WAITING_CHARACTERS // MAX_WAITING_MESSAGES:
            posted = sum(post.what.size for post in self._actor.posts if isinstance(post.what, Message))
            if self._core.backlog_characters + posted + message.size > MAX_WAITING_CHARACTERS:
                raise RoomBusyError(f"Too many large messages are waiting in {self.name!r}. Try again later.")
        return await self._follow(message, may_be_stored=id is not None, reasoning=reasoning)

    async def message(self, id: str) -> Message:
        """A message as it now reads."""
        check_name("A message's id", id)
        found = self._core.recent_message(id) or await self._actor.recall.find(id)
        if found is None or found.deleted:
            raise NotFoundError(f"The room {self.name!r} has no message {id!r}.")
        return found

    async def edit(self, id: str, text: str, *, mentions: Sequence[str] | None = None) -> Subscription:
        """Change a message's text. An agent that had passed it over answers if the new text calls it."""
        self._check_room_for_more()
        text = checked_text("A message", text, MAX_MESSAGE_CHARACTERS)
        chosen = None if mentions is None else checked_mentions(mentions)

        async def request() -> requests.Edit | None:
            old = await self.message(id)
            is_same = old.text == text and chosen in (None, old.mentions)
            return None if is_same else requests.Edit(old, text, chosen)

        return await self._follow(request)

    async def delete(self, id: str) -> None:
        """Remove a message's words from the store and from all that was made of them."""

        async def request() -> requests.Delete:
            return requests.Delete(await self.message(id))

        await self._actor.submit(Post(request))

    # Speaking unasked

    async def notify(self, text: str, *, agent: str | None = None) -> Subscription:
        """Tell an agent, by default the first, that something has happened. It passes that on."""
        self._check_room_for_more()
        return await self._follow(_ready(requests.Notify(text, agent)))

    async def announce(self, text: str, *, agent: str | None = None) -> Subscription:
        """Have an agent say exactly this."""
        self._check_room_for_more()
        return await self._follow(_ready(requests.Notify(text, agent, exact=True)))

    async def schedule(
        self,
        text: str,
        *,
        after: Duration | None = None,
        at: Moment | None = None,
        every: Duration | str | None = None,
        exact: bool = False,
        agent: str | None = None,
    ) -> Scheduled:
        """Set a notice for later or, if `exact`, an announcement.

        `every` is seconds, or a rule such as "weekday at 9". It, and an `at` with no zone, go by the room's.
        """
        fact: Scheduled = await self._request(requests.Schedule(text, after, at, every, exact, agent))
        return fact

    def schedules(self) -> list[Scheduled]:
        """Those that are waiting, soonest first."""
        return self._core.schedules

    async def unschedule(self, id: str) -> None:
        check_name("A schedule's id", id)
        await self._request(requests.Unschedule(id))

    async def configure(
        self,
        *,
        instructions: str | None = _UNCHANGED,
        talkativeness: float | None = _UNCHANGED,
        timezone: str | None = _UNCHANGED,
    ) -> Configured:
        """Store the room's own settings. One that is left out stays as it is, and None clears one."""
        given = {"instructions": instructions, "talkativeness": talkativeness, "timezone": timezone}
        changes = {name: value for name, value in given.items() if value is not _UNCHANGED}
        fact: Configured = await self._request(requests.Configure(changes))
        return fact

    # Jobs

    def approve(self, job: str, *, by: str) -> Awaitable[None]:
        """Let a waiting job run, as if `by` had said yes. Await it to know that this is stored.

        `by` is a user id, or the name of someone who has none.
        """
        return self._answer_request(Approved(job, by), by)

    def refuse(self, job: str, *, by: str) -> Awaitable[None]:
        """The same for a no. Unlike `cancel`, it checks that the job is waiting and that `by` may answer."""
        return self._answer_request(JobEnded.cancelled(job), by)

    def cancel(self, job: str) -> None:
        """End a job as cancelled, unless it has ended already."""
        self._actor.tell(JobEnded.cancelled(job))

    # The room as a whole

    def events(self, after: int | None = None, *, reasoning: bool = False) -> Subscription:
        """Every event from now, or from after a `seq`, until the room closes."""
        head = self._actor.published
        after = head if after is None else after
        reader = Subscription(self._journal, self.name, after=after, head=head, reasoning=reasoning)
        self._actor.readers.add(reader)
        if self._actor.ended.is_set():
            reader.end()
        return reader

    def signal(self, signal: VoiceInput) -> None:
        """Take an input that a `chimein.voice.Line` has checked. A line can always be closed."""
        inputs = self._actor.inputs
        if not isinstance(signal, LineClosed):
            if self._actor.refusal:
                raise self._actor.refusal
            if inputs and supersedes(signal, inputs[-1]):
                inputs.pop()
            elif max(self.backlog, len(inputs) // 10) >= MAX_WAITING_MESSAGES:
                raise RoomBusyError(f"Speech is arriving faster than {self.name!r} can take it.")
        self._actor.tell(signal)

    async def settled(self) -> None:
        """Wait until no turn or job is waiting or under way."""
        while not self.idle and not self._actor.ended.is_set():
            await self._actor.next_step()

    async def warm(self) -> None:
        """Read the agents' prompts and load their routers now, so that the first answer comes sooner."""
        await self._actor.work.read_ahead()
        for agent in self.agents:
            await effects.prepare_triage(self.engine, agent, by_markers=self._core.by_markers[agent.name])

    async def start(self) -> None:
        await self._actor.resume()
        self._tasks.start_soon(self._run, name=f"room {self.name}")

    async def _run(self) -> None:
        """The runtime holds its rooms weakly, so this task is what keeps an open one."""
        await self._actor.run()

    async def aclose(self) -> None:
        """Store what is in hand, and stop. The room can be opened again."""
        await self._actor.stop()

    def _check_room_for_more(self) -> None:
        if self._actor.refusal:
            raise self._actor.refusal
        if self.backlog >= MAX_WAITING_MESSAGES:
            raise RoomBusyError(
                f"{MAX_WAITING_MESSAGES} messages are waiting in {self.name!r}. Try again later."
            )

    async def _follow(
        self, what: Message | MakeRequest, *, may_be_stored: bool = False, reasoning: bool = False
    ) -> Subscription:
        reader = Subscription(self._journal, self.name, after=0, head=0, reasoning=reasoning)
        await self._actor.submit(Post(what, reader, may_be_stored))
        return reader

    async def _request(self, request: requests.Request) -> Any:
        """Returns the fact that it became."""
        await self._actor.submit(post := Post(_ready(request)))
        return post.fact

    def _answer_request(self, answer: Approved | JobEnded, by: str) -> Awaitable[None]:
        if self._actor.refusal:
            raise self._actor.refusal
        self._core.check_approver(answer.job, by)
        self._actor.tell(answer)
        return _Stored(self._actor.inputs_stored)


def _ready(request: requests.Request) -> MakeRequest:
    async def make() -> requests.Request:
        return request

    return make
