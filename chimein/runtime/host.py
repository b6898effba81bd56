"""The runtime: one engine and one journal, shared by any number of rooms."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from chimein.agents import Agent
from chimein.agents.agent import check_name
from chimein.core.core import Core
from chimein.core.settings import Settings
from chimein.engines import Engine, open_engine
from chimein.errors import InputError, RoomClosedError
from chimein.runtime.alarm import Alarm, Host
from chimein.runtime.room import Room
from chimein.stores import Store, open_journal


class Runtime(anyio.AsyncContextManagerMixin):
    """Use it with `async with`, which loads the model and opens the store.

    `model` is a Hugging Face name, a folder, the name of a model at `url`, or an open `Engine`, which
    stays the caller's to close. `store` is a SQLite file or a NATS URL; without one, rooms last as long as
    the runtime. Other keywords are the fields of `Settings`.
    """

    engine: Engine
    journal: Store

    def __init__(
        self,
        model: str | Engine | None = None,
        *,
        url: str | None = None,
        store: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(model, Engine) and url:
            raise InputError("Give an engine or a URL, not both.")
        self._model = model
        self._url = url
        self._store = store
        self.settings = Settings(**settings)
        # An open room is held by its actor, so only closed ones are forgotten.
        self._rooms: WeakValueDictionary[str, Room] = WeakValueDictionary()
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        self._woken: set[str] = set()
        """The rooms that are open only because a schedule was due."""
        self._tasks: TaskGroup | None = None

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            # The store comes first, so that a bad path is reported before a long download.
            self.journal = await stack.enter_async_context(open_journal(self._store))
            if isinstance(self._model, Engine):
                self.engine = self._model
            else:
                self.engine = await stack.enter_async_context(await open_engine(self._model, url=self._url))
            # The tasks are cancelled at the end, and each room stores what it has in hand as it stops.
            async with _owned_tasks() as self._tasks:
                self._alarm = Alarm(self.journal, self._tasks, lambda name: bool(self._if_open(name)))
                self._tasks.start_soon(self._alarm.run)
                try:
                    yield self
                finally:
                    self._tasks = None

    async def room(self, name: str, agents: Sequence[Agent] | None = None, **settings: Any) -> Room:
        """Open a room, resuming it if it is stored. If it is open already, this returns it.

        Keywords are the fields of `Settings`, and override the runtime's.
        """
        check_name("A room's name", name)
        self._running_tasks()
        if agents is None and not self._if_open(name) and (hosts := self._alarm.hosts_of(name)):
            await hosts[-1].wake(name)
        async with self._lock_for(name):
            was_woken = name in self._woken
            self._woken.discard(name)
            if room := self._if_open(name):
                if agents is None or list(agents) == room.agents:
                    return room
                if not was_woken:
                    raise InputError(f"The room {name!r} is open with other agents. Close it first.")
            return await self._open(name, agents or (), replace(self.settings, **settings))

    @contextmanager
    def hosting(self, host: Host) -> Iterator[None]:
        """Within it, `host` opens the rooms that it claims when their schedules are due.

        With no host, a schedule wakes only a room that was opened, and closed, since the runtime started.
        """
        self._running_tasks()
        with self._alarm.hosting(host):
            for room in list(self._rooms.values()):
                if not room.closed and host.claims(room.name):
                    self._woken.discard(room.name)
                    host.opened(room)
            yield

    async def rooms(self) -> list[str]:
        """The names of the stored rooms, in order."""
        return await self.journal.rooms()

    async def erase(self, name: str, *, scrub: bool = True) -> None:
        """Close a room and delete all that it stored.

        Its text is overwritten. `scrub` then empties the store's log, so that no file keeps a trace.
        """
        check_name("A room's name", name)
        async with self._lock_for(name):
            if room := self._rooms.get(name):
                await room.aclose()
            await self.journal.delete(name)
        if scrub:
            await self.journal.scrub()

    async def _open(self, name: str, agents: Sequence[Agent], settings: Settings) -> Room:
        """Call it with the room's lock held."""
        if room := self._rooms.get(name):
            await room.aclose()

        def closed() -> None:
            # With its host gone, nobody would pass on what a hosted room said.
            reopen = None if hosts else partial(self._wake, name, agents, settings)
            self._alarm.room_closed(name, reopen)

        core = Core(name, agents, settings, self.engine)
        hosts: list[Host] = []
        room = Room(name, core, self.engine, self.journal, self._running_tasks(), closed)
        await room.start()
        self._rooms[name] = room
        for host in (hosts := self._alarm.hosts_of(name)):
            host.opened(room)
        return room

    async def _wake(self, name: str, agents: Sequence[Agent], settings: Settings) -> None:
        async def close_when_done(room: Room) -> None:
            await room.settled()
            async with self._lock_for(name):
                if name in self._woken:
                    self._woken.discard(name)
                    await room.aclose()

        async with self._lock_for(name):
            if not self._if_open(name):
                self._running_tasks().start_soon(close_when_done, await self._open(name, agents, settings))
                self._woken.add(name)

    def _if_open(self, name: str) -> Room | None:
        return room if (room := self._rooms.get(name)) and not room.closed else None

    def _running_tasks(self) -> TaskGroup:
        if self._tasks is None:
            raise RoomClosedError("Rooms open only inside `async with Runtime(...) as runtime`.")
        return self._tasks

    def _lock_for(self, name: str) -> anyio.Lock:
        """Held while the room opens or is erased."""
        return self._locks.setdefault(name, anyio.Lock(fast_acquire=True))


@asynccontextmanager
async def _owned_tasks() -> AsyncIterator[TaskGroup]:
    """A task group that is cancelled when the block ends, and lets the block's own error out unwrapped."""
    raised = None
    async with anyio.create_task_group() as tasks:
        try:
            yield tasks
        except (Exception, SystemExit) as error:
            raised = error
        finally:
            tasks.cancel_scope.cancel()
    if raised:
        raise raised
