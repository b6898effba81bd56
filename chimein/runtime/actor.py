"""The one task that owns a room's core: it stores the facts, publishes the events and starts the commands."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile

import anyio
from anyio.abc import TaskGroup

from chimein.agents import keep_open
from chimein.core.commands import Command
from chimein.core.core import Core
from chimein.core.events import Deleted, Edited, Error, Event, Fact, Message, Summary
from chimein.core.inputs import Input
from chimein.core.requests import Delete, Request
from chimein.engines import Engine
from chimein.errors import ChimeinError, InputError, RoomClosedError, SecondWriterError, StoreError, cause_of
from chimein.runtime import effects
from chimein.runtime.deleting import erase_words
from chimein.runtime.readers import Readers
from chimein.runtime.recall import Recall
from chimein.runtime.subscription import Subscription
from chimein.runtime.work import Work
from chimein.stores import Store

STORE_RETRY_SECONDS = 1.0

MakeRequest = Callable[[], Awaitable[Request | None]]
"""Called in the post's turn, so that it sees the posts before it. None means that nothing would change."""


@dataclass(slots=True)
class Post:
    """A message or a request on its way to the journal, and its sender's wait."""

    what: Message | MakeRequest
    reader: Subscription | None = None
    may_be_stored: bool = False
    """Whether its sender chose the message's id, and so may have sent it before."""
    done: anyio.Event = field(default_factory=anyio.Event)
    fact: Fact | None = None
    error: ChimeinError | None = None


