"""The runtime: one engine and one journal, shared by any number of rooms."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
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
                try:
                    yield self
                finally:
                    self._tasks = None

    async def room(self, name: str, agents: Sequence[Agent] | None = None, **settings: Any) -> Room:
        """Open a room, resuming it if it is stored. If it is open already, this returns it.

        Keywords are the fields of `Settings`, and override the runtime's.
        """
        check_name("A room's name", name)
        if self._tasks is None:
            raise RoomClosedError("Rooms open only inside `async with Runtime(...) as runtime`.")
        async with self._lock_for(name):
            if (room := self._rooms.get(name)) and not room.closed:
                if agents is not None and list(agents) != room.agents:
                    raise InputError(f"The room {name!r} is open with other agents. Close it first.")
                return room
            if room:
                await room.aclose()
            chosen = replace(self.settings, **settings)
            core = Core(name, agents or (), chosen, self.engine)
            room = Room(name, core, self.engine, self.journal, self._tasks)
            await room.start()
            self._rooms[name] = room
            return room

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