class Actor:
    def __init__(
        self,
        name: str,
        core: Core,
        engine: Engine,
        journal: Store,
        tasks: TaskGroup,
        on_end: Callable[[], None],
    ) -> None:
        self.published = 0
        self.posts: list[Post] = []
        # Bounded by their sources: one turn's token limit, the cap on jobs, and the check in `Room.signal`.
        self.inputs: list[Input] = []
        self.readers = Readers()
        self.recall = Recall(journal, name)
        self.work = Work(name, core, engine, self.recall, tasks, self.tell)
        self.is_settled = False
        self.refusal: ChimeinError | None = None
        """Why it takes no more input, once it does not."""
        self.ended = anyio.Event()
        self._name = name
        self._core = core
        self._journal = journal
        self._on_end = on_end
        self._unsaved: list[Event | Command] = []
        self._erasing: Deleted | None = None
        """A stored deletion whose words are still in the journal. All else waits until they have gone."""
        self._wake = anyio.Event()
        self._stepped: anyio.Event | None = None
        self._store_error: StoreError | None = None

    async def resume(self) -> None:
        facts = await self._journal.read_recent(self._name)
        if facts and isinstance(facts[-1], Deleted):  # A crash may have cut it short.
            await erase_words(self._journal, facts[-1])
            facts = await self._journal.read_recent(self._name)
        self.published = facts[-1].seq if facts else 0
        self._core.resume(facts, time.time())

    async def submit(self, post: Post) -> None:
        """Returns once it is stored."""
        if self.refusal:
            raise self.refusal
        self.posts.append(post)
        self._nudge()
        await post.done.wait()
        if post.error:
            raise post.error

    def tell(self, signal: Input) -> None:
        self.inputs.append(signal)
        self._nudge()

    async def inputs_stored(self) -> None:
        while (self.inputs or self._unsaved) and not self.ended.is_set():
            await self.next_step()
            if self._store_error:
                raise self._store_error

    async def next_step(self) -> None:
        self._stepped = self._stepped or anyio.Event()
        await self._stepped.wait()

    async def stop(self) -> None:
        self.refusal = self.refusal or RoomClosedError(f"The room {self._name!r} is closed.")
        self._nudge()
        await self.ended.wait()

    # The loop

    async def run(self) -> None:
        failure: ChimeinError | None = None
        async with keep_open(*self._core.agents):
            try:
                failure = await self._act()
            finally:
                await self._end(failure)

    async def _act(self) -> ChimeinError | None:
        """Run until the room is closed, or return what stopped it."""
        try:
            while not self.refusal:
                await self._step()
                await self._sleep()
        except SecondWriterError as error:
            return error
        except Exception as error:  # A fault in one room must not take the others down.
            effects.log_fault("room_failed", error, room=self._name)
            return RoomClosedError(f"The room {self._name!r} stopped. {cause_of(error)}")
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
        # A timer stands still while the machine sleeps, and does not follow a clock that is set.
        return None if deadline is None else min(deadline - time.time(), 3600)

    async def _step(self) -> None:
        """Inputs go ahead of posts, and all waiting posts are in before a turn starts."""
        try:
            if self._erasing:
                await self._erase(self._erasing)
            self._take_inputs()
            waiting = len(self.posts)
            while waiting:
                await self._commit(self._core.drain())
                waiting -= await self._take_posts(waiting)
            await self._commit(self._core.advance(time.time()))
            self._store_error = None
        except SecondWriterError:
            raise
        except StoreError as error:
            # Posts are refused, since their senders can try again. What the core has decided is kept.
            if self._unsaved and not self._store_error:
                self._publish(Error(self._name, time.time(), text=str(error)))
            self._store_error = error
            self._refuse_posts(error)
            self._announce_step()
            return
        self.readers.end_settled(self._core.unsettled)
        self.is_settled = self._core.idle and not self.posts
        self._announce_step()

    async def _end(self, failure: ChimeinError | None) -> None:
        self.refusal = failure or self.refusal or RoomClosedError(f"The room {self._name!r} is closed.")
        self.work.close()
        try:
            if failure is None and not self._erasing:
                self._take_inputs()
                await self._commit(self._core.close(time.time()))
        except StoreError as error:
            failure = error
        finally:
            self._refuse_posts(self.refusal)
            self.readers.end_all(failure)
            self.ended.set()
            self._announce_step()
            self._on_end()

    # Taking things in

    def _take_inputs(self) -> None:
        inputs, self.inputs, now = self.inputs, [], time.time()
        for signal in inputs:
            self._core.handle(signal, now)

    async def _take_posts(self, most: int) -> int:
        """A run of messages shares one write. A request is taken alone. Returns how many were taken."""
        posts = list(takewhile(lambda post: isinstance(post.what, Message), islice(self.posts, most)))
        if posts:
            await self._number_messages(posts)
        else:
            await self._check_request(*(posts := self.posts[:1]))
        if facts := [post.fact for post in posts if post.fact]:
            await self._journal.append(facts)
        for post in posts:
            if post.fact:
                await self._hear(post.fact, post.reader)
            elif post.reader:
                post.reader.end()
            post.done.set()
        del self.posts[: len(posts)]
        return len(posts)

    async def _number_messages(self, posts: Sequence[Post]) -> None:
        fresh = set[str]()
        for post in posts:
            message = post.what
            assert isinstance(message, Message)
            if message.id not in fresh and not (
                post.may_be_stored and await self._journal.find_message(self._name, message.id)
            ):
                post.fact = replace(message, seq=self._core.next_seq + len(fresh))
                fresh.add(message.id)

    async def _check_request(self, post: Post) -> None:
        assert callable(post.what)
        try:
            request = await post.what()
            if isinstance(request, Delete):  # A reply that this cuts off is stored first, to be erased too.
                self._core.stop_answering(request.message.id)
                await self._commit(self._core.drain())
            post.fact = self._core.fact_for(request, time.time()) if request else None
        except InputError as error:
            post.error = error
        except StoreError:
            raise
        except Exception as fault:  # One odd request must not stop the room.
            effects.log_fault("request_failed", fault, room=self._name)
            post.error = InputError(f"That could not be read. {cause_of(fault)}")

    async def _hear(self, fact: Fact, reader: Subscription | None) -> None:
        if reader:
            reader.cursor = fact.seq - 1
            self.readers.add(reader, following=fact.seq)
        self._core.hear(fact)
        if isinstance(fact, Edited | Deleted):
            self.recall.forget(fact.of)
        if isinstance(fact, Deleted):
            self._erasing = fact
            await self._erase(fact)
        else:
            self._publish(fact)

    async def _erase(self, deleted: Deleted) -> None:
        """Subscribers hear of the deletion only when they can no longer read the words."""
        self.readers.rewrite(await erase_words(self._journal, deleted))
        self._core.reload(await self._journal.read_recent(self._name))
        self.recall.forget(deleted.of)
        self._erasing = None
        self._publish(deleted)

    # Giving things out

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
            elif not self.refusal:
                self.work.perform(output)

    def _publish(self, event: Event) -> None:
        self.published = event.seq or self.published
        self.readers.push(event)
        if isinstance(event, Summary) and not self.refusal:
            self.work.index_old_lines(event.upto)

    def _nudge(self) -> None:
        self.is_settled = False
        self._wake.set()

    def _announce_step(self) -> None:
        if self._stepped:
            self._stepped.set()
            self._stepped = None

    def _refuse_posts(self, error: ChimeinError) -> None:
        for post in self.posts:
            post.error = error
            post.done.set()
        self.posts = []
